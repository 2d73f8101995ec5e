"""Judging a cycle classifier."""

import numpy as np
from scipy import stats
from sklearn.metrics import precision_recall_fscore_support

from forewarn.evaluation.decision import LOST_SKILL, GateResult
from forewarn.evaluation.metrics import ClassificationMetrics
from forewarn.evaluation.skill import ALPHA
from forewarn.labels.cycle_classes import ClassNames

MIN_CYCLES = 10
"""Of a class, for it to be learned."""
USEFUL_RECALL, ONE_CLASS_RECALL, LOST_RECALL = 0.7, 0.9, 0.5
MARGIN = 0.02
"""Of accuracy, by which a challenger must beat the champion."""


class OneClassMetrics(ClassificationMetrics):
    """With one class there is nothing to tell apart, so all that was measured is how often it is not recognised."""

    @property
    def unrecognised(self) -> int:
        """The cycles that were not given their class."""
        return round((1 - self.accuracy) * self.cycles)

    def __str__(self) -> str:
        return (
            f"failed to recognise {self.unrecognised:,} of {self.cycles:,} held-out cycles, all of one class, "
            "so how well it finds leaks was not measured"
        )


def classification_metrics(y_true: ClassNames, y_pred: ClassNames) -> ClassificationMetrics:
    """Accuracy, and the means over the true classes of precision, recall and F1. `unknown` counts as wrong."""
    scores = precision_recall_fscore_support(y_true, y_pred, labels=np.unique(y_true), average="macro", zero_division=0)
    return (ClassificationMetrics if len(np.unique(y_true)) > 1 else OneClassMetrics)(
        cycles=len(y_true), accuracy=np.mean(y_true == y_pred), precision=scores[0], recall=scores[1], f1=scores[2]
    )


def evaluate_gate(y_true: ClassNames, challenger: ClassNames, champion: ClassNames | None) -> GateResult:
    """Judge a challenger by the classes that it predicted. With a champion, the cycles must be new to both."""
    new = classification_metrics(y_true, challenger)
    has_skill = _has_skill(new, classes=len(np.unique(y_true)))
    if champion is None:
        if has_skill:
            return GateResult(decision="promoted", reason=f"The challenger {new}.")
        return GateResult(decision="no_skill", reason=f"The challenger {new}. That is not enough to rely on.")
    old = classification_metrics(y_true, champion)
    wins = np.count_nonzero((challenger == y_true) & (champion != y_true))
    losses = np.count_nonzero((challenger != y_true) & (champion == y_true))
    comparison = f"The challenger {new}, and the champion {old.accuracy:.1%}"
    if isinstance(old, OneClassMetrics):
        comparison = f"The challenger {new}. The champion failed to recognise {old.unrecognised:,}"
    if has_skill and new.accuracy - old.accuracy >= MARGIN and stats.binom.sf(wins - 1, wins + losses, 0.5) < ALPHA:
        gate_result = GateResult(decision="promoted", reason=f"{comparison}.")
    else:
        gate_result = GateResult(decision="kept", reason=f"{comparison}: not clearly worse.")
    if old.recall < LOST_RECALL:
        gate_result.open_alert(LOST_SKILL, "The champion has lost its skill, and has no successor.")
    else:
        gate_result.close_alert(LOST_SKILL)
    return gate_result


def _has_skill(metrics: ClassificationMetrics, classes: int) -> bool:
    if classes == 1:
        return metrics.recall >= ONE_CLASS_RECALL
    by_guessing = stats.binom.sf(round(metrics.recall * metrics.cycles) - 1, metrics.cycles, 1 / classes)
    return bool(metrics.recall >= USEFUL_RECALL and by_guessing < 5 * ALPHA)
