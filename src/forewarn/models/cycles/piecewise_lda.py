"""Simple statistics of a cycle's pieces. Unlike unit norm, they keep the amplitude, where a leak shows."""

from functools import cache
from typing import Self

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from forewarn.export.onnx_builder import Graph
from forewarn_edge.cycles.segmentation import POINTS
from forewarn_edge.grid import Floats, Ints
from forewarn_edge.runtime import Runtime

PIECES = 25


def pieces_to_onnx(graph: Graph) -> str:
    """Each piece's median and standard deviation."""
    width = POINTS // PIECES
    pieces = graph.Reshape(graph.inputs, [-1, PIECES, width])
    lower_half = graph.TopK(pieces, [width // 2 + 1], largest=0, outputs=2)
    median = graph.ReduceMean(graph.Slice(lower_half, [(width - 1) // 2], [width], [2]), [2], keepdims=0)
    return graph.Concat(median, graph.Sqrt(graph.moments(pieces, axis=2)[1]), axis=1)


def pieces(curves: Floats) -> Floats:
    """Training runs the very graph that is shipped."""
    return _runtime()(curves)["pieces"].astype(np.float64)


@cache
def _runtime() -> Runtime:
    graph = Graph(["cycles", POINTS])
    return Runtime(graph.export({"pieces": (pieces_to_onnx(graph), ["cycles", 2 * PIECES])}))


class PiecesLDA:
    """Linear discriminant analysis with shrinkage, which holds up when conditions change."""

    parameters = {"pieces": PIECES, "shrinkage": "Ledoit-Wolf"}

    def fit(self, curves: Floats, y: Ints) -> Self:
        features, classes = pieces(curves), y.max() + 1
        self._centre = features.mean(axis=0)
        self._weight, self._bias = np.zeros((classes, features.shape[1])), np.zeros(classes)
        if classes > 1:
            lda = LinearDiscriminantAnalysis("lsqr", "auto", priors=np.full(classes, 1 / classes))
            lda.fit(features - self._centre, y)
            scored = slice(-len(lda.coef_), None)  # of two classes, only the second has a score
            self._weight[scored], self._bias[scored] = lda.coef_, lda.intercept_
        return self

    def to_onnx(self, graph: Graph) -> str:
        return graph.linear(graph.Sub(pieces_to_onnx(graph), self._centre), self._weight, self._bias)
