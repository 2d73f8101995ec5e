"""The candidates `aldnet` and `aldnet_windows`: UEDSM, then ALDNet."""

import numpy as np

from forewarn.export.onnx_builder import Graph
from forewarn.features.windows import window_features
from forewarn.models.aldnet import ALDNet
from forewarn.models.forecasting.protocol import Ensemble, Member, TrainingData
from forewarn.models.uedsm import UEDSM
from forewarn_edge.features import RowFeatures
from forewarn_edge.grid import Floats

SAMPLE = 40_000
PASSES, EPOCHS = 13, 8
"""Of each member. Four members together make about the paper's 50 passes."""


def aldnet(training: TrainingData) -> Ensemble:
    """The compressor paper's recipe, on the current row alone."""
    return _fit(RowFeatures(sensors=training.sensors), training)


def aldnet_windows(training: TrainingData) -> Ensemble:
    """The compressor paper's recipe, on window features."""
    return _fit(window_features(training.sensors, training.labelled.horizon), training)


def fill_missing(X: Floats) -> Floats:
    """X with each missing value at its column's mean, as ALDNet treats it. Samplers take no missing values."""
    missing = np.isnan(X)
    means = np.nansum(X, axis=0) / np.maximum(1, (~missing).sum(axis=0))
    return np.where(missing, means, X).astype(np.float32)


def _fit(inputs: RowFeatures, training: TrainingData) -> Ensemble:
    sample = training.sample(SAMPLE, np.random.default_rng(training.seed))
    X, y = inputs.matrix(training.labelled.rows, sample), training.labelled.y[sample] == 1
    nets, dropped = [], 0
    for fold, seed in zip(training.folds, training.member_seeds, strict=True):
        allowed, sampler = fold.may_learn(sample), UEDSM(random_state=seed)
        net = ALDNet(passes=PASSES, epochs=EPOCHS, random_state=seed)
        nets.append(net.fit(*sampler.fit_resample(fill_missing(X[allowed]), y[allowed])))
        dropped += len(sampler.dropped_indices_)
    parameters = {**sampler.get_params(), **nets[0].get_params(), "dropped_by_uedsm": dropped // len(nets)}
    losses = {"train": np.mean([net.loss_curve_ for net in nets], axis=0).tolist()}
    return Ensemble.of(inputs, [_member(net) for net in nets], parameters, losses)


def _member(net: ALDNet) -> Member:
    def to_onnx(graph: Graph) -> str:
        return graph.Transpose(net.to_onnx(graph))

    return to_onnx
