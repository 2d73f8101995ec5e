"""The rows that an anomaly model learns from. Their number is bounded, however long the history is."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from forewarn.times import DAY
from forewarn_edge.anomaly.windows import Spans, Windows, windows_of
from forewarn_edge.grid import Floats, Ints, Mask, SensorFrame

FOLDS = 5
MOST_ROWS, MOST_CELLS = 100_000, 3_000_000
_HOUR = DAY // 24
_FEWEST_SEGMENTS = 10


@dataclass(frozen=True)
class Sample:
    """Evenly spaced rows of normal running, in time order."""

    sensors: list[str]
    spans: Spans
    windows: Windows
    readings: Floats
    changes: Floats
    """Both are rows by sensors: each row's own readings, and their differences from the row before."""
    times: Ints
    """In nanoseconds since 1970."""
    every: int
    stride: int
    """The rows of the history that each one stands for."""

    @classmethod
    def of(cls, rows: SensorFrame, sensors: list[str], running: Mask, normal: Mask, slow: int | None = None) -> Self:
        """Sample the rows that are `normal`. `slow` fixes the steps in a slow block."""
        at = np.flatnonzero(normal)
        stride = 1 + len(at) // min(MOST_ROWS, MOST_CELLS // len(sensors))
        spans, at = _spans(rows, running, len(at), stride, slow), at[::stride]
        windows = Windows.joined(list(windows_of(rows, sensors, running, spans, at, hidden=~normal)))
        before = np.maximum(at - 1, 0)
        readings, earlier = np.stack([rows.held(name)[np.array([at, before])] for name in sensors], axis=-1)
        changes = np.where(((windows.age > 0) & normal[before] & (at > 0))[:, None], readings - earlier, np.nan)
        return cls(sensors, spans, windows, readings, changes, rows.steps[at] * rows.every, rows.every, stride)

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, part: Ints | Mask | slice) -> Self:
        by_row = {name: getattr(self, name)[part] for name in ("windows", "readings", "changes", "times")}
        return replace(self, **by_row)

    @property
    def days(self) -> float:
        """The days of running that it stands for."""
        return len(self) * self.stride * self.every / DAY

    @cached_property
    def calendar_days(self) -> int:
        """The days on which the machine ran at all."""
        return len(np.unique(self.times // DAY))

    @cached_property
    def folds(self) -> list[slice]:
        """Equal parts, one after the other."""
        return [slice(len(self) * fold // FOLDS, len(self) * (fold + 1) // FOLDS) for fold in range(FOLDS)]

    @cached_property
    def segments(self) -> Ints:
        """For each row, the number of its day or, in a short history, of its tenth."""
        days = np.unique(self.times // DAY, return_inverse=True)[1]
        return days if days[-1] >= _FEWEST_SEGMENTS else np.arange(len(self)) * _FEWEST_SEGMENTS // len(self)

    @cached_property
    def is_starting(self) -> Mask:
        """For each row, whether the machine had just started."""
        return self.windows.age < self.spans.start_up

    def away_from(self, fold: slice) -> Mask:
        """The rows whose windows share nothing with those of a fold. A short history gives up half a fold at most."""
        gap, place = min(-(-self.spans.context // self.stride), len(self) // (4 * FOLDS)), np.arange(len(self))
        return (place < fold.start - gap) | (place >= fold.stop + gap)


def _spans(rows: SensorFrame, running: Mask, count: int, stride: int, slow: int | None) -> Spans:
    """Slow blocks last an hour and start-ups two, unless the history or the machine's runs are too short for that."""
    begins = running & ((rows.stretch_start == np.arange(len(rows))) | ~np.roll(running, 1))
    lengths = np.sort(np.bincount(begins.cumsum()[running]))
    usual_run = int(lengths[np.searchsorted(lengths.cumsum(), lengths.sum() / 2)])  # of the usual row
    hour = int(np.clip(_HOUR // rows.every, 8, 512))
    return Spans(
        short=int(np.clip(stride, 5, max(5, hour // 8))),
        slow=slow or max(2, min(hour, count // 100, usual_run // 20)),
        start_up=min(max(2 * hour, min(2 * _HOUR // rows.every, 4096)), count // 10, usual_run // 4),
    )
