"""The window features that suit a horizon."""

import math

from forewarn_edge.features import WindowFeatures

WINDOW = 100
"""The embosser paper's window."""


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


def _widths(horizon: int) -> tuple[int, int, int]:
    """Powers of two near a quarter of the horizon, the horizon, and four horizons."""
    middle = 2 ** max(3, round(math.log2(horizon)))
    return middle // 4, middle, middle * 4
