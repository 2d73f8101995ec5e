"""The candidate `threshold`: a plain threshold on the one sensor that ranks rows best."""

from dataclasses import dataclass

import numpy as np

from forewarn.evaluation.ranking import average_precision_of, counts_by_level
from forewarn.export.onnx_builder import Graph
from forewarn.models.forecasting.calibration import fit_logistic
from forewarn.models.forecasting.protocol import Ensemble, Member, ModelGraph, TrainingData
from forewarn_edge.features import RowFeatures
from forewarn_edge.grid import Floats, Ints, Mask

SAMPLE = 200_000
SLOPES = (0.1, 3.0)
"""The bounds of the logit's rise per standard deviation. A steeper one would round many probabilities to 1."""
_NO_READING = -16.0
"""The logit of a row without a reading, which never warns."""


@dataclass(frozen=True)
class _Direction:
    sensor: str
    sign: int
    """1 if high readings warn, and -1 if low ones do."""


def threshold(training: TrainingData) -> Ensemble:
    """A logistic curve of one sensor, which gives its threshold a probability.

    Each fold picks its own sensor, so that the luck of picking among many is not counted as skill.
    """
    labelled = training.labelled
    sample = training.sample(SAMPLE, np.random.default_rng(training.seed))
    if (labelled.y[sample] == 1)[labelled.outside_event[sample]].any():
        sample = sample[labelled.outside_event[sample]]
    y, allowed = labelled.y[sample] == 1, [fold.may_learn(sample) for fold in training.folds]
    values = {name: labelled.rows.held(name)[sample] for name in training.sensors}
    *by_fold, overall = _best_directions(values, y, [*allowed, np.ones(len(y), bool)])

    def graph_of(direction: _Direction, subsets: list[Mask]) -> ModelGraph:
        members = [_member(values[direction.sensor][rows], y[rows], direction.sign) for rows in subsets]
        return ModelGraph.mean_of(RowFeatures(sensors=[direction.sensor]), members)

    return Ensemble(
        [graph_of(direction, [rows]) for direction, rows in zip(by_fold, allowed, strict=True)],
        graph_of(overall, allowed),
        {"warns_when": "high" if overall.sign > 0 else "low"},
    )


def _best_directions(values: dict[str, Floats], y: Mask, subsets: list[Mask]) -> list[_Direction]:
    """For each subset of the rows, the direction with the highest average precision there."""
    # Rows that are in the same subsets form a group, so that each direction is counted only once.
    groups: Ints = np.array(subsets).T @ 2 ** np.arange(len(subsets))
    in_subset = np.arange(2 ** len(subsets)) >> np.arange(len(subsets))[:, None] & 1
    directions = [_Direction(name, sign) for name in values for sign in (1, -1)]
    scores = []
    for direction in directions:
        ranked = np.nan_to_num(direction.sign * values[direction.sensor], nan=-np.inf)
        positives, rows = counts_by_level(y, ranked, groups, in_subset.shape[1])
        scores.append(average_precision_of(in_subset @ positives, in_subset @ rows))
    return [directions[best] for best in np.argmax(scores, axis=0)]


def _member(values: Floats, y: Mask, sign: int) -> Member:
    known = ~np.isnan(values)
    readings = values[known].astype(np.float64)
    mean, scale, slope, intercept = 0.0, 1.0, SLOPES[0], _NO_READING
    if len(readings):
        mean, scale = readings.mean(), sign * (readings.std() or 1.0)
        slope, intercept = fit_logistic((readings - mean) / scale, y[known], SLOPES)

    def to_onnx(graph: Graph) -> str:
        logits = graph.Add(graph.Mul(graph.Sub(graph.inputs, mean), slope / scale), intercept)
        return graph.Sigmoid(graph.Where(graph.IsNaN(graph.inputs), _NO_READING, logits))

    return to_onnx
