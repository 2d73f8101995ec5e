"""The candidates `aldnet` and `aldnet_windows`: UEDSM, then ALDNet."""

import numpy as np

from forewarn.features.windows import window_features
from forewarn.models.aldnet import ALDNet
from forewarn.models.forecasting.protocol import ModelGraph, TrainingData
from forewarn.models.uedsm import UEDSM
from forewarn_edge.features import RowFeatures
from forewarn_edge.grid import Floats

SAMPLE = 60_000


def aldnet(training: TrainingData) -> ModelGraph:
    """The compressor paper's recipe, on the current row alone."""
    return _fit(RowFeatures(sensors=training.sensors), training)


def aldnet_windows(training: TrainingData) -> ModelGraph:
    return _fit(window_features(training.sensors, training.labelled.horizon), training)


def filled(X: Floats) -> Floats:
    """Samplers take no missing values. The mean is what ALDNet puts in their place when it predicts."""
    missing = np.isnan(X)
    return np.where(missing, np.nansum(X, axis=0) / np.maximum(1, (~missing).sum(axis=0)), X).astype(np.float32)


def _fit(inputs: RowFeatures, training: TrainingData) -> ModelGraph:
    at = training.sample(SAMPLE, np.random.default_rng(training.seed))
    sampler, net = UEDSM(random_state=training.seed), ALDNet(random_state=training.seed)
    net.fit(*sampler.fit_resample(filled(inputs.matrix(training.labelled.rows, at)), training.labelled.y[at] == 1))
    parameters = {**sampler.get_params(), **net.get_params(), "dropped_by_uedsm": len(sampler.dropped_indices_)}
    return ModelGraph(inputs, *net.graph(), parameters, {"train": net.loss_curve_})
