"""A model's rows and labels, from a snapshot."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forewarn.clock import instant, nanoseconds
from forewarn.config import BlowOff, Detector, FaultCodes, Forecaster, Machine, ModelSpec, code_key
from forewarn.errors import ForewarnError, suggest
from forewarn.labels import Episodes, blow_off, episodes_of, fault_codes
from forewarn.labels.maintenance import EXCUSED, OUT_OF_SERVICE, amended, within
from forewarn.readings import LOG, MAINTENANCE
from forewarn.store.snapshot import Snapshot
from forewarn.store.tables import changes
from forewarn.truth import Truth
from forewarn_edge.grid import NEVER, Flags, Floats, Rows
from forewarn_edge.policy import Running, running


@dataclass(frozen=True)
class History:
    """What a snapshot holds of one machine, under the config's names."""

    name: str
    machine: Machine
    rows: Rows
    marks: pa.Table

    def sensor(self, name: str) -> Floats:
        spelled = self.machine.spelled(name)
        if spelled not in self.rows.sensors:
            raise ForewarnError(f"{self.name} has no readings of `{name}`. {suggest(name, self.rows.sensors)}")
        return self.rows.sensors[spelled]

    @property
    def running_when(self) -> Running | None:
        if rule := running_rule(self.machine):
            self.sensor(rule.sensor)  # says so if there is none
        return rule

    @cached_property
    def running(self) -> Flags:
        return running(self.rows, self.running_when) & ~within(self.rows, self.logged(OUT_OF_SERVICE))

    def logged(self, values: Collection[str], *logs: str) -> Episodes:
        """The entries of some kinds or codes in the maintenance log, and in any other logs named."""
        chosen = pc.field("column").isin([MAINTENANCE, *logs]) & pc.field("value").isin(list(values))
        entries = self.marks.filter(chosen).sort_by("time")
        return Episodes(entries["time"].to_numpy(), pc.coalesce(entries["end"], entries["time"]).to_numpy())

    def marks_in(self, column: str | None) -> pa.Table:
        return marks_in(self.marks, self.machine, column)


def running_rule(machine: Machine) -> Running | None:
    rule = machine.running_when
    return Running(sensor=machine.spelled(rule.sensor), above=rule.above, below=rule.below) if rule else None


def marks_in(marks: pa.Table, machine: Machine, column: str | None) -> pa.Table:
    """The marks of a column, or of the alarm log."""
    return marks.filter(pc.equal(marks["column"], machine.spelled(column) if column else LOG))


def load_history(snapshot: Snapshot, name: str, machine: Machine, since: int = -NEVER, exact: bool = False) -> History:
    rows, marks = _read(snapshot, name, since, np.float64 if exact else np.float32)
    return History(
        name, machine, replace(rows, sensors={machine.spelled(n): v for n, v in rows.sensors.items()}), marks
    )


def learning_history(snapshot: Snapshot, model: ModelSpec[Detector]) -> History:
    """The part of a machine's history that its models may learn from."""
    machine, since = model.machine, -NEVER
    if machine.history:
        since = snapshot.newest(model.machine_name) - nanoseconds(machine.history)
    if machine.learn_since:
        since = max(since, instant(machine.learn_since, model.zone))
    return load_history(snapshot, model.machine_name, machine, since)


def truth_of(model: ModelSpec[Forecaster], history: History) -> Truth:
    return amended(_by_rule(model, history), history.logged(OUT_OF_SERVICE), history.logged(EXCUSED))


def _by_rule(model: ModelSpec[Forecaster], history: History) -> Truth:
    detector = model.detector
    spans = {"horizon": model.horizon, "merge_within": model.merge_within, "min_lead": model.min_lead}
    if isinstance(detector, BlowOff):
        igv = history.sensor(detector.igv) if detector.rule == "paper" else None
        return blow_off(history.rows, history.sensor(detector.bov), igv, history.running, **spans)
    assert isinstance(detector, FaultCodes)
    codes, marks = set(map(code_key, model.codes)), history.marks_in(detector.column)
    if detector.column:
        episodes = episodes_of(marks["time"].to_numpy(), marks["value"].to_numpy().astype(str), codes)
    else:
        episodes = history.logged(codes, LOG) if "fault" in codes else replace(history, marks=marks).logged(codes, LOG)
    return fault_codes(history.rows, episodes, history.running, **spans)


def code_counts(model: ModelSpec[Detector], history: History) -> Counter[str]:
    """How often each code of the detector's column or log has started, listed or not."""
    if not isinstance(model.detector, FaultCodes):
        return Counter()
    marks = history.marks_in(model.detector.column)
    codes = (changes(marks) if model.detector.column else marks)["value"].to_pylist()
    return Counter(code for code in codes if code not in ("", "0"))


@lru_cache(maxsize=1)  # a snapshot never changes, and one machine's models follow each other
def _read(snapshot: Snapshot, machine: str, since: int, dtype: type) -> tuple[Rows, pa.Table]:
    return snapshot.rows(machine, since, dtype), snapshot.marks(machine)
