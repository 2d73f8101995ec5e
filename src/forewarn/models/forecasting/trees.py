"""The candidate `trees`: boosted trees for each fold, on window features.

The paper's rule labels some rows just before an event 0, because the blow-off will be deep. A warning there is right,
and a model of the labels alone falls silent when it is surest. So one model learns whether an event is near, and a
second whether such a row is labelled 1.
"""

import numpy as np

from forewarn.export.onnx_builder import Graph
from forewarn.features.windows import feature_matrix, window_features
from forewarn.models.forecasting.boosting import BOOSTING, FEATURES, NEGATIVES, ROUNDS, BoostedTrees, fit_boosters
from forewarn.models.forecasting.protocol import Ensemble, Member, TrainingData
from forewarn_edge.grid import Floats, Ints, Mask

POOL_CELLS = 80_000_000
"""The feature values that are held at once, to draw the training rows from."""
LABEL_POWER = 0.15
"""The score is the first model's probability times the second's to this power.

At 1 it is the label's probability. At 0 it is the event's, which needs the fewest false warnings but ranks rows badly.
"""
_LABEL_MODEL = {"rounds": 30, "learning_rate": 0.25, "max_depth": 5, "max_bin": 64}
_RUN_UP_ROWS, _OTHER_ROWS, _FEWEST_ROWS = 10_000, 2000, 10


def trees(training: TrainingData) -> Ensemble:
    """Boosted trees on window features."""
    inputs = window_features(training.sensors, training.labelled.horizon)
    pool = training.sample(max(NEGATIVES, POOL_CELLS // len(inputs.names)), np.random.default_rng(training.seed))
    X, y = feature_matrix(inputs, training.labelled.rows, pool), training.labelled.y[pool] == 1
    is_run_up, allowed = training.is_run_up(pool), [fold.may_learn(pool) for fold in training.folds]
    event_models = fit_boosters(X, y | is_run_up, training.weights(pool), allowed, training.seed)
    members = [
        _member(model, _label_model(X, y, is_run_up, subset, model.columns, seed))
        for model, subset, seed in zip(event_models, allowed, training.member_seeds, strict=True)
    ]
    losses = {"train": np.mean([model.losses for model in event_models], axis=0).tolist()}
    return Ensemble.of(inputs, members, {"rounds": ROUNDS, "features": FEATURES, **BOOSTING}, losses)


def _label_model(X: Floats, y: Mask, is_run_up: Mask, allowed: Mask, columns: Ints, seed: int) -> BoostedTrees | None:
    """Of the rows that the first model learns as positive, which are labelled so. None if about all of them are."""
    if np.count_nonzero(allowed & is_run_up & ~y) < _FEWEST_ROWS:
        return None
    others = np.flatnonzero(allowed & y & ~is_run_up)
    rows = np.append(np.flatnonzero(allowed & is_run_up)[-_RUN_UP_ROWS:], others[:: 1 + len(others) // _OTHER_ROWS])
    return BoostedTrees.fit(X, y, rows, columns, np.ones(len(rows)), seed, **_LABEL_MODEL)


def _member(event_model: BoostedTrees, label_model: BoostedTrees | None) -> Member:
    def to_onnx(graph: Graph) -> str:
        near = event_model.to_onnx(graph)
        return graph.Mul(near, graph.Pow(label_model.to_onnx(graph), LABEL_POWER)) if label_model else near

    return to_onnx
