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
    end: int
    at: Ints
    """The positions of its running rows."""
    rows: SensorFrame

    @cached_property
    def sample(self) -> Floats:
        """Rows by sensors."""
        at = self.at[:: -(-len(self.at) // SAMPLE)]
        return np.column_stack([values[at] for values in self.rows.sensors.values()]).astype(np.float64)

    @cached_property
    def median(self) -> Floats:
        return np.ma.median(np.ma.masked_invalid(self.sample), axis=0).filled(np.nan)

    def readings(self, sensor: str) -> Floats:
        return self.rows.sensors[sensor][self.at]

    @classmethod
    def all_of(cls, rows: SensorFrame, running: Mask) -> list[Self]:
        """Oldest first. A day with a fraction of the usual running says too little, and is left out."""
        if len(at := np.flatnonzero(running)) == 0:
            return []
        newest = int(rows.steps[-1]) * rows.every
        ages = (newest - rows.steps[at] * rows.every) // DAY
        groups = np.split(np.arange(len(at)), np.flatnonzero(np.diff(ages)) + 1)
        least = max(MIN_ROWS, np.median([len(group) for group in groups]) / 5)
        return [cls(newest - int(ages[group[0]]) * DAY, at[group], rows) for group in groups if len(group) >= least]
