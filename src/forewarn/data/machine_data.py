"""A model's rows and labels, from a snapshot."""

import math
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forewarn.config import Detector, Machine, ModelSpec
from forewarn.data import limits
from forewarn.data.readings import LOG, MAINTENANCE
from forewarn.data.store.bounded_reads import rows_within, thinned_rows
from forewarn.data.store.history_sample import HistorySample, RowCounts, StepSpan, choose_sample
from forewarn.data.store.snapshot import Snapshot
from forewarn.data.store.spans import TimeSpan, clip, union
from forewarn.errors import ForewarnError, suggest
from forewarn.gc_tuning import release_freed_memory
from forewarn.labels import Intervals
from forewarn.labels.maintenance import OUT_OF_SERVICE, within
from forewarn.times import nanoseconds, to_timestamp_ns
from forewarn_edge.grid import FAR_FUTURE, Floats, Ints, Mask, SensorFrame, step_of
from forewarn_edge.running import RunningRule, running

EventFinder = Callable[["MachineData"], Ints]
"""Gives the step of each event. It is shown the label records, and only the readings of the detector's `sensors`."""
_LEAST_MARGIN = 1000
_last_read: dict[Hashable, tuple[SensorFrame, pa.Table]] = {}


@dataclass(frozen=True)
class MachineData:
    """What a snapshot holds of one machine, under the config's names."""

    name: str
    machine: Machine
    rows: SensorFrame
    label_records: pa.Table
    sample: HistorySample | None = None
    """Which rows these are, if the history was too long to read whole. The label records are always whole."""

    def weights(self, steps: Ints) -> Floats:
        """How many rows of the history each of some rows stands for."""
        return self.sample.weights(steps) if self.sample else np.ones(len(steps))

    def sensor(self, name: str) -> Floats:
        """A sensor's readings, by any spelling of its name."""
        spelled = self.machine.spelled(name)
        if spelled not in self.rows.sensors:
            raise ForewarnError(f"{self.name} has no readings of `{name}`. {suggest(name, self.rows.sensors)}")
        return self.rows.sensors[spelled]

    @property
    def running_when(self) -> RunningRule | None:
        """The rule that says when the machine runs, if it has one."""
        if rule := running_rule(self.machine):
            self.sensor(rule.sensor)  # says so if there is none
        return rule

    @cached_property
    def running(self) -> Mask:
        """For each row, whether the machine runs and is not logged as out of service."""
        return running(self.rows, self.running_when) & ~within(self.rows, self.logged(OUT_OF_SERVICE))

    def logged(self, values: Collection[str], *logs: str) -> Intervals:
        """The entries of some kinds or codes in the maintenance log, and in any other logs named."""
        chosen = pc.field("column").isin([MAINTENANCE, *logs]) & pc.field("value").isin(list(values))
        entries = self.label_records.filter(chosen).sort_by("time")
        return Intervals(entries["time"].to_numpy(), pc.coalesce(entries["end"], entries["time"]).to_numpy())

    def label_records_in(self, column: str | None) -> pa.Table:
        """The label records of a column or, for None, of the alarm log."""
        return label_records_in(self.label_records, self.machine, column)


def running_rule(machine: Machine) -> RunningRule | None:
    """A machine's `running_when`, with the sensor under its name in the clean table."""
    rule = machine.running_when
    return RunningRule(sensor=machine.spelled(rule.sensor), above=rule.above, below=rule.below) if rule else None


def label_records_in(label_records: pa.Table, machine: Machine, column: str | None) -> pa.Table:
    """The label records of a column or, for None, of the alarm log."""
    return label_records.filter(pc.equal(label_records["column"], machine.spelled(column) if column else LOG))


def load_machine_data(snapshot: Snapshot, name: str, machine: Machine, since: int = -FAR_FUTURE) -> MachineData:
    """A machine's rows from the time `since`, with its label records."""
    return as_configured(name, machine, *_read(Snapshot.rows, snapshot, name, since))


def load_thinned(snapshot: Snapshot, name: str, machine: Machine, since: int = -FAR_FUTURE) -> MachineData:
    """A machine's rows from the time `since` or, if they are too many, every second or third and so on."""
    counts, period = _period(snapshot, name, since)
    stride = math.ceil(counts.within([period]) / _room(snapshot, name, limits.THINNED_CELLS))
    if stride <= 1:
        return load_machine_data(snapshot, name, machine, since)
    return as_configured(name, machine, *_read(thinned_rows, snapshot, name, period, stride))


