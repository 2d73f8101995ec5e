"""Simple statistics of a cycle's pieces. Unlike unit norm, they keep the amplitude, where a leak shows."""

from functools import cache
from typing import Self

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from forewarn.export.converters import class_logits, sklearn_to_onnx
from forewarn.export.onnx_builder import Graph
from forewarn_edge.cycles.segmentation import POINTS
from forewarn_edge.grid import Floats, Ints
from forewarn_edge.runtime import Runtime

PIECES = 25


def pieces_to_onnx(graph: Graph) -> str:
    """Add each piece's median and standard deviation to a graph."""
    width = POINTS // PIECES
    pieces = graph.Reshape(graph.inputs, [-1, PIECES, width])
    lower_half = graph.TopK(pieces, [width // 2 + 1], largest=0, outputs=2)
    median = graph.ReduceMean(graph.Slice(lower_half, [(width - 1) // 2], [width], [2]), [2], keepdims=0)
    return graph.Concat(median, graph.Sqrt(graph.moments(pieces, axis=2)[1]), axis=1)


def pieces(curves: Floats) -> Floats:
    """The statistics of some cycles' pieces. They come from the very graph that is shipped."""
    return _runtime()(curves)["pieces"].astype(np.float64)


@cache
def _runtime() -> Runtime:
    graph = Graph(["cycles", POINTS])
    return Runtime(graph.export({"pieces": (pieces_to_onnx(graph), ["cycles", 2 * PIECES])}))


class PiecewiseLDA:
    """Linear discriminant analysis with shrinkage, which holds up when conditions change."""

    parameters = {"pieces": PIECES, "shrinkage": "Ledoit-Wolf"}

    def fit(self, curves: Floats, y: Ints) -> Self:
        features, self._classes = pieces(curves), int(y.max()) + 1
        self._centre = features.mean(axis=0)  # large readings would lose their precision in the graph
        if self._classes > 1:
            lda = LinearDiscriminantAnalysis("lsqr", "auto", priors=np.full(self._classes, 1 / self._classes))
            self._onnx = sklearn_to_onnx(lda.fit(features - self._centre, y), features.shape[1], raw_scores=True)
        return self

    def to_onnx(self, graph: Graph) -> str:
        features = graph.Sub(pieces_to_onnx(graph), self._centre)
        if self._classes == 1:
            return graph.MatMul(features, np.zeros((2 * PIECES, 1)))
        return class_logits(graph, self._onnx, features, self._classes)
