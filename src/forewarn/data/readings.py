"""What a source file holds, once it has been read and before it goes on the grid."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from forewarn_edge.grid import Floats, Ints, Mask

LOG, MAINTENANCE = "", " maintenance"
"""The `column` of marks that come from an alarm log, and from a maintenance log. No header is spelled so."""
MAINTENANCE_KINDS = ("fault", "acted", "stop", "exclude", "real", "false")

LABEL_RECORDS = pa.schema({"time": pa.int64(), "column": pa.string(), "value": pa.string(), "end": pa.int64()})
"""Marks are the answers: alarm codes, classes and cycle numbers. Only those of a log have an `end`."""


@dataclass
class Series:
    """One sensor's readings. NaN is a reading that says "unavailable", or that was bad."""

    records: Ints
    """Where each reading is among the file's records."""
    values: Floats


@dataclass(frozen=True)
class DataIssue:
    """The bad readings of one kind in one column."""

    count: int
    out_of: int
    line: int
    """Of the first."""
    cause: str

    @classmethod
    def where(cls, bad: Mask, lines: Ints, cause: str, out_of: int | None = None) -> "DataIssue":
        return cls(int(bad.sum()), len(bad) if out_of is None else out_of, int(lines[bad.argmax()]), cause)

    @property
    def is_fatal(self) -> bool:
        """A few bad readings become missing values. More than that, and the file cannot be trusted."""
        return self.count > max(3, self.out_of / 10) or self.count == self.out_of

    def __str__(self) -> str:
        others = f" ({self.count:,} of {self.out_of:,} are as bad)" if self.count > 1 else ""
        return f"{self.cause}{others}{'' if self.cause[-1] in '.?' else '.'}"


@dataclass
class Readings:
    times: Ints
    """Of each record, in nanoseconds UTC and in order."""
    lines: Ints
    holds: bool = False
    """Whether a value stands until the next one."""
    is_partial: bool = False
    """Whether the machine's other columns are rightly in other files."""
    sensors: dict[str, Series] = field(default_factory=dict)
    label_records: pa.Table = field(default_factory=LABEL_RECORDS.empty_table)
    columns: list[str] = field(default_factory=list)
    errors: list[DataIssue] = field(default_factory=list)
    """Those that can cost the file."""
    warnings: list[DataIssue] = field(default_factory=list)
    """Those that are only counted."""

    @property
    def fatal_issue(self) -> DataIssue | None:
        """In change-only data, a sensor's only record of the day may be a bad one."""
        return next((issue for issue in self.errors if issue.is_fatal and (issue.count > 3 or not self.holds)), None)

    @property
    def size(self) -> int:
        return len(self.times) + sum(np.size(series.values) for series in self.sensors.values())


def verdicts_on(model: str) -> str:
    """The `column` of the maintenance entries that concern one model only."""
    return f"{MAINTENANCE} {model}"
