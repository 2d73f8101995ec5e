"""A machine's running rows, cut into days that count back from its newest row."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from forewarn.times import DAY
from forewarn_edge.grid import Floats, Ints, Mask, SensorFrame

MIN_ROWS = 20
SAMPLE = 1500
"""Rows of each day that distributions are judged on."""


@dataclass(frozen=True)
class Day:
    """The running rows of the 24 hours up to `end`, in nanoseconds since 1970."""

    end: int
    at: Ints
    """The positions of its running rows in `rows`."""
    rows: SensorFrame

    @cached_property
    def sample(self) -> Floats:
        """Evenly spaced rows, by sensors."""
        return np.column_stack([values[self._sampled] for values in self.rows.sensors.values()]).astype(np.float64)

    @property
    def sample_times(self) -> Ints:
        """The times of the sampled rows."""
        return self.rows.steps[self._sampled] * self.rows.every

    @cached_property
    def median(self) -> Floats:
        """Each sensor's median, or NaN if it has no reading."""
        return np.ma.median(np.ma.masked_invalid(self.sample), axis=0).filled(np.nan)

    def readings(self, sensor: str) -> Floats:
        """All of a sensor's readings."""
        return self.rows.sensors[sensor][self.at]

    @property
    def _sampled(self) -> Ints:
        stride = -(-len(self.at) // SAMPLE)
        return self.at[::stride]

    @classmethod
    def all_of(cls, rows: SensorFrame, running: Mask, newest: int) -> list[Self]:
        """The days up to the time `newest`, oldest first. One with a fraction of the usual running is left out."""
        if len(at := np.flatnonzero(running)) == 0:
            return []
        ages = (newest - rows.steps[at] * rows.every) // DAY
        groups = np.split(np.arange(len(at)), np.flatnonzero(np.diff(ages)) + 1)
        fewest = max(MIN_ROWS, np.median([len(group) for group in groups]) / 5)
        return [cls(newest - int(ages[group[0]]) * DAY, at[group], rows) for group in groups if len(group) >= fewest]
