"""Placing and sizing a leak of any size, by the point on the cylinders' paths that explains a cycle best."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import stats

from forewarn.export.onnx_builder import Graph
from forewarn.models.cycles.leak_paths import Section, sections_of
from forewarn.models.cycles.piecewise_lda import PIECES, pieces_to_onnx
from forewarn_edge.cycles.leaks import COVERAGE, ClassLeak
from forewarn_edge.cycles.segmentation import POINTS
from forewarn_edge.grid import Floats, Ints
from forewarn_edge.runtime import Runtime

NOVELTY_FACTOR = 2.2
"""A cycle is like no leak at this many times the distance that 99% of held-out cycles stay within."""
CLEAR_LEAD = 20
"""Of the paths' best class over the classifier's, in twice the log-likelihood. With less, the classifier is right."""
_NEVER = 1e9


@dataclass(frozen=True)
class LeakTensors:
    """The names of an estimate's tensors. Each but `distance` has a column for every class."""

    cost: str
    """Minus twice the log-likelihood of the class's best section, up to a constant."""
    rate: str
    margin: str
    """Half the width of the rate's interval."""
    distance: str
    """The squared Mahalanobis distance from the best section of all."""


@dataclass(frozen=True)
class LeakEstimator:
    """Reads a cycle's cylinder and rate from the paths."""

    sections: list[Section]
    classes: int
    max_cost: float = np.inf
    deviations: float = float(stats.norm.ppf((1 + COVERAGE) / 2))
    """The standard deviations on each side of a rate that make its interval."""

    @classmethod
    def fit(
        cls, curves: Floats, y: Ints, train: Ints, validation: Ints, normal: int, leaks: Mapping[int, ClassLeak]
    ) -> Self:
        """Calibrate on the `validation` cycles, then learn from those and the `train` cycles together."""
        first = cls(sections_of(curves[train], y[train], normal, leaks), int(y.max()) + 1)
        held_out = validation[np.isin(y[validation], [normal, *leaks])]
        rates = np.array([leaks[name].leak if name in leaks else 0 for name in y[held_out]])
        seen = np.union1d(train, validation)
        calibrated = first._calibrated(curves[held_out], y[held_out], rates)
        return replace(calibrated, sections=sections_of(curves[seen], y[seen], normal, leaks))

    def to_onnx(self, graph: Graph, probabilities: str, novelty: str) -> tuple[str, str, str, str]:
        """Add itself behind a classifier. Returns the joint probabilities and novelty, and the rates and margins.

        The classifier's answer stands, unless the paths explain the cycle and the classifier either does not know
        it or names a size that is clearly not its own.
        """
        tensors = self._estimate(graph)
        best = graph.ReduceMin(tensors.cost, [1])
        own_novelty = graph.Sqrt(graph.Div(best, self.max_cost))
        novelty = graph.Unsqueeze(novelty, [1])
        named = graph.GatherElements(tensors.cost, graph.ArgMax(probabilities, axis=1), axis=1)
        is_other_size = graph.And(
            graph.Greater(graph.Sub(named, best), float(CLEAR_LEAD)), graph.Less(named, _NEVER / 2)
        )
        overrules = graph.And(graph.LessOrEqual(own_novelty, 1.0), graph.Or(graph.Greater(novelty, 1.0), is_other_size))
        probabilities = graph.Where(overrules, graph.Softmax(graph.Mul(tensors.cost, -0.5)), probabilities)
        return probabilities, graph.Squeeze(graph.Min(novelty, own_novelty), [1]), tensors.rate, tensors.margin

    def _calibrated(self, curves: Floats, y: Ints, rates: Floats) -> Self:
        graph = Graph(["cycles", POINTS])
        tensors = vars(self._estimate(graph))
        outputs = {name: (tensor, ["cycles", f"{name}s"]) for name, tensor in tensors.items()}
        cost, rate, margin, distance = Runtime(graph.export(outputs))(curves).values()
        max_cost = np.quantile(cost.min(axis=1), 0.99) + (NOVELTY_FACTOR**2 - 1) * np.quantile(distance, 0.99)
        errors = (np.abs(rate - rates[:, None]) / margin)[np.arange(len(y)), y][rates > 0]
        widening = max(1, float(np.quantile(errors, COVERAGE)))
        return replace(self, max_cost=float(max_cost) + 1e-6, deviations=self.deviations * widening)

    def _estimate(self, graph: Graph) -> LeakTensors:
        """Project the cycle on every section, in that section's whitened space."""
        sections, features = self.sections, 2 * PIECES
        roots = np.linalg.cholesky(np.array([each.covariance for each in sections]))
        whitening = np.linalg.inv(roots)
        slopes = np.einsum("sij,sj->si", whitening, np.array([each.slope for each in sections]))
        precision = (slopes**2).sum(axis=1) + 1e-12
        spread = 2 * np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
        low, high = np.array([(each.low, each.high) for each in sections]).T
        is_foreign = np.array([[name not in each.classes for each in sections] for name in range(self.classes)])

        offsets = graph.Sub(pieces_to_onnx(graph), np.array([[each.start] for each in sections]))
        white = graph.Transpose(graph.MatMul(offsets, whitening.transpose(0, 2, 1)), perm=[1, 0, 2])
        along = graph.ReduceSum(graph.Mul(white, slopes / precision[:, None]), [2], keepdims=0)
        within = graph.Unsqueeze(graph.Min(graph.Max(along, 0.0), high - low), [2])
        distance = graph.ReduceSumSquare(graph.Sub(white, graph.Mul(within, slopes)), [2], keepdims=0)
        cost = graph.Add(distance, spread - spread.min())
        # A cycle that lies further from the path than is usual gets a wider interval.
        misfit = graph.Sqrt(graph.Max(graph.Div(distance, float(features)), 1.0))
        margin = graph.Mul(misfit, self.deviations / np.sqrt(precision))

        by_class = graph.Add(graph.Unsqueeze(cost, [1]), is_foreign * _NEVER)
        chosen = graph.ArgMin(by_class, axis=2, keepdims=0)
        return LeakTensors(
            cost=graph.ReduceMin(by_class, [2], keepdims=0),
            rate=graph.GatherElements(graph.Add(along, low), chosen, axis=1),
            margin=graph.GatherElements(margin, chosen, axis=1),
            distance=graph.GatherElements(distance, graph.ArgMin(cost, axis=1), axis=1),
        )
