"""The time grid. A step is a whole number of `every` since 1970, so all parties agree on it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]
Time = TypeVar("Time", int, Ints)

FAR_FUTURE = 2**62  # more steps than any history holds


def step_of(time: Time, every: int) -> Time:
    """Round nanoseconds up to the grid, so that a row holds only what was known at its time."""
    return -(-time // every)


def rows_until_next(silence: Any, stale_after: int, holds: bool) -> Any:
    """The rows that a recorded step stands for, if the next record comes `silence` steps later.

    Where values hold, these are all steps up to that record, unless a gap comes first. It takes a number or an array.
    """
    return 1 + (silence - 1) * (holds & (silence <= stale_after))


def overwrites(values: Any, holds: bool) -> Any:
    """Whether a value takes the place of an earlier one in its step. A missing one does only where values hold.

    It takes a number or an array.
    """
    return holds or values == values


def latest(flags: Mask) -> Ints:
    """For each position, the last position up to it where the mask is true, or -1."""
    return np.maximum.accumulate(np.where(flags, np.arange(len(flags)), -1))


class SensorMatrix(Mapping[str, Floats]):
    """Sensors as the lines of one array, so that slicing rows costs the same for any number of sensors."""

    def __init__(self, lines: Mapping[str, int], array: Floats) -> None:
        self.lines, self.array = lines, array

    def __getitem__(self, name: str) -> Floats:
        return self.array[self.lines[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self.lines)

    def __len__(self) -> int:
        return len(self.lines)


@dataclass(frozen=True)
class SensorFrame:
    """A machine's readings on the grid, in time order. A missing reading is NaN."""

    steps: Ints
    sensors: Mapping[str, Floats]
    every: int
    """Nanoseconds per step."""
    stale_after: int
    """Rows further apart than this many steps have a gap between them."""

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, part: slice) -> Self:
        if type(self.sensors) is SensorMatrix:
            sensors: Mapping[str, Floats] = SensorMatrix(self.sensors.lines, self.sensors.array[:, part])
        else:
            sensors = {name: values[part] for name, values in self.sensors.items()}
        return type(self)(self.steps[part], sensors, self.every, self.stale_after)

    @property
    def times(self) -> NDArray[np.datetime64]:
        """The time of each row."""
        return (self.steps * self.every).astype("datetime64[ns]")

    @cached_property
    def stretch_start(self) -> Ints:
        """For each row, the first row since the last gap."""
        begins = np.ones(len(self), bool)
        begins[1:] = self.steps[1:] - self.steps[:-1] > self.stale_after
        return latest(begins)

    def position(self, step: int) -> int:
        """The first row at or after a step."""
        return int(self.steps.searchsorted(step))

    def steps_since(self, flags: Mask) -> Ints:
        """For each row, the steps since the last flagged row; NEVER if none has come since the last gap."""
        last = latest(flags)
        return np.where(last >= self.stretch_start, self.steps - self.steps[last], FAR_FUTURE)

    def held(self, name: str) -> Floats:
        """A sensor as models see it: its last reading fills in for missing ones, until it is stale."""
        values = self.sensors[name]
        if not np.count_nonzero(missing := np.isnan(values)):
            return values
        # Only the start of each run of missing readings is filled, so a long outage costs next to nothing.
        starts, stops = np.flatnonzero(np.diff(missing, prepend=False, append=False)).reshape(-1, 2).T
        starts, stops = starts[starts > 0], stops[starts > 0]
        stale = self.steps.searchsorted(self.steps[starts - 1] + self.stale_after, "right")
        lengths, filled = np.minimum(stops, stale) - starts, values.copy()
        places = np.repeat(starts - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())
        filled[places] = np.repeat(values[starts - 1], lengths)
        return filled

    def matrix(self, names: Sequence[str]) -> Floats:
        """The `held` values of some sensors, as rows by sensors."""
        if type(self.sensors) is SensorMatrix:
            matrix = self.sensors.array.take([self.sensors.lines[name] for name in names], axis=0)
        else:
            matrix = np.array([self.sensors[name] for name in names], np.float32)
        if np.count_nonzero(missing := np.isnan(matrix)):
            for place in np.flatnonzero(missing.any(axis=1)).tolist():
                matrix[place] = self.held(names[place])
        return matrix.T
