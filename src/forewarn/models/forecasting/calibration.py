"""Samplers and rich batches inflate a model's scores. Calibration turns them back into probabilities."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from forewarn.export.onnx_builder import Graph, TensorShape
from forewarn.models.forecasting.protocol import ModelGraph
from forewarn_edge.grid import Floats
from forewarn_edge.metadata import BundleMetadata

_EDGE = 1e-7
_BINS = 512


@dataclass(frozen=True)
class Calibration:
    """Platt scaling. The slope stays positive, so the order of scores never changes."""

    slope: float = 1.0
    intercept: float = 0.0

    @classmethod
    def fit(cls, scores: Floats, y: Floats) -> Self:
        x = _logit(scores)
        bins = np.digitize(x, np.linspace(x.min(), x.max(), _BINS))
        rows, positives = np.bincount(bins), np.bincount(bins, y)
        centres = np.bincount(bins, x) / np.maximum(rows, 1)

        def loss(line: Floats) -> float:
            z = line[0] * centres + line[1]
            return (rows @ np.logaddexp(0, z) - positives @ z) / max(1, positives.sum())

        return cls(*minimize(loss, [1.0, 0.0], bounds=[(0.3, 1.5), (-15, 15)]).x.tolist())

    def __call__(self, scores: Floats) -> Floats:
        return expit(self.slope * _logit(scores) + self.intercept)

    def within(self, graph: Graph, scores: str) -> str:
        clipped = graph.Clip(scores, _EDGE, 1 - _EDGE)
        logits = graph.Log(graph.Div(clipped, graph.Sub(1.0, clipped)))
        return graph.Sigmoid(graph.Add(graph.Mul(logits, self.slope), self.intercept))


def export(fitted: ModelGraph, calibration: Calibration, metadata: BundleMetadata) -> bytes:
    """The bundle. Its uncertainty is one standard deviation of the raw score, carried through the calibration."""
    graph = fitted.graph.copy()
    deviation = graph.Sqrt(fitted.variance)
    high, low = (calibration.within(graph, shift(fitted.mean, deviation)) for shift in (graph.Add, graph.Sub))
    outputs: dict[str, tuple[str, TensorShape]] = {
        "probability": (calibration.within(graph, fitted.mean), ["rows"]),
        "uncertainty": (graph.Mul(graph.Sub(high, low), 0.5), ["rows"]),
    }
    if fitted.ahead:
        outputs["ahead"] = (calibration.within(graph, fitted.ahead), ["rows", len(fitted.leads)])
    return graph.export(outputs, metadata)


def _logit(scores: Floats) -> Floats:
    return logit(np.clip(scores.astype(np.float64), _EDGE, 1 - _EDGE))
