"""How scores become few, steady warnings."""

import numpy as np

from forewarn_edge.grid import Floats, Mask, SensorFrame


def hold_steps(horizon: int) -> int:
    """The steps for which a warning outlasts its score."""
    return horizon // 2


def warn(rows: SensorFrame, probability: Floats, threshold: float, horizon: int) -> Mask:
    """For each row, whether a warning is on.

    It is on from the threshold, and for half a horizon after it, so that a wavering score is one warning.
    Rows without a probability never warn.
    """
    if not np.count_nonzero(over := probability >= threshold):
        return over
    return (rows.steps_since(over) <= hold_steps(horizon)) & ~np.isnan(probability)
