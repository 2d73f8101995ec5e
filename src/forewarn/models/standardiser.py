"""Standardising features in the same way in training and in a graph."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from forewarn.export.onnx_builder import Graph
from forewarn_edge.grid import Floats


@dataclass(frozen=True)
class Standardiser:
    """Gives each feature mean 0 and deviation 1, and a missing one the mean.

    It computes in single precision, as the graph does, so a tree branches the same way in both.
    """

    mean: Floats
    scale: Floats

    @classmethod
    def fit(cls, X: Floats) -> Self:
        known = np.ma.masked_invalid(X.astype(np.float64))
        mean, scale = known.mean(axis=0).filled(0).astype(np.float32), known.std(axis=0).filled(0).astype(np.float32)
        return cls(mean, np.where(scale > 0, scale, np.float32(1)))

    def transform(self, X: Floats) -> Floats:
        return np.where(np.isnan(X), np.float32(0), (X.astype(np.float32) - self.mean) / self.scale)

    def to_onnx(self, graph: Graph, x: str) -> str:
        """Add `transform` of a tensor to a graph."""
        return graph.standardised(x, self.mean, self.scale)
