"""Samplers and rich batches inflate a model's scores. Calibration turns them back into probabilities."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from forewarn.export.onnx_builder import LOGIT_MARGIN, Graph, TensorShape
from forewarn.models.forecasting.protocol import ModelGraph
from forewarn_edge.grid import Floats, Mask
from forewarn_edge.metadata import BundleMetadata

_BINS = 512
_KNOTS, _FEWEST_TOP_ROWS = 12, 5


@dataclass(frozen=True)
class Calibration:
    """Platt scaling. The slope stays positive, so the order of scores never changes."""

    slope: float = 1.0
    intercept: float = 0.0

    @classmethod
    def fit(cls, scores: Floats, y: Floats, weights: Floats | None = None) -> Self:
        """From scores of rows that the model did not learn, each of which may stand for several."""
        return cls(*fit_logistic(_logit(scores), y == 1, (0.3, 1.5), weights))

    def __call__(self, scores: Floats) -> Floats:
        return expit(self.slope * _logit(scores) + self.intercept)

    def to_onnx(self, graph: Graph, scores: str) -> str:
        """Add the calibration of a tensor to a graph."""
        return graph.Sigmoid(graph.Add(graph.Mul(graph.logit(scores), self.slope), self.intercept))


def fit_logistic(x: Floats, y: Mask, slopes: tuple[float, float], weights: Floats | None = None) -> tuple[float, float]:
    """The slope, within bounds, and the intercept of a logistic regression on one variable. It is binned for speed."""
    bins = np.digitize(x, np.linspace(x.min(), x.max(), _BINS))
    weights = np.ones(len(x)) if weights is None else weights
    rows, positives = np.bincount(bins, weights), np.bincount(bins, y * weights)
    centres = np.bincount(bins, x * weights) / np.maximum(rows, 1)

    def loss(line: Floats) -> float:
        logits = line[0] * centres + line[1]
        return (rows @ np.logaddexp(0, logits) - positives @ logits) / max(1, positives.sum())

    slope, intercept = minimize(loss, [1.0, 0.0], bounds=[slopes, (-15, 15)]).x.tolist()
    return slope, intercept


def to_ensemble_scale(scores: Floats, members: Floats, ensemble: Floats) -> Floats:
    """Single members' scores, moved to where their ensemble puts as many rows. Their order does not change.

    An average has fewer extreme scores than its members, so a threshold that suits them could silence it.
    `members` and `ensemble` are the scores, of shapes (rows, members) and (rows,), of rows that none has learned.
    """
    top_shares = np.geomspace(min(0.5, _FEWEST_TOP_ROWS / len(ensemble)), 0.5, _KNOTS)
    old, new = (np.quantile(_logit(each), 1 - top_shares[::-1]) for each in (members, ensemble))
    old, first = np.unique(old, return_index=True)
    # The outermost knots keep the nearest shift, so that more extreme scores stay apart.
    old, new = (np.concatenate([knots[:1] - 50, knots, knots[-1:] + 50]) for knots in (old, new[first]))
    return expit(np.interp(_logit(scores), old, new))


def export(fitted: ModelGraph, calibration: Calibration, metadata: BundleMetadata) -> bytes:
    """The bundle. Its uncertainty is one standard deviation of the raw score, carried through the calibration."""
    graph = fitted.graph.copy()
    deviation = graph.Sqrt(fitted.variance)
    high, low = (calibration.to_onnx(graph, shift(fitted.mean, deviation)) for shift in (graph.Add, graph.Sub))
    outputs: dict[str, tuple[str, TensorShape]] = {
        "probability": (calibration.to_onnx(graph, fitted.mean), ["rows"]),
        "uncertainty": (graph.Mul(graph.Sub(high, low), 0.5), ["rows"]),
    }
    if fitted.ahead:
        outputs["ahead"] = (calibration.to_onnx(graph, fitted.ahead), ["rows", len(fitted.leads)])
    return graph.export(outputs, metadata)


def _logit(scores: Floats) -> Floats:
    return logit(np.clip(scores.astype(np.float64), LOGIT_MARGIN, 1 - LOGIT_MARGIN))
