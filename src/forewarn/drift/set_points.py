"""Telling measurements from identifiers and set points, such as a program number or a feed override.

A person or a program sets those, so a new value is a new job and not drift.
"""

import numpy as np

from forewarn_edge.grid import Floats

MIN_HOLD = 5
"""Rows. A value that was set stays for at least so long, while a measurement that moves keeps moving."""
MAX_LEVELS = 50


def is_set_point(values: Floats) -> bool:
    """Whether readings jump among a few or whole-numbered values, and hold them for irregular times.

    A coarse sensor also holds its value, but walks up and down level by level. A sensor that is polled more slowly
    than the grid also holds its value, but for regular times.
    """
    known = values[~np.isnan(values)]
    steps = np.diff(known)
    changes = np.flatnonzero(steps)
    if len(changes) == 0 or len(changes) > len(known) / 20:
        return False
    levels, holds = np.unique(known), np.diff(changes, prepend=-1, append=len(known) - 1)
    is_discrete = len(levels) <= MAX_LEVELS or np.array_equal(levels, levels.round())
    is_held = np.mean(holds >= MIN_HOLD) > 0.5
    takes_least_steps = np.mean(np.abs(steps[changes]) < 1.5 * np.diff(levels).min()) > 0.85
    walks = len(levels) >= 5 and takes_least_steps and 0.25 < np.mean(steps[changes] > 0) < 0.75
    is_polled = len(levels) > MAX_LEVELS and np.quantile(holds, 0.9) <= 2 * np.median(holds)
    return bool(is_discrete and is_held and not walks and not is_polled)


def mostly_rests(values: Floats) -> bool:
    """Whether a sensor seldom changes from one row to the next, as an axis or a valve does between its moves."""
    known = values[~np.isnan(values)]
    return len(known) < 2 or bool(np.mean(np.diff(known) == 0) >= 0.8)
