"""The candidate `trees`: a few boosted ensembles on window features, whose disagreement is the uncertainty."""

import json
from collections import defaultdict
from typing import Any

import numpy as np
import xgboost

from forewarn.export.onnx_builder import Graph
from forewarn.features.windows import window_features
from forewarn.models.forecasting.protocol import ModelGraph, TrainingData
from forewarn_edge.grid import Floats, Mask

MEMBERS, ROUNDS = 4, 45
BOOSTING = {
    "objective": "binary:logistic",
    "max_depth": 7,
    "learning_rate": 0.2,
    "subsample": 0.7,
    "colsample_bynode": 0.3,
    "max_bin": 128,
}
POOL_CELLS = 80_000_000
"""The features that are held at once, to pick the telling rows from."""
NEGATIVES = 60_000
"""Together, the negative rows never weigh more than this many, or rare events would drown."""


def trees(training: TrainingData) -> ModelGraph:
    inputs, random = window_features(training.sensors, training.labelled.horizon), np.random.default_rng(training.seed)
    pool = training.sample(max(NEGATIVES, POOL_CELLS // len(inputs.names)), random)
    X, y = inputs.matrix(training.labelled.rows, pool), training.labelled.y[pool] == 1
    chance = _chances(_surprise(X, y, training.seed) * training.recency(pool), y)
    weight = training.recency(pool) / chance * np.where(y, 1, min(1, NEGATIVES / np.count_nonzero(~y)))
    at = np.flatnonzero(random.random(len(y)) < chance)
    data = xgboost.QuantileDMatrix(X[at], y[at], max_bin=BOOSTING["max_bin"])
    data.set_weight(weight[at])  # afterwards, so that the bins are finest where the drawn rows are
    base = float(np.average(y[at], weights=weight[at]))
    seeds = range(training.seed * MEMBERS, (training.seed + 1) * MEMBERS)
    members = [xgboost.train(BOOSTING | {"base_score": base, "seed": seed}, data, ROUNDS) for seed in seeds]
    graph = Graph(["rows", len(inputs.names)])
    logits = graph.TreeEnsembleRegressor(graph.inputs, domain="ai.onnx.ml", n_targets=MEMBERS, **_nodes(members))
    mean, variance = graph.moments(graph.Sigmoid(graph.Add(logits, np.log(base / (1 - base)))), axis=1)
    return ModelGraph(
        inputs, graph, mean, variance, {"members": MEMBERS, "rounds": ROUNDS, "rows": len(at), **BOOSTING}
    )


def _surprise(X: Floats, y: Mask, seed: int) -> Floats:
    """How wrong a quick, rough model is about each row. Most rows are plain running, and teach nothing."""
    spread = [rows[:: 1 + len(rows) // most] for rows, most in [(np.flatnonzero(~y), 4500), (np.flatnonzero(y), 1500)]]
    at = np.concatenate(spread)
    data = xgboost.QuantileDMatrix(X[at], y[at], max_bin=BOOSTING["max_bin"])
    scout = xgboost.train(BOOSTING | {"learning_rate": 0.4, "seed": seed}, data, 15)
    return np.abs(y - scout.inplace_predict(X)) + 0.02


def _chances(interest: Floats, y: Mask) -> Floats:
    """Each row's chance to be drawn, for a quarter of them in all, within bounds. Positives get a fair share."""
    wanted = np.clip(len(y) / 4, 10_000, 30_000)
    chance = interest * np.where(y, max(1, 0.2 * interest.sum() / interest[y].sum()), 1)
    for _ in range(6):  # what is cut off at one goes to the others
        chance = np.minimum(1, chance * wanted / chance.sum())
    return chance


def _nodes(members: list[xgboost.Booster]) -> dict[str, list[Any]]:
    """XGBoost's trees as the attributes of one ONNX operator, with an output per member."""
    attributes = defaultdict(list)
    forest = [
        (member, tree)
        for member, booster in enumerate(members)
        for tree in json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    ]
    for number, (member, tree) in enumerate(forest):
        for node, left in enumerate(tree["left_children"]):
            value = float(tree["split_conditions"][node])  # a leaf keeps its output here
            entry = {
                "nodes_treeids": number,
                "nodes_nodeids": node,
                "nodes_modes": "LEAF" if left < 0 else "BRANCH_LT",
                "nodes_featureids": tree["split_indices"][node],
                "nodes_values": value,
                "nodes_truenodeids": max(left, 0),
                "nodes_falsenodeids": max(tree["right_children"][node], 0),
                "nodes_missing_value_tracks_true": tree["default_left"][node],
            }
            if left < 0:
                entry |= {
                    "target_treeids": number,
                    "target_nodeids": node,
                    "target_ids": member,
                    "target_weights": value,
                }
            for name, item in entry.items():
                attributes[name].append(item)
    return attributes
