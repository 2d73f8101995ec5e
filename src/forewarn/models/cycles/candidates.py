"""The candidates that classify cycles, and how one becomes a bundle."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from forewarn.export.onnx_builder import Graph
from forewarn.models.cycles.novelty import NoveltyDetector
from forewarn.models.cycles.piecewise_lda import PiecesLDA
from forewarn_edge.cycles.bundle import CycleMetadata
from forewarn_edge.cycles.segmentation import POINTS
from forewarn_edge.grid import Floats, Ints
from forewarn_edge.runtime import Runtime

SIMPLEST_FIRST = ("pieces_lda", "sae_svm")
ALLOWANCE = 3
"""A cycle is unknown at this many times the distance that 99% of held-out cycles stay within."""


class Classifier(Protocol):
    @property
    def parameters(self) -> Mapping[str, object]: ...

    def fit(self, curves: Floats, y: Ints) -> Self: ...

    def to_onnx(self, graph: Graph) -> str:
        """Add itself to a graph. Returns a score per cycle and class."""


def classifier(name: str, seed: int) -> Classifier:
    if name == "pieces_lda":
        return PiecesLDA()
    from forewarn.models.cycles.autoencoder import AutoEncoderSVM  # torch is slow to import

    return AutoEncoderSVM(seed)


@dataclass(frozen=True)
class ValidationCalibration:
    """What held-out cycles say of a classifier: how good it is, how sure it may be, and how far is too far."""

    validation_score: float
    """The mean recall over classes."""
    sharpness: float
    reach: float

    @classmethod
    def of(cls, fitted: Classifier, novelty_detector: NoveltyDetector, curves: Floats, y: Ints) -> Self:
        graph = Graph(["cycles", POINTS])
        outputs = {
            "scores": (fitted.to_onnx(graph), ["cycles", "classes"]),
            "distance": (novelty_detector.to_onnx(graph), ["cycles"]),
        }
        scores, distance = Runtime(graph.export(outputs))(curves).values()
        # One doubt is spread over the targets, so that a perfect score does not claim certainty.
        targets = (np.eye(scores.shape[1])[y] * len(y) + 1 / scores.shape[1]) / (len(y) + 1)
        best = minimize_scalar(lambda z: -np.sum(targets * log_softmax(np.exp(z) * scores, axis=1)), bounds=(-8, 4))
        recalls = [np.mean(scores.argmax(axis=1)[y == name] == name) for name in np.unique(y)]
        return cls(
            float(np.mean(recalls)), float(np.exp(best.x)), ALLOWANCE * float(np.quantile(distance, 0.99)) + 1e-6
        )


def export(
    fitted: Classifier, novelty_detector: NoveltyDetector, trial: ValidationCalibration, metadata: CycleMetadata
) -> bytes:
    graph = Graph(["cycles", POINTS])
    probabilities = graph.Softmax(graph.Mul(fitted.to_onnx(graph), trial.sharpness))
    novelty = graph.Div(novelty_detector.to_onnx(graph), trial.reach)
    return graph.export(
        {"probabilities": (probabilities, ["cycles", len(metadata.classes)]), "novelty": (novelty, ["cycles"])},
        metadata,
    )
