"""A user's own estimator as a forecaster, on the same window features as `trees`."""

import numpy as np

from forewarn.config.candidates import CustomCandidate
from forewarn.export.onnx_builder import Graph
from forewarn.features.windows import window_features
from forewarn.models.custom import ConvertedClassifier, fit_custom
from forewarn.models.forecasting.protocol import Ensemble, Member, TrainingData

SAMPLE = 20_000


def custom(candidate: CustomCandidate, training: TrainingData) -> Ensemble:
    """Fit the estimator once for each fold. Raises CandidateError if it cannot be used."""
    inputs = window_features(training.sensors, training.labelled.horizon)
    sample = training.sample(SAMPLE, np.random.default_rng(training.seed))
    X, y = inputs.matrix(training.labelled.rows, sample), training.labelled.y[sample].astype(np.int64)
    members = []
    for fold, seed in zip(training.folds, training.member_seeds, strict=True):
        allowed = fold.may_learn(sample)
        members.append(_member(fit_custom(candidate, X[allowed], y[allowed], seed)))
    return Ensemble.of(inputs, members, candidate.model_dump(exclude={"name"}))


def _member(classifier: ConvertedClassifier) -> Member:
    def to_onnx(graph: Graph) -> str:
        return graph.Slice(classifier.to_onnx(graph, graph.inputs), [1], [2], [1])

    return to_onnx
