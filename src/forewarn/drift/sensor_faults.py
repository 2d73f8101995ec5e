"""Sensors that have died or frozen."""

from collections.abc import Sequence

import numpy as np

from forewarn.drift.daily_windows import Day
from forewarn.drift.results import Symptom
from forewarn.times import format_duration
from forewarn_edge.grid import Mask

SHORTEST = 30
"""Rows. Anything briefer is a hiccup."""


def silent_or_frozen(sensor: str, today: Day, past: Sequence[Day]) -> tuple[Symptom, str] | None:
    """A run of missing or equal readings counts if it is three times the longest in the past."""
    readings, before = today.readings(sensor), [day.readings(sensor) for day in past]
    length, _ = _longest(np.isnan(readings))
    if length >= min(SHORTEST, len(readings)) and _beyond(length, len(readings), [np.isnan(day) for day in before]):
        return "dead", f"gave no reading for {format_duration(length * today.rows.every)}"
    length, end = _longest(np.diff(readings) == 0)
    repeats = [np.diff(day) == 0 for day in before]
    # A setting, or an axis at rest, can hold still for hours. Only a restless sensor is stuck after less than a day.
    restless = np.median([day.mean() for day in repeats]) < 0.8
    if length >= SHORTEST and (restless or length == len(readings) - 1) and _beyond(length, len(readings) - 1, repeats):
        rests_there = np.mean(np.concatenate(before) == readings[end]) > 0.2  # a closed valve is not stuck
        if not rests_there:
            return "stuck", f"was stuck at {readings[end]:g} for {format_duration((length + 1) * today.rows.every)}"
    return None


def _beyond(length: int, out_of: int, past: Sequence[Mask]) -> bool:
    """Three times the longest run before or, for a day that is shorter than most, three times the share."""
    longest = [(_longest(flags)[0], len(flags)) for flags in past]
    if length == out_of:
        return all(3 * run < rows for run, rows in longest)
    return length > max(3 * max(longest)[0], out_of / 12)


def _longest(flags: Mask) -> tuple[int, int]:
    """The length of the longest run of flags, and a position within it."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    lengths = edges[1::2] - edges[::2]
    return (int(lengths.max()), int(edges[2 * lengths.argmax()])) if len(lengths) else (0, 0)
