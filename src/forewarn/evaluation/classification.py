"""Splitting and judging labelled cycles."""

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from sklearn.metrics import precision_recall_fscore_support

from forewarn.evaluation.decision import GateResult
from forewarn.evaluation.gate import ALPHA
from forewarn.evaluation.metrics import ClassificationMetrics
from forewarn_edge.grid import Ints

ClassNames = NDArray[np.str_]
FEWEST_CYCLES = 10
"""Of a class, for it to be learned."""
USEFUL_RECALL = 0.7
MARGIN = 0.02


def split_by_class(names: ClassNames) -> tuple[Ints, Ints, Ints]:
    """Train, validation and test: each class in time order, about 70, 15 and 15 in a hundred.

    Neighbouring cycles are near copies, so a class that was recorded in several blocks is cut only between them.
    """
    blocks = np.cumsum(np.append(True, names[1:] != names[:-1]))
    parts: list[list[Ints]] = [[], [], []]
    for name in np.unique(names):
        cycles = np.flatnonzero(names == name)
        borders = np.flatnonzero(np.diff(blocks[cycles])) + 1
        cuts = np.round(len(cycles) * np.array([0.7, 0.85])).astype(int)
        if len(borders) >= 2:
            late = 1 + np.abs(borders[1:] - cuts[1]).argmin()
            whole = borders[[np.abs(borders[:late] - cuts[0]).argmin(), late]]
            cuts = whole if whole[0] >= len(cycles) / 4 and np.diff([*whole, len(cycles)]).min() >= 2 else cuts
        for part, some in zip(parts, np.split(cycles, cuts), strict=True):
            part.append(some)
    train, validation, test = (np.sort(np.concatenate(part)) for part in parts)
    return train, validation, test


def accuracy(y_true: ClassNames, y_pred: ClassNames) -> ClassificationMetrics:
    """`unknown` counts as wrong. Precision, recall and F1 are means over the true classes."""
    scores = precision_recall_fscore_support(y_true, y_pred, labels=np.unique(y_true), average="macro", zero_division=0)
    return ClassificationMetrics(
        cycles=len(y_true), accuracy=np.mean(y_true == y_pred), precision=scores[0], recall=scores[1], f1=scores[2]
    )


def evaluate_gate(y_true: ClassNames, challenger: ClassNames, champion: ClassNames | None) -> GateResult:
    """With a champion, the cycles must be new to both."""
    new, classes = accuracy(y_true, challenger), len(np.unique(y_true))
    guessing = stats.binom.sf(round(new.recall * len(y_true)) - 1, len(y_true), 1 / classes)
    skilled = new.recall >= 0.9 if classes == 1 else new.recall >= USEFUL_RECALL and guessing < 5 * ALPHA
    if champion is None:
        reason = f"The challenger {new}." if skilled else f"The challenger {new}, which is not enough to rely on."
        return GateResult(decision="promoted" if skilled else "no_skill", reason=reason)
    old = accuracy(y_true, champion)
    wins, losses = (
        int(np.sum((one == y_true) & (other != y_true)))
        for one, other in [(challenger, champion), (champion, challenger)]
    )
    better = skilled and new.accuracy - old.accuracy >= MARGIN and stats.binom.sf(wins - 1, wins + losses, 0.5) < ALPHA
    reason = f"The challenger {new}, and the champion {old.accuracy:.1%}{'' if better else ': not clearly worse'}."
    stale = ["The champion has lost its skill, and has no successor."] * (not better and old.recall < 0.5)
    return GateResult(decision="promoted" if better else "kept", reason=reason, alerts=stale)
