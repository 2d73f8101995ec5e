"""The candidate `trees`: a boosted ensemble for each fold, on window features."""

from typing import Any

import numpy as np
import xgboost

from forewarn.export.converters import booster_to_onnx
from forewarn.export.onnx_builder import Graph
from forewarn.features.windows import window_features
from forewarn.models.forecasting.protocol import Ensemble, Member, TrainingData
from forewarn_edge.grid import Floats, Mask

ROUNDS = 45
BOOSTING = {
    "objective": "binary:logistic",
    "max_depth": 7,
    "learning_rate": 0.2,
    "subsample": 0.8,
    "colsample_bynode": 0.5,
    "max_bin": 128,
}
POOL_CELLS = 80_000_000
"""The feature values that are held at once, to draw the training rows from."""
MIN_ROWS, MAX_ROWS = 10_000, 30_000
"""The bounds on the rows that are drawn. Between them, it is a quarter of the pool."""
NEGATIVES = 60_000
"""Together, the negative rows never weigh more than this many, or rare events would drown."""


def trees(training: TrainingData) -> Ensemble:
    """Boosted trees on window features."""
    inputs = window_features(training.sensors, training.labelled.horizon)
    pool = training.sample(max(NEGATIVES, POOL_CELLS // len(inputs.names)), np.random.default_rng(training.seed))
    X, y = inputs.matrix(training.labelled.rows, pool), training.labelled.y[pool] == 1
    allowed = [fold.may_learn(pool) for fold in training.folds]
    curves: list[Floats] = []
    boosters = fit_boosters(X, y, training.weights(pool), allowed, training.seed, curves=curves)
    losses = {"train": np.mean(curves, axis=0).tolist()}
    return Ensemble.of(inputs, [_member(booster) for booster in boosters], {"rounds": ROUNDS, **BOOSTING}, losses)


def fit_boosters(
    X: Floats,
    y: Mask,
    weights: Floats,
    subsets: list[Mask],
    seed: int,
    most_rows: int = MAX_ROWS,
    curves: list[Floats] | None = None,
) -> list[xgboost.Booster]:
    """A booster for each subset of the rows. Hard rows are drawn more often, and weigh less to make up for it.

    Each booster's training loss by round is added to `curves`, if that is given.
    """
    probabilities = _sampling_probabilities(
        _pilot_error(X, y, seed) * weights, y, np.clip(len(y) / 4, MIN_ROWS, most_rows)
    )
    weights = weights / probabilities * np.where(y, 1, min(1, NEGATIVES / np.count_nonzero(~y)))
    drawn = np.flatnonzero(np.random.default_rng([seed, 1]).random(len(y)) < probabilities)
    # The weights are set afterwards, so that the bins are finest where the drawn rows are.
    data = xgboost.QuantileDMatrix(X[drawn], y[drawn], max_bin=BOOSTING["max_bin"])
    boosters = []
    for member_seed, subset in enumerate(subsets, start=seed * len(subsets)):
        member_weights = weights[drawn] * subset[drawn]
        data.set_weight(member_weights)
        base_rate = float(np.average(y[drawn], weights=member_weights).clip(1e-5, 1 - 1e-5))
        settings = BOOSTING | {"base_score": base_rate, "seed": member_seed}
        log: dict[str, Any] = {}
        evals = None if curves is None else [(data, "train")]
        boosters.append(xgboost.train(settings, data, ROUNDS, evals=evals, evals_result=log, verbose_eval=False))
        if curves is not None:
            curves.append(log["train"]["logloss"])
    return boosters


def _member(booster: xgboost.Booster) -> Member:
    onnx = booster_to_onnx(booster)

    def to_onnx(graph: Graph) -> str:
        return graph.call(onnx, graph.inputs)[0]

    return to_onnx


def _pilot_error(X: Floats, y: Mask, seed: int) -> Floats:
    """How wrong a quick, rough model is about each row. Most rows are plain running, and teach nothing."""
    spread = [rows[:: 1 + len(rows) // most] for rows, most in [(np.flatnonzero(~y), 4500), (np.flatnonzero(y), 1500)]]
    sample = np.concatenate(spread)
    data = xgboost.QuantileDMatrix(X[sample], y[sample], max_bin=BOOSTING["max_bin"])
    pilot_model = xgboost.train(BOOSTING | {"learning_rate": 0.4, "seed": seed}, data, 15)
    return np.abs(y - pilot_model.inplace_predict(X)) + 0.02


def _sampling_probabilities(priority: Floats, y: Mask, wanted: float) -> Floats:
    """Each row's chance to be drawn, for so many rows in all. Positives get a fair share."""
    probabilities = priority * np.where(y, max(1, 0.2 * priority.sum() / priority[y].sum()), 1)
    for _ in range(6):  # what is cut off at one goes to the others
        probabilities = np.minimum(1, probabilities * wanted / probabilities.sum())
    return probabilities
