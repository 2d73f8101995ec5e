"""One model's record over one period, with the baselines that it has to beat."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from forewarn.clock import SECOND
from forewarn.evaluation.events import chance, tally, threshold_for
from forewarn.evaluation.ranking import auroc, average_precision
from forewarn.outcomes import Record
from forewarn.truth import Truth
from forewarn_edge.bundle import Scores
from forewarn_edge.grid import Flags, Floats
from forewarn_edge.policy import warn

GIVEAWAY = 0.999
"""A sensor that alone ranks rows this well was written with the answer in hand."""


def assess(truth: Truth, probability: Floats, warning: Flags) -> Record:
    counts, days = tally(truth, warning), truth.running_days
    caught, events, false = int(counts.caught.sum()), len(truth.events), len(counts.false)
    y, predicted = truth.y[truth.judged] == 1, probability[truth.judged] >= 0.5
    calm_y, calm_scores = truth.y[truth.calm] == 1, np.nan_to_num(probability[truth.calm])
    leads = counts.leads[counts.caught] * truth.rows.every / SECOND
    share = stats.binomtest(caught, events).proportion_ci(0.9, "wilson") if events else (0, 1)
    rate = stats.gamma.ppf([0.05, 0.95], false + 0.5) / max(days, 1e-9)
    return Record(
        events=events,
        caught=caught,
        caught_interval=tuple(share),
        false_warnings=false,
        false_interval=(rate[0] if false else 0, rate[1]),
        running_days=days,
        lead=float(np.median(leads)) if caught else 0,
        lead_interval=tuple(np.quantile(leads, [0.05, 0.95])) if caught else (0, 0),
        time_in_warning=_share(warning[truth.calm]),
        chance=chance(truth, warning),
        average_precision=average_precision(calm_y, calm_scores),
        auroc=auroc(calm_y, calm_scores),
        **row_scores(y, predicted),
    )


def row_scores(y: Flags, predicted: Flags) -> dict[str, float]:
    """The papers' metrics."""
    hits, warned, positives = (int(flags.sum()) for flags in (y & predicted, predicted, y))
    return {
        "accuracy": _share(y == predicted),
        "precision": hits / max(1, warned),
        "recall": hits / max(1, positives),
        "f1": 2 * hits / max(1, warned + positives),
    }


def merit(truth: Truth, probability: Floats) -> float:
    """What candidates are chosen by: average precision outside events, where row scores do not flatter."""
    return average_precision(truth.y[truth.calm] == 1, np.nan_to_num(probability[truth.calm]))


def as_it_is_now(truth: Truth) -> Record:
    """The naive baseline: it is happening now, so it will be."""
    return assess(truth, truth.active.astype(float), truth.active & truth.running)


@dataclass(frozen=True)
class OneSensor:
    """The best that a plain threshold on one sensor does on validation."""

    sensor: str
    sign: int
    merit: float

    def scores(self, truth: Truth) -> Floats:
        values = self.sign * truth.rows.held(self.sensor)
        return np.where(truth.running, np.nan_to_num(values, nan=-1e30), np.nan)

    def record(self, validation: Truth, test: Truth, budget: float) -> Record:
        threshold, scores = threshold_for(validation, self.scores(validation), budget), self.scores(test)
        warning = warn(test.rows, scores, threshold, test.horizon)
        ranking = {"average_precision": merit(test, scores), "auroc": auroc(test.y[test.calm] == 1, scores[test.calm])}
        return assess(test, (scores >= threshold).astype(float), warning).model_copy(update=ranking)


def best_sensor(validation: Truth, sensors: list[str]) -> OneSensor:
    options = [OneSensor(sensor, sign, 0) for sensor in sensors for sign in (1, -1)]
    rated = [OneSensor(each.sensor, each.sign, merit(validation, each.scores(validation))) for each in options]
    return max(rated, key=lambda each: each.merit)


def gives_away(sensor: OneSensor, seen: Truth) -> bool:
    """Whether the sensor separates the classes over all that was learned from, not just by luck in a few events."""
    return sensor.merit >= GIVEAWAY and merit(seen, sensor.scores(seen)) >= GIVEAWAY


def by_step_ahead(truth: Truth, scores: Scores, leads: list[int]) -> list[dict[str, float]]:
    """The embosser paper's table: output k against "starts within k steps", at a probability of one half."""
    table = []
    for lead, column in zip(leads, scores.ahead[truth.judged].T, strict=True):
        y = truth.label(lead)[truth.judged] == 1
        table.append({"step": lead, **row_scores(y, column >= 0.5), "auroc": auroc(y, column)})
    return table


def error_by_uncertainty(truth: Truth, scores: Scores) -> list[tuple[float, float]]:
    """The mean uncertainty and mean error of rows, from the surest half to the least sure hundredth."""
    uncertainty = scores.uncertainty[truth.judged]
    error = np.abs(scores.probability - truth.y)[truth.judged]
    groups = np.split(np.argsort(uncertainty), (len(error) * np.array([0.5, 0.8, 0.9, 0.95, 0.99])).astype(int))
    return [(float(uncertainty[group].mean()), float(error[group].mean())) for group in groups if len(group)]


def _share(flags: Flags) -> float:
    return np.count_nonzero(flags) / max(1, len(flags))
