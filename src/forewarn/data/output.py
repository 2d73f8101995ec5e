"""Writing tables for users, as CSV or Parquet."""

import re
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from forewarn.data.store.resampling import TIME, UTC_NS
from forewarn.errors import UsageError
from forewarn_edge.files import atomic_writer

_FORMULA = r"^([=+@\t\r-])"


def check_format(path: Path) -> None:
    """Raise UsageError unless the path ends in .csv or .parquet."""
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise UsageError(f"{path} must end in .csv or .parquet.")


def write(parts: Iterable[pa.Table], path: Path) -> int:
    """Write the parts of a table one after another, in the format that its path ends in. Returns the number of rows."""
    check_format(path)
    rows, writer = 0, None
    with atomic_writer(path) as file, ExitStack() as stack:
        for number, part in enumerate(parts):
            if path.suffix.lower() == ".csv":
                options = pyarrow.csv.WriteOptions(include_header=number == 0)
                pyarrow.csv.write_csv(_for_spreadsheets(part), file, options)
            else:
                writer = writer or stack.enter_context(pyarrow.parquet.ParquetWriter(file, part.schema))
                writer.write_table(part)
            rows += len(part)
    return rows


def timed_table(times: Any, columns: Mapping[str, Any]) -> pa.Table:
    """A table with `timestamp` in UTC, then the columns. NaN becomes null."""
    arrays = {
        name: pa.array(values, from_pandas=True) if isinstance(values, np.ndarray) else values
        for name, values in columns.items()
    }
    return pa.table({TIME: pa.array(times).cast(UTC_NS), **arrays})


def _for_spreadsheets(table: pa.Table) -> pa.Table:
    """Times to the second where that loses nothing, and no text that a spreadsheet would run as a formula."""
    times = table[TIME].cast(pa.int64()).to_numpy()
    unit = "s" if not (times % 10**9).any() else "ms" if not (times % 10**6).any() else "ns"
    columns = [table[TIME].cast(pa.timestamp(unit, "UTC"))] + [
        pc.replace_substring_regex(column, _FORMULA, r"'\1") if pa.types.is_string(column.type) else column
        for column in table.columns[1:]
    ]
    return pa.table(columns, names=[re.sub(_FORMULA, r"'\1", name) for name in table.column_names])
