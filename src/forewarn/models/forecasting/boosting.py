"""Boosted trees that are quick to train: each ensemble learns from the telling rows and features only."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import xgboost

from forewarn.export.converters import booster_to_onnx
from forewarn.export.onnx_builder import Graph
from forewarn_edge.grid import Floats, Ints, Mask

ROUNDS, FEATURES = 45, 32
BOOSTING: dict[str, Any] = {
    "objective": "binary:logistic",
    "max_depth": 6,
    "learning_rate": 0.2,
    "subsample": 0.8,
    "colsample_bynode": 0.5,
    "max_bin": 128,
}
MIN_ROWS, MAX_ROWS = 10_000, 30_000
"""The bounds on the rows that are drawn. Between them, it is a quarter of all."""
NEGATIVES = 60_000
"""Together, the negative rows never weigh more than this many, or rare events would drown."""
_PILOT = BOOSTING | {"max_depth": 4, "learning_rate": 0.4, "colsample_bynode": 0.4, "max_bin": 32}
_PILOT_ROUNDS, _PILOT_NEGATIVES, _PILOT_POSITIVES = 12, 3000, 1500


@dataclass(frozen=True)
class BoostedTrees:
    """An XGBoost model on some columns of a matrix."""

    booster: xgboost.Booster
    columns: Ints
    losses: list[float]
    """On its training rows, by round."""

    @classmethod
    def fit(cls, X: Floats, y: Mask, rows: Ints, columns: Ints, weights: Floats, seed: int, **changes: Any) -> Self:
        """Learn some `rows`, each of which has a weight. `changes` replace settings of `BOOSTING`, or `rounds`."""
        base_rate = float(np.average(y[rows], weights=weights).clip(1e-5, 1 - 1e-5))
        settings = BOOSTING | {"base_score": base_rate, "seed": seed} | changes
        data = xgboost.QuantileDMatrix(X[np.ix_(rows, columns)], y[rows], max_bin=settings["max_bin"])
        data.set_weight(weights)  # afterwards, so that the bins are finest where the drawn rows are
        log: dict[str, Any] = {}
        rounds = settings.pop("rounds", ROUNDS)
        booster = xgboost.train(settings, data, rounds, evals=[(data, "train")], evals_result=log, verbose_eval=False)
        return cls(booster, columns, log["train"]["logloss"])

    def predict(self, X: Floats) -> Floats:
        """The probability of each row."""
        return self.booster.inplace_predict(X[:, self.columns])

    def to_onnx(self, graph: Graph) -> str:
        """Add itself to a graph whose input has all the columns. Returns probabilities of shape (rows, 1)."""
        return graph.call(self._onnx, graph.Gather(graph.inputs, self.columns, axis=1))[0]

    @cached_property
    def _onnx(self) -> bytes:
        return booster_to_onnx(self.booster)


def fit_boosters(
    X: Floats, y: Mask, weights: Floats, subsets: list[Mask], seed: int, most_rows: int = MAX_ROWS
) -> list[BoostedTrees]:
    """A model for each subset of the rows. Hard rows are drawn more often, and weigh less to make up for it."""
    seeds = range(seed * len(subsets), (seed + 1) * len(subsets))
    pilots = _pilots(X, y, subsets, seeds)
    error = np.abs(y - pilots[-1].inplace_predict(X)) + 0.02
    probabilities = _sampling_probabilities(error * weights, y, np.clip(len(y) / 4, MIN_ROWS, most_rows))
    weights = weights / probabilities * np.where(y, 1, min(1, NEGATIVES / np.count_nonzero(~y)))
    members = []
    for subset, pilot, member_seed in zip(subsets, pilots, seeds, strict=True):
        random = np.random.default_rng([member_seed, 1])
        rows = np.flatnonzero(subset & (random.random(len(y)) < probabilities))
        members.append(BoostedTrees.fit(X, y, rows, _best_columns(pilot, random), weights[rows], member_seed))
    return members


def _pilots(X: Floats, y: Mask, subsets: list[Mask], seeds: range) -> list[xgboost.Booster]:
    """A quick, rough model for each subset. Each has its own, so that no features are chosen on rows it will score."""
    by_label = [(np.flatnonzero(~y), _PILOT_NEGATIVES), (np.flatnonzero(y), _PILOT_POSITIVES)]
    sample = np.concatenate([rows[:: 1 + len(rows) // most] for rows, most in by_label])
    data, pilots = xgboost.QuantileDMatrix(X[sample], y[sample], max_bin=_PILOT["max_bin"]), []
    for subset, seed in zip(subsets, seeds, strict=True):
        data.set_weight(subset[sample])
        pilots.append(xgboost.train(_PILOT | {"seed": seed}, data, _PILOT_ROUNDS))
    return pilots


def _best_columns(pilot: xgboost.Booster, random: np.random.Generator) -> Ints:
    """Those that it gained most from. If it used too few, others are drawn at random."""
    if pilot.num_features() <= 1.5 * FEATURES:  # there is little to gain
        return np.arange(pilot.num_features())
    gains = -random.random(pilot.num_features())
    for name, gain in pilot.get_score(importance_type="total_gain").items():
        gains[int(name.removeprefix("f"))] = gain
    return np.sort(np.argsort(-gains)[:FEATURES])


def _sampling_probabilities(priority: Floats, y: Mask, wanted: float) -> Floats:
    """Each row's chance to be drawn, for so many rows in all. Positives get a fair share."""
    probabilities = priority * np.where(y, max(1, 0.2 * priority.sum() / priority[y].sum()), 1)
    for _ in range(6):  # what is cut off at one goes to the others
        probabilities = np.minimum(1, probabilities * wanted / probabilities.sum())
    return probabilities
