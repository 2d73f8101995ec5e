"""A forecaster's metrics over one period."""

import numpy as np
from scipy import stats

from forewarn.evaluation.events import caught_by_chance, count_events
from forewarn.evaluation.metrics import ForecastMetrics
from forewarn.evaluation.ranking import auroc, average_precision
from forewarn.labels.dataset import LabelledData
from forewarn.times import SECOND
from forewarn_edge.forecasting.bundle import Scores
from forewarn_edge.grid import Floats, Mask


def forecast_metrics(labelled: LabelledData, probability: Floats, warning: Mask) -> ForecastMetrics:
    """The metrics of a model's probability and warning, each with one entry per row."""
    counts, days = count_events(labelled, warning), labelled.running_days
    caught, events, false = int(counts.caught.sum()), len(labelled.events), len(counts.false_warnings)
    y, predicted = labelled.y[labelled.scored_mask] == 1, probability[labelled.scored_mask] >= 0.5
    outside = labelled.outside_event
    outside_y, outside_scores = labelled.y[outside] == 1, np.nan_to_num(probability[outside])
    leads = counts.leads[counts.caught] * labelled.rows.every / SECOND
    share = stats.binomtest(caught, events).proportion_ci(0.9, "wilson") if events else (0, 1)
    rate = stats.gamma.ppf([0.05, 0.95], false + 0.5) / max(days, 1e-9)
    return ForecastMetrics(
        events=events,
        caught=caught,
        caught_interval=tuple(share),
        false_warnings=false,
        false_interval=(rate[0] if false else 0, rate[1]),
        running_days=days,
        lead=float(np.median(leads)) if caught else 0,
        lead_interval=tuple(np.quantile(leads, [0.05, 0.95])) if caught else (0, 0),
        time_in_warning=_share(warning[labelled.outside_event]),
        chance=caught_by_chance(labelled, warning),
        average_precision=average_precision(outside_y, outside_scores),
        auroc=auroc(outside_y, outside_scores),
        **row_scores(y, predicted),
    )


def row_scores(y: Mask, predicted: Mask) -> dict[str, float]:
    """Accuracy, precision, recall and F1 over rows, as the papers report them."""
    hits, warned, positives = (int(flags.sum()) for flags in (y & predicted, predicted, y))
    return {
        "accuracy": _share(y == predicted),
        "precision": hits / max(1, warned),
        "recall": hits / max(1, positives),
        "f1": 2 * hits / max(1, warned + positives),
    }


def ranking_score(labelled: LabelledData, probability: Floats) -> float:
    """Average precision on the rows outside events. Rows inside one are too easy to count."""
    return average_precision(
        labelled.y[labelled.outside_event] == 1, np.nan_to_num(probability[labelled.outside_event])
    )


def by_step_ahead(labelled: LabelledData, scores: Scores, leads: list[int]) -> list[dict[str, float]]:
    """The embosser paper's table: output k against "starts within k steps", at a probability of one half."""
    table = []
    for lead, column in zip(leads, scores.ahead[labelled.scored_mask].T, strict=True):
        y = labelled.label(lead)[labelled.scored_mask] == 1
        table.append({"step": lead, **row_scores(y, column >= 0.5), "auroc": auroc(y, column)})
    return table


def error_by_uncertainty(labelled: LabelledData, scores: Scores) -> list[tuple[float, float]]:
    """The mean uncertainty and mean error of rows, from the surest half to the least sure hundredth."""
    uncertainty = scores.uncertainty[labelled.scored_mask]
    error = np.abs(scores.probability - labelled.y)[labelled.scored_mask]
    groups = np.split(np.argsort(uncertainty), (len(error) * np.array([0.5, 0.8, 0.9, 0.95, 0.99])).astype(int))
    return [(float(uncertainty[group].mean()), float(error[group].mean())) for group in groups if len(group)]


def _share(flags: Mask) -> float:
    return np.count_nonzero(flags) / max(1, len(flags))
