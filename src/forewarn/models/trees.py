"""The candidate `trees`: a few boosted ensembles on window features, whose disagreement is the uncertainty."""

import json
from collections import defaultdict
from typing import Any

import numpy as np
import xgboost

from forewarn.models.graph import Graph
from forewarn.models.lesson import Fitted, Lesson
from forewarn.models.windows import window_features

MEMBERS = 4
ROUNDS = 60
SAMPLE = 60_000
BOOSTING = {
    "objective": "binary:logistic",
    "max_depth": 4,
    "learning_rate": 0.15,
    "subsample": 0.7,
    "colsample_bynode": 0.2,
    "max_bin": 64,
}


def trees(lesson: Lesson) -> Fitted:
    inputs = window_features(lesson.sensors, lesson.truth.horizon)
    at = lesson.sample(SAMPLE, np.random.default_rng(lesson.seed))
    data = xgboost.QuantileDMatrix(
        inputs.matrix(lesson.truth.rows, at), lesson.truth.y[at], weight=lesson.recency(at), max_bin=BOOSTING["max_bin"]
    )
    base = float(np.mean(lesson.truth.y[at]))
    seeds = range(lesson.seed * MEMBERS, (lesson.seed + 1) * MEMBERS)
    members = [xgboost.train(BOOSTING | {"base_score": base, "seed": seed}, data, ROUNDS) for seed in seeds]
    graph = Graph(["rows", len(inputs.names)])
    logits = graph.TreeEnsembleRegressor(graph.inputs, domain="ai.onnx.ml", n_targets=MEMBERS, **_nodes(members))
    mean, variance = graph.moments(graph.Sigmoid(graph.Add(logits, np.log(base / (1 - base)))), axis=1)
    return Fitted(inputs, graph, mean, variance, {"members": MEMBERS, "rounds": ROUNDS, **BOOSTING})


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
