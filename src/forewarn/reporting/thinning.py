"""Cutting a series down to what a chart can show, without hiding a spike or drawing across a gap."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from forewarn_edge.grid import FAR_FUTURE, Floats, Ints

SLICES = 500
"""A chart is cut into so many equal slices of time. Each keeps its first, last, lowest and highest reading."""
_GAP = 3
"""A silence is a gap once it is this many times the usual time between readings."""


@dataclass
class ThinnedLine:
    """A series between two times, in nanoseconds, collected part by part. A NaN among its `values` breaks the line.

    Readings more than `longest_silence` apart are never joined.
    """

    start: int
    end: int
    longest_silence: int
    times: list[int] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    readings: int = 0

    @property
    def is_thinned(self) -> bool:
        """Whether any reading was left out."""
        return self.readings > int(np.count_nonzero(~np.isnan(self.values)))

    def add(self, times: Ints, values: Floats) -> "ThinnedLine":
        """Add readings that are later than all before them."""
        shown = np.isfinite(values) & (times >= self.start) & (times <= self.end)
        times, values = times[shown], values[shown]
        if len(times) == 0:
            return self
        silences = np.diff(times, prepend=self.times[-1] if self.times else times[0] - FAR_FUTURE)
        usual = np.median(silences[:: 1 + len(times) // 10_000])
        stretches = np.cumsum(silences > min(self.longest_silence, _GAP * usual))
        kept = self._kept(times, values)
        is_after_gap = np.diff(stretches[kept], prepend=0) > 0
        is_after_gap[0] &= bool(self.times)
        breaks = np.flatnonzero(is_after_gap)
        self.times += np.insert(times[kept], breaks, times[kept][breaks]).tolist()
        self.values += np.insert(values[kept].astype(float), breaks, np.nan).tolist()
        self.readings += len(times)
        return self

    def _kept(self, times: Ints, values: Floats) -> Ints:
        width = -(-(self.end - self.start + 1) // SLICES)
        borders = np.unique(times.searchsorted(self.start + width * np.arange(SLICES + 1))).tolist()
        kept = set()
        for first, after in pairwise(borders):
            part = values[first:after]
            kept |= {first, after - 1, first + int(part.argmin()), first + int(part.argmax())}
        return np.array(sorted(kept))


def merged_spans(spans: list[tuple[int, int]], start: int, end: int) -> list[tuple[int, int]]:
    """The spans, which are in order, cut to a period. Those too close to be told apart in a chart become one."""
    merged: list[tuple[int, int]] = []
    for first, last in spans:
        if last >= start and first <= end:
            first, last = max(first, start), min(last, end)
            if merged and first - merged[-1][1] < (end - start) / (2 * SLICES):
                first, last = merged[-1][0], max(last, merged.pop()[1])
            merged.append((first, last))
    return merged
