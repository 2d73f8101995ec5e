"""A model's rows and labels, from a snapshot."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forewarn.config import Detector, Machine, ModelSpec
from forewarn.data.readings import LOG, MAINTENANCE
from forewarn.data.store.snapshot import Snapshot
from forewarn.errors import ForewarnError, suggest
from forewarn.labels import Intervals
from forewarn.labels.maintenance import OUT_OF_SERVICE, within
from forewarn.times import nanoseconds, to_timestamp_ns
from forewarn_edge.grid import FAR_FUTURE, Floats, Mask, SensorFrame
from forewarn_edge.running import RunningRule, running


@dataclass(frozen=True)
class MachineData:
    """What a snapshot holds of one machine, under the config's names."""

    name: str
    machine: Machine
    rows: SensorFrame
    label_records: pa.Table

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


def load_machine_data(
    snapshot: Snapshot, name: str, machine: Machine, since: int = -FAR_FUTURE, exact: bool = False
) -> MachineData:
    """A machine's rows from the time `since`, with its label records. `exact` keeps double precision."""
    rows, label_records = _read(snapshot, name, since, np.float64 if exact else np.float32)
    return MachineData(
        name, machine, replace(rows, sensors={machine.spelled(n): v for n, v in rows.sensors.items()}), label_records
    )


def load_training_period(snapshot: Snapshot, model: ModelSpec[Detector]) -> MachineData:
    """The part of a machine's history that its models may learn from."""
    machine, since = model.machine, -FAR_FUTURE
    if machine.history:
        since = snapshot.newest(model.machine_name) - nanoseconds(machine.history)
    if machine.learn_since:
        since = max(since, to_timestamp_ns(machine.learn_since, model.zone))
    return load_machine_data(snapshot, model.machine_name, machine, since)


@lru_cache(maxsize=1)  # a snapshot never changes, and one machine's models follow each other
def _read(snapshot: Snapshot, machine: str, since: int, dtype: type) -> tuple[SensorFrame, pa.Table]:
    return snapshot.rows(machine, since, dtype), snapshot.label_records(machine)
