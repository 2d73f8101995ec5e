"""Telling a gap from the usual time between a machine's readings."""

from collections import deque
from statistics import median_low
from typing import NamedTuple

_FEWEST = 3
"""The intervals that it takes to know what is usual."""


class Gap(NamedTuple):
    """Rows that never came, between two steps that did."""

    before: int
    after: int
    rows: int


class GapFinder:
    """Learns the usual interval, which may be longer than a step. Times are in nanoseconds."""

    def __init__(self, every: int) -> None:
        self._every = every
        self._intervals: deque[int] = deque(maxlen=15)

    def rows_missing(self, interval: int, longest: int) -> int:
        """The rows that should have come in an interval between readings. One beyond `longest` is always a gap."""
        missing = 0
        if 2 * interval > 3 * self._every and (len(self._intervals) >= _FEWEST or interval > longest):
            usual = min(median_low(self._intervals or [0]), longest)
            missing = max(0, round(interval / max(usual, self._every)) - 1)
        self._intervals.append(interval)
        return missing
