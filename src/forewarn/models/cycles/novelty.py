"""Telling when a cycle is unlike every known class."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.covariance import ledoit_wolf

from forewarn.export.onnx_builder import Graph
from forewarn.models.cycles.piecewise_lda import pieces, pieces_to_onnx
from forewarn_edge.grid import Floats, Ints


def scatter_of(residuals: Floats, curves: Floats) -> Floats:
    """The covariance of some curves' features around their classes' means, shrunk so that few cycles are enough."""
    scale = residuals.std(axis=0) + 1e-3 * np.ptp(curves.mean(axis=0)) + 1e-9
    correlation = ledoit_wolf(residuals / scale, assume_centered=True)[0]
    return (correlation + 0.01 * np.eye(len(scale))) * np.outer(scale, scale)


@dataclass(frozen=True)
class NoveltyDetector:
    """How far a cycle is from the nearest class, in units of the scatter within classes."""

    centre: Floats
    whitening: Floats
    means: Floats

    @classmethod
    def fit(cls, curves: Floats, y: Ints) -> Self:
        features = pieces(curves)
        means = np.array([features[y == name].mean(axis=0) for name in range(y.max() + 1)])
        whitening = np.linalg.inv(np.linalg.cholesky(scatter_of(features - means[y], curves)))
        return cls(features.mean(axis=0), whitening, (means - features.mean(axis=0)) @ whitening.T)

    def to_onnx(self, graph: Graph) -> str:
        """Add itself to a graph. Returns each cycle's Mahalanobis distance from the nearest class."""
        white = graph.MatMul(graph.Sub(pieces_to_onnx(graph), self.centre), self.whitening.T)
        distances = graph.ReduceL2(graph.Sub(graph.Unsqueeze(white, [1]), self.means), [2], keepdims=0)
        return graph.ReduceMin(distances, [1], keepdims=0)
