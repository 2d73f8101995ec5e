"""Sensors that have died or frozen."""

from collections.abc import Sequence

import numpy as np

from forewarn.clock import spell_duration
from forewarn.drift.days import Day
from forewarn.outcomes import Symptom
from forewarn_edge.grid import Flags

SHORTEST = 30
"""Rows. Anything briefer is a hiccup."""


def silent_or_frozen(sensor: str, today: Day, past: Sequence[Day]) -> tuple[Symptom, str] | None:
    """A run of missing or equal readings counts if it is three times the longest in the past."""
    readings, before = today.readings(sensor), [day.readings(sensor) for day in past]
    length, _ = _longest(np.isnan(readings))
    if length >= min(SHORTEST, len(readings)) and _beyond(length, len(readings), [np.isnan(day) for day in before]):
        return "dead", f"gave no reading for {spell_duration(length * today.rows.every)}"
    length, end = _longest(np.diff(readings) == 0)
    if length >= SHORTEST and _beyond(length, len(readings) - 1, [np.diff(day) == 0 for day in before]):
        rests_there = np.mean(np.concatenate(before) == readings[end]) > 0.2  # a closed valve is not stuck
        if not rests_there:
            return ("stuck", f"was stuck at {readings[end]:g} for {spell_duration((length + 1) * today.rows.every)}")
    return None


def _beyond(length: int, out_of: int, past: Sequence[Flags]) -> bool:
    """A whole day cannot be three times anything long, so it only has to be unlike every day before."""
    longest = [_longest(flags)[0] for flags in past]
    if length == out_of:
        return all(run < 0.6 * len(flags) for run, flags in zip(longest, past, strict=True))
    return length > max(3 * max(longest), out_of / 24)


def _longest(flags: Flags) -> tuple[int, int]:
    """The length of the longest run of flags, and a position within it."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    lengths = edges[1::2] - edges[::2]
    return (int(lengths.max()), int(edges[2 * lengths.argmax()])) if len(lengths) else (0, 0)
