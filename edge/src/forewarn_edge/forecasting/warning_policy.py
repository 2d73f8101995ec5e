"""How scores become few, steady warnings."""

import numpy as np

from forewarn_edge.grid import Floats, Mask, SensorFrame


def hold(horizon: int) -> int:
    """The steps for which a warning outlasts its score."""
    return horizon // 2


def warn(rows: SensorFrame, probability: Floats, threshold: float, horizon: int) -> Mask:
    """On from the threshold, and for half a horizon after it, so that a wavering score is one warning.

    Rows without a probability are not judged, and never warn.
    """
    if not np.count_nonzero(over := probability >= threshold):
        return over
    return (rows.steps_since(over) <= hold(horizon)) & ~np.isnan(probability)
