"""Tracing a machine's present fault back to its first cycle. Times are in nanoseconds since 1970."""

from collections import Counter
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from forewarn.config import ModelSpec, code_key
from forewarn.data.machine_data import load_machine_data
from forewarn.data.store.snapshot import Snapshot
from forewarn.detectors.cycles.config import CycleLeak
from forewarn.detectors.cycles.dataset import cycle_rows
from forewarn.labels.cycle_classes import UNLABELLED, ClassNames, ClassTimeline
from forewarn.times import DAY, SECOND
from forewarn_edge.cycles.bundle import UNKNOWN, CycleBundle
from forewarn_edge.cycles.segmentation import Cycles
from forewarn_edge.grid import Floats, Ints, Mask

RECENT_CYCLES = 20
"""The state of the machine is what most of its last cycles say. So many that disagree show where a fault began."""
ROWS_PER_STRIDE = 8_000_000
"""Each time that so many rows have been read, the stride from one day to the next doubles."""
_SIZED = "leak in "


@dataclass(frozen=True)
class JudgedCycles:
    """What a champion makes of some cycles, in time order."""

    times: Ints
    minutes: Floats
    """The time that each stands for: its own length, and its share of any days that were skipped."""
    is_labelled: Mask
    classes: ClassNames
    states: ClassNames
    """The class, except that all sizes of leak in one cylinder are one state."""
    rate: Floats
    low: Floats
    high: Floats
    """In L/min, or NaN."""

    @classmethod
    def of(cls, cycles: Cycles, champion: CycleBundle, model: ModelSpec[CycleLeak], labels: ClassTimeline) -> Self:
        every, predictions = model.machine.step, champion.classify(cycles)
        classes, listed = predictions.classes, {code_key(name): leak for name, leak in model.detector.classes.items()}
        names, which = np.unique(classes, return_inverse=True)
        sizes = {name: leak for name, leak in (champion.metadata.leaks or listed).items() if leak.leak}
        states = np.array([f"{_SIZED}{sizes[name].cylinder or ''}" if name in sizes else name for name in names], str)
        if leaks := predictions.leaks:
            rates = leaks.rate, leaks.low, leaks.high
        else:  # it can only name a class, so the class's own rate is taken
            rates = (np.array([sizes[name].leak if name in sizes else np.nan for name in names])[which],) * 3
        minutes = (cycles.last - cycles.first + 1) * (every / (60 * SECOND))
        is_labelled = labels.of_cycles(cycles.first, cycles.last) != UNLABELLED
        return cls(cycles.first * every, minutes, is_labelled, classes, states[which], *rates)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)))

    def __getitem__(self, some: slice | Mask) -> Self:
        return replace(self, **{name: values[some] for name, values in vars(self).items()})

    def __len__(self) -> int:
        return len(self.times)

    @property
    def present_state(self) -> str:
        """What most of the last cycles say."""
        return Counter(self.states[-RECENT_CYCLES:].tolist()).most_common(1)[0][0]


@dataclass(frozen=True)
class FaultHistory:
    """The cycles that showed a fault, from its first."""

    cycles: JudgedCycles
    before: JudgedCycles
    """Those that were read from before it. If there are none, it may be older than it seems."""
    has_skipped_days: bool

    @property
    def cylinder(self) -> str | None:
        """Of a leak with a size."""
        return str(self.cycles.states[-1]).removeprefix(_SIZED) or None


class FaultTracer:
    """Reads a machine's days from the newest, until its present fault is not there.

    The days of a long fault on a fast machine are sampled, so the cost grows with the logarithm of its age.
    """

    def __init__(
        self, champion: CycleBundle, model: ModelSpec[CycleLeak], snapshot: Snapshot, labels: ClassTimeline
    ) -> None:
        self._champion, self._model, self._snapshot, self._labels = champion, model, snapshot, labels
        self._newest = snapshot.newest(model.machine_name)
        self._days: dict[int, JudgedCycles] = {}
        """By how many days before the newest row each ends."""
        self._rows_read = 0

    def trace(self, last_day: JudgedCycles, rows: int, state: str) -> FaultHistory:
        """The history of a state, given the last day's cycles and its number of rows."""
        self._days, self._rows_read = {0: last_day}, rows
        while (age := self._next_day(state)) is not None:
            self._days[age] = self._read(age)
        cycles = self._cycles()
        first, _ = _onset(cycles, state)
        during = cycles[first:]
        oldest = self._age(during.times[0])
        during = self._with_skipped_days(during[during.states == state], oldest)
        before = cycles[:first]
        return FaultHistory(during, before[~before.is_labelled], not set(range(oldest)) <= set(self._days))

    def _next_day(self, state: str) -> int | None:
        """Go back until the fault's start is passed, and then halve the days that are unread just before it."""
        cycles, furthest = self._cycles(), max(self._days)
        first, limit = _onset(cycles, state)
        last = self._age(self._snapshot.oldest(self._model.machine_name))
        if limit is None and furthest < last:
            return min(furthest + 2 ** (self._rows_read // ROWS_PER_STRIDE), last)
        older = furthest if limit is None else self._age(cycles.times[limit])
        unread = [age for age in range(self._age(cycles.times[first]), older) if age not in self._days]
        return unread[len(unread) // 2] if unread else None

    def _read(self, age: int) -> JudgedCycles:
        model, end = self._model, self._newest + 1 - age * DAY
        snapshot, nothing = replace(self._snapshot, until=end), self._days[0][:0]
        if snapshot.newest(model.machine_name) < end - DAY:
            return nothing
        data = load_machine_data(snapshot, model.machine_name, model.machine, end - DAY)
        self._rows_read += len(data.rows)
        if not {*self._champion.sensors} <= data.rows.sensors.keys():
            return nothing
        cycles = self._champion.metadata.segmenter.cut(cycle_rows(model, data))
        return JudgedCycles.of(cycles, self._champion, model, self._labels)

    def _cycles(self) -> JudgedCycles:
        return JudgedCycles.joined([self._days[age] for age in sorted(self._days, reverse=True)])

    def _with_skipped_days(self, cycles: JudgedCycles, oldest: int) -> JudgedCycles:
        """A day that was skipped counts as half of each of the two read ones around it."""
        read = np.array(sorted(age for age in self._days if age <= oldest))
        gaps = np.diff(read) - 1
        days = 1 + (np.append(gaps, 0) + np.append(0, gaps)) / 2
        ages = np.maximum((self._newest - cycles.times) // DAY, 0)
        return replace(cycles, minutes=cycles.minutes * np.interp(ages, read, days))

    def _age(self, time: int) -> int:
        return int(self._newest - time) // DAY


def _onset(cycles: JudgedCycles, state: str) -> tuple[int, int | None]:
    """The place of a state's first cycle, and of the cycle, if any, by which an earlier start is ruled out.

    Going back, cycles in the state count for it and others against. An `unknown` one may hide it, and does not count.
    Labelled cycles were recorded for training, so it never reaches into them.
    """
    newest = int(np.flatnonzero((cycles.states == state) & ~cycles.is_labelled)[-1])
    past = cycles[: newest + 1]
    votes = np.select([past.is_labelled, past.states == state, past.states != UNKNOWN], [-RECENT_CYCLES, 1, -1], 0)
    support = np.cumsum(votes[::-1])
    ruled_out = np.flatnonzero(np.maximum.accumulate(support) - support >= RECENT_CYCLES)
    reach = int(ruled_out[0]) if len(ruled_out) else len(support)
    return newest - int(support[:reach].argmax()), newest - reach if len(ruled_out) else None
