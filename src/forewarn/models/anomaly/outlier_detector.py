"""A user's own outlier detector as an anomaly model's score."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

import numpy as np

from forewarn.config.candidates import CustomCandidate
from forewarn.export.converters import outlier_detector_to_onnx
from forewarn.export.onnx_builder import Graph
from forewarn.models.anomaly.learning import LearnedNormal
from forewarn.models.anomaly.residuals import largest_ratio
from forewarn.models.anomaly.threshold import choose_threshold
from forewarn.models.custom import MAX_MISMATCHED, TOLERANCE, blamed_on, seeded
from forewarn_edge.anomaly.normal import Check
from forewarn_edge.grid import Floats
from forewarn_edge.runtime import Runtime

FITTED_ROWS = 5000
"""Detectors that keep their rows, or compare each pair of them, stay usable with so many."""
_CHECKED_ROWS = 300


@dataclass(frozen=True)
class OutlierDetector:
    """A fitted detector as ONNX. Its `decision_function` is `usual` for the median row, and warns from `limit`."""

    onnx: bytes
    usual: float
    limit: float

    def to_onnx(self, graph: Graph) -> str:
        """Add the score to a graph. The anchored check stays in it, as the detector is fitted anew every night."""
        (decision,) = graph.call(self.onnx, graph.Gather(graph.inputs, 0, axis=1))
        score = graph.Div(graph.Sub(self.usual, graph.Reshape(decision, [-1])), self.usual - self.limit)
        return graph.Max(score, largest_ratio(graph, Check.ANCHOR))


def fit_outlier_detector(candidate: CustomCandidate, learned: LearnedNormal, seed: int) -> OutlierDetector:
    """Fit it to the standardised sensors, and set its threshold from out-of-fold scores."""
    sample = learned.sample
    X = learned.normal.present.standardised(sample.windows.now)
    onnx = fitted_onnx(candidate, X, seed)
    with blamed_on(candidate, "fitted"):
        folds = [_fit(candidate, X[sample.away_from(fold)], seed).decision_function(X[fold]) for fold in sample.folds]
        usual = float(np.median(decisions := np.concatenate(folds)))
        least = float(np.quantile(usual - decisions, 0.99)) or float(np.max(usual - decisions))
        if not least > 0:
            raise ValueError("it gives every row the same score")
    return OutlierDetector(onnx, usual, usual - choose_threshold(usual - decisions, sample, learned.allowed, least))


def fitted_onnx(candidate: CustomCandidate, X: Floats, seed: int) -> bytes:
    """The graph of its `decision_function`. Raises CandidateError, with the reason, if it cannot be had."""
    with blamed_on(candidate, "imported"):
        resolve_name(candidate.estimator)
    with blamed_on(candidate, "fitted"):
        estimator, checked = _fit(candidate, X, seed), X[:: 1 + len(X) // _CHECKED_ROWS]
        expected = estimator.decision_function(checked)
    with blamed_on(candidate, "exported to ONNX"):
        onnx = outlier_detector_to_onnx(estimator, X.shape[1])
        differences = np.abs(Runtime(onnx)(checked)["scores"].ravel() - expected)
        if (mismatched := np.mean(~(differences <= TOLERANCE * (1 + np.abs(expected))))) > MAX_MISMATCHED:
            raise ValueError(f"the graph's scores differ from its own in {mismatched:.0%} of rows")
    return onnx


def _fit(candidate: CustomCandidate, X: Floats, seed: int) -> Any:
    from sklearn.base import is_outlier_detector

    estimator = resolve_name(candidate.estimator)(**candidate.params)
    if not (
        hasattr(estimator, "fit") and is_outlier_detector(estimator[-1] if hasattr(estimator, "steps") else estimator)
    ):
        raise TypeError("it is not a scikit-learn outlier detector")
    return seeded(estimator, seed).fit(X[:: 1 + len(X) // FITTED_ROWS])
