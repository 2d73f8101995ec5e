"""Parquet files that are written, and read back, a row group at a time."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from forewarn.data.store.resampling import is_held
from forewarn.data.store.spans import TimeSpan
from forewarn.errors import ForewarnError


class DamagedFile(ForewarnError):
    """A file that Forewarn wrote cannot be read."""


def write_row_groups(file: IO[bytes], schema: pa.Schema, tables: Iterable[pa.Table], rows: int | None = None) -> None:
    """Write tables whose first column is the time, in row groups of at most `rows` rows."""
    time, *others = schema.names
    with pq.ParquetWriter(
        file,
        schema,
        compression="zstd",
        use_dictionary=others,
        column_encoding={time: "DELTA_BINARY_PACKED"},
        write_statistics=[time, *(field.name for field in schema if is_held(field))],
    ) as writer:
        for table in tables:
            if len(table):
                writer.write_table(table.combine_chunks(), rows)


@dataclass(frozen=True)
class RowGroup:
    """One row group of a file, in time order."""

    path: Path
    metadata: pq.FileMetaData
    number: int
    first: int
    last: int
    rows: int

    def read(self, spans: list[TimeSpan]) -> list[pa.Table]:
        """Its rows within each span."""
        try:
            table = pq.ParquetFile(self.path, metadata=self.metadata).read_row_group(self.number)
        except (OSError, pa.ArrowInvalid) as error:
            raise DamagedFile(f"{self.path} cannot be read: {error}") from error
        times = table[0].cast(pa.int64()).to_numpy()
        return [table[times.searchsorted(first) : times.searchsorted(last, "right")] for first, last in spans]


def empty_columns(metadata: pq.FileMetaData) -> set[str]:
    """The columns that a file's footer shows to have no record. Only those of held sensors can show it."""
    empty = set(metadata.schema.names)
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        for place, name in enumerate(metadata.schema.names):
            if not ((found := group.column(place).statistics) and found.null_count == group.num_rows):
                empty.discard(name)
    return empty


def row_groups(path: Path) -> tuple[pa.Schema, list[RowGroup]]:
    """The schema and the row groups of a file. Only its footer is read. Raises DamagedFile."""
    try:
        file = pq.ParquetFile(path)
    except (pa.ArrowInvalid, FileNotFoundError) as error:
        raise DamagedFile(f"{path} is damaged or missing.") from error
    groups = []
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        times = group.column(0).statistics
        groups.append(RowGroup(path, file.metadata, number, times.min_raw, times.max_raw, group.num_rows))
    return file.schema_arrow, groups
