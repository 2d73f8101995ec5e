"""What a source file holds, once it has been read and before it goes on the grid."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa

from forewarn_edge.grid import Floats, Ints, Mask

LABEL_RECORDS = pa.schema({"time": pa.int64(), "column": pa.string(), "value": pa.string(), "end": pa.int64()})
"""The records that labels are made from: alarm codes, classes and cycle numbers. Only a log's have an `end`."""
LOG, MAINTENANCE = "", " maintenance"
"""The `column` of records from an alarm log, and from a maintenance log. No header can be spelled like these."""
VERDICTS = ("acted", "real", "false")
MAINTENANCE_KINDS = ("fault", "stop", "exclude", *VERDICTS)


def verdict_column(model: str) -> str:
    """The `column` of the maintenance entries that concern one model only."""
    return f"{MAINTENANCE} {model}"


def is_log(column: str) -> bool:
    """Whether the label records of a `column` come from a log, and not from a column of the machine's files."""
    return column == LOG or column.startswith(MAINTENANCE)


@dataclass
class Series:
    """One sensor's readings. NaN is a reading that says "unavailable", or that was bad."""

    records: Ints
    """The position of each reading among the records, in ascending order."""
    values: Floats


@dataclass(frozen=True)
class DataIssue:
    """The bad readings of one kind, in one column or in whole rows."""

    kind: str
    count: int
    out_of: int
    line: int
    """The line of the first."""
    cause: str
    column: str | None = None

    @classmethod
    def where(
        cls, kind: str, bad: Mask, lines: Ints, cause: str, column: str | None = None, out_of: int | None = None
    ) -> Self:
        """The issue of the readings that are marked as `bad`."""
        return cls(kind, int(bad.sum()), out_of or len(bad), int(lines[bad.argmax()]), cause, column)

    def __str__(self) -> str:
        others = f" ({self.count:,} of {self.out_of:,} are as bad)" if self.count > 1 else ""
        return f"{self.cause}{others}{'' if self.cause[-1] in '.?' else '.'}"


@dataclass
class Readings:
    """The records of a file, or of one piece of a large file."""

    times: Ints
    """The time of each record, in nanoseconds since 1970, in ascending order."""
    lines: Ints
    holds: bool = False
    """Whether a value stands until the next one."""
    is_partial: bool = False
    """Whether the machine's other columns are rightly in other files."""
    is_last: bool = True
    """Whether this is the file's last piece."""
    cut_off_at: int | None = None
    """The time of the file's last record, if its line has no end. That record may be incomplete."""
    sensors: dict[str, Series] = field(default_factory=dict)
    label_records: pa.Table = field(default_factory=LABEL_RECORDS.empty_table)
    columns: list[str] = field(default_factory=list)
    """The file's columns, in this piece or an earlier one."""
    text_columns: list[str] = field(default_factory=list)
    """The columns that hold mostly text, and so are no sensors."""
    units: dict[str, str] = field(default_factory=dict)
    """The unit that was written after a sensor's values, if any."""
    errors: list[DataIssue] = field(default_factory=list)
    """Issues for which the file is set aside, if there are many."""
    warnings: list[DataIssue] = field(default_factory=list)
    """Issues that are only counted."""
    reports: dict[str, str] = field(default_factory=dict)
    """A sentence on each of the user's expectations that failed, by the expectation."""

    @property
    def size(self) -> int:
        """The number of values in memory."""
        return len(self.times) + sum(np.size(series.values) for series in self.sensors.values())
