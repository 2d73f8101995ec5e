"""The window features that suit a horizon."""

import math

import numpy as np

from forewarn.parallel import in_threads
from forewarn_edge.features import WindowFeatures, chunks
from forewarn_edge.grid import Floats, Ints, SensorFrame

WINDOW = 100
"""The embosser paper's window."""
_ROWS_AT_ONCE = 25_000


def window_features(sensors: list[str], horizon: int) -> WindowFeatures:
    """The features for models that see one row at a time."""
    short, middle, long = _widths(horizon)
    return WindowFeatures(
        sensors=sensors,
        terms=[
            ("value", 1),
            ("change", 1),
            ("change", short),
            ("change", middle),
            ("mean", middle),
            ("mean", long),
            ("roughness", long),
            ("since rise", 2 * long),
            ("since fall", 2 * long),
        ],
    )


def sequence_features(sensors: list[str], horizon: int) -> WindowFeatures:
    """The features for the LSTM, which has a memory of its own and overfits when it is shown more."""
    long = _widths(horizon)[2]
    return WindowFeatures(sensors=sensors, terms=[("value", 1), ("change", 1), ("mean", long), ("mean", 2 * long)])


def feature_matrix(features: WindowFeatures, rows: SensorFrame, at: Ints) -> Floats:
    """The same as `features.matrix`, on several cores. Even a few rows from all over a history take a pass over it."""
    matrix = np.empty((len(at), len(features.names)), np.float32)

    def fill(chunk: tuple[slice, SensorFrame, Ints]) -> None:
        run, recent, places = chunk
        matrix[run] = features.matrix(recent, places)

    in_threads(fill, chunks(rows, at, features.context, _ROWS_AT_ONCE))
    return matrix


def _widths(horizon: int) -> tuple[int, int, int]:
    """Powers of two near a quarter of the horizon, the horizon, and four horizons."""
    middle = 2 ** max(3, round(math.log2(horizon)))
    return middle // 4, middle, middle * 4
