"""Turning a cycle classifier's scores into probabilities, and the classifier into a bundle."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from forewarn.export.onnx_builder import Graph, TensorShape
from forewarn.models.cycles.candidates import Classifier
from forewarn.models.cycles.leak_estimator import LeakEstimator
from forewarn.models.cycles.novelty import NoveltyDetector
from forewarn_edge.cycles.bundle import CycleMetadata
from forewarn_edge.cycles.segmentation import POINTS
from forewarn_edge.grid import Floats, Ints
from forewarn_edge.runtime import Runtime

NOVELTY_FACTOR = 3
"""A cycle is unknown at this many times the distance that 99% of held-out cycles stay within."""


@dataclass(frozen=True)
class ValidationCalibration:
    """What held-out cycles say of a classifier: how good it is, how sure it may be, and how far is too far."""

    mean_recall: float
    inverse_temperature: float
    """The factor on the scores before the softmax."""
    max_distance: float
    """From the nearest class. A cycle that lies further is unknown."""

    @classmethod
    def fit(cls, classifier: Classifier, novelty_detector: NoveltyDetector, curves: Floats, y: Ints) -> Self:
        """From cycles that neither has learned."""
        graph = Graph(["cycles", POINTS])
        outputs = {
            "scores": (classifier.to_onnx(graph), ["cycles", "classes"]),
            "distance": (novelty_detector.to_onnx(graph), ["cycles"]),
        }
        scores, distance = Runtime(graph.export(outputs))(curves).values()
        # Label smoothing, so that a perfect score does not claim certainty.
        targets = (np.eye(scores.shape[1])[y] * len(y) + 1 / scores.shape[1]) / (len(y) + 1)
        best = minimize_scalar(lambda z: -np.sum(targets * log_softmax(np.exp(z) * scores, axis=1)), bounds=(-8, 4))
        recalls = [np.mean(scores.argmax(axis=1)[y == name] == name) for name in np.unique(y)]
        max_distance = NOVELTY_FACTOR * float(np.quantile(distance, 0.99)) + 1e-6
        return cls(float(np.mean(recalls)), float(np.exp(best.x)), max_distance)


def export(
    classifier: Classifier,
    novelty_detector: NoveltyDetector,
    calibration: ValidationCalibration,
    leak_estimator: LeakEstimator | None,
    metadata: CycleMetadata,
) -> bytes:
    """The bundle, with the outputs `probabilities` and `novelty` and, if it sizes leaks, `rate` and `margin`."""
    graph = Graph(["cycles", POINTS])
    probabilities = graph.Softmax(graph.Mul(classifier.to_onnx(graph), calibration.inverse_temperature))
    novelty = graph.Div(novelty_detector.to_onnx(graph), calibration.max_distance)
    by_class: TensorShape = ["cycles", len(metadata.classes)]
    sizes = {}
    if leak_estimator:
        probabilities, novelty, rate, margin = leak_estimator.to_onnx(graph, probabilities, novelty)
        sizes = {"rate": (rate, by_class), "margin": (margin, by_class)}
    outputs = {"probabilities": (probabilities, by_class), "novelty": (novelty, ["cycles"]), **sizes}
    return graph.export(outputs, metadata)