def load_training_period(
    snapshot: Snapshot,
    model: ModelSpec[Detector],
    find_events: EventFinder | None = None,
    margin: int = 0,
    periods: Iterable[TimeSpan] = (),
) -> MachineData:
    """The part of a machine's history that a model may learn from.

    If that is too long, it is a sample with gaps: the newest rows, those around older events, and blocks from all
    over the rest. By default the events are the faults in the maintenance log. `margin` is how many steps on each
    side of an event a model needs, if that is over a thousand. A model that learns only from some `periods`, in
    nanoseconds, gets its blocks from those.
    """
    name, machine, since = model.machine_name, model.machine, -FAR_FUTURE
    if machine.history:
        since = snapshot.newest(name) - nanoseconds(machine.history)
    if machine.learn_since:
        since = max(since, to_timestamp_ns(machine.learn_since, model.zone))
    (counts, period), room = _period(snapshot, name, since), _room(snapshot, name, limits.TRAINING_CELLS)
    if counts.within([period]) <= room:
        return load_machine_data(snapshot, name, machine, since)

    def old_events(span: StepSpan) -> Iterable[Ints]:
        if find_events is None:
            return map(_logged_faults, _pieces(snapshot, model, counts, span, []))
        return map(find_events, _pieces(snapshot, model, counts, span, model.detector.sensors))

    drawn_from = [(step_of(first, counts.index.every), last // counts.index.every) for first, last in periods]
    sample = choose_sample(counts, period, room, old_events, max(margin, _LEAST_MARGIN), drawn_from)
    spans = tuple(union([*sample.whole, *sample.sampled]))
    data = as_configured(name, machine, *_read(rows_within, snapshot, name, spans, sample.recent_from))
    return replace(data, sample=sample)


def _logged_faults(data: MachineData) -> Ints:
    return step_of(data.logged(["fault"]).starts, data.rows.every)


def _pieces(
    snapshot: Snapshot, model: ModelSpec[Detector], counts: RowCounts, span: StepSpan, sensors: list[str]
) -> Iterator[MachineData]:
    """What it takes to find the events in a span, newest first. If that is no sensor, it is one piece without rows."""
    name, machine, every = model.machine_name, model.machine, counts.index.every
    label_records = snapshot.label_records(name)
    if not sensors:
        no_rows = SensorFrame(np.empty(0, np.int64), {}, every, counts.index.stale_after)
        yield MachineData(name, machine, no_rows, label_records)
        return
    needed = {*map(machine.spelled, sensors), *([rule.sensor] if (rule := running_rule(machine)) else [])}
    for first, last in reversed(clip(counts.filled, span)):
        rows = snapshot.rows(
            name, first * every, until=last * every + 1, only=lambda each: machine.spelled(each) in needed
        )
        if len(rows.sensors) >= len(needed):
            yield as_configured(name, machine, rows, label_records)


def _period(snapshot: Snapshot, name: str, since: int) -> tuple[RowCounts, StepSpan]:
    index = snapshot.contents(name)
    every = index.every or 1
    return RowCounts(index), (step_of(max(since, snapshot.oldest(name)), every), snapshot.newest(name) // every)


def _room(snapshot: Snapshot, name: str, cells: int) -> int:
    """How many of a machine's rows take as much memory as so many values."""
    return cells // (len(snapshot.columns(name)) + limits.ROW_CELLS)


def as_configured(name: str, machine: Machine, rows: SensorFrame, label_records: pa.Table) -> MachineData:
    """Stored rows, with each sensor under its name in the config."""
    sensors = {machine.spelled(sensor): values for sensor, values in rows.sensors.items()}
    return MachineData(name, machine, replace(rows, sensors=sensors), label_records)


def _read(
    read_rows: Callable[..., SensorFrame], snapshot: Snapshot, name: str, *arguments: Hashable
) -> tuple[SensorFrame, pa.Table]:
    """The last result is kept, since a snapshot never changes and one machine's models follow each other."""
    key = read_rows, snapshot, name, arguments
    if (found := _last_read.get(key)) is None:
        _last_read.clear()  # first, so that two machines are never in memory together
        found = _last_read[key] = read_rows(snapshot, name, *arguments), snapshot.label_records(name)
        pa.default_memory_pool().release_unused()
        release_freed_memory()
    return found
