"""The candidates `aldnet` and `aldnet_windows`: UEDSM, then ALDNet."""

import numpy as np

from forewarn.models.aldnet import ALDNet
from forewarn.models.lesson import Fitted, Lesson
from forewarn.models.uedsm import UEDSM
from forewarn.models.windows import window_features
from forewarn_edge.features import Current
from forewarn_edge.grid import Floats

SAMPLE = 60_000


def aldnet(lesson: Lesson) -> Fitted:
    """The compressor paper's recipe, on the current row alone."""
    return _fit(Current(sensors=lesson.sensors), lesson)


def aldnet_windows(lesson: Lesson) -> Fitted:
    return _fit(window_features(lesson.sensors, lesson.truth.horizon), lesson)


def filled(X: Floats) -> Floats:
    """Samplers take no missing values. The mean is what ALDNet puts in their place when it predicts."""
    missing = np.isnan(X)
    return np.where(missing, np.nansum(X, axis=0) / np.maximum(1, (~missing).sum(axis=0)), X).astype(np.float32)


def _fit(inputs: Current, lesson: Lesson) -> Fitted:
    at = lesson.sample(SAMPLE, np.random.default_rng(lesson.seed))
    sampler, net = UEDSM(random_state=lesson.seed), ALDNet(random_state=lesson.seed)
    net.fit(*sampler.fit_resample(filled(inputs.matrix(lesson.truth.rows, at)), lesson.truth.y[at] == 1))
    parameters = {**sampler.get_params(), **net.get_params(), "dropped_by_uedsm": len(sampler.dropped_indices_)}
    return Fitted(inputs, *net.graph(), parameters, {"train": net.loss_curve_})
