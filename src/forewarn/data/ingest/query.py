"""A source's `query`: SQL over a file's raw cells, run by DuckDB with no access to files or the network."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forewarn.data import limits
from forewarn.data.ingest.raw_table import RawTable
from forewarn.errors import BadFile

_SETTINGS: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "memory_limit": "1GB",
    "temp_directory": "",
    "threads": 1,  # so that rows keep their order
}


def run_query(query: str, raw: RawTable, path: str) -> RawTable:
    """The query's result over the table `file`: the cells, null where empty, and the columns `path` and `line`."""
    import duckdb

    taken = {name.casefold() for name in raw.table.column_names}
    path_column, line_column = (f"_{name}" if name in taken else name for name in ("path", "line"))
    file = pa.table([_null_if_empty(column) for column in raw.table.columns], raw.table.column_names)
    file = file.append_column(path_column, pa.repeat(path, len(file))).append_column(line_column, [raw.lines])
    try:
        with duckdb.connect(config=_SETTINGS) as connection:
            if [statement.type for statement in connection.extract_statements(query)] != [duckdb.StatementType.SELECT]:
                raise BadFile("its `query` must be one SELECT statement.")
            connection.execute("SET TimeZone = 'UTC'; SET lock_configuration = true")
            connection.register("file", file)
            result = connection.sql(query)
            most_rows = 4 * limits.CELLS_AT_ONCE // len(result.columns)
            table = pa.table(result.limit(most_rows + 1))
    except duckdb.Error as error:
        raise BadFile(f"its `query` failed: {' '.join(str(error).partition('LINE')[0].split())}") from None
    if len(table) > most_rows:
        raise BadFile(
            f"its `query` gives over {most_rows:,} rows for one piece of the file. Is a join missing its condition?"
        )
    if len(set(table.column_names)) < table.num_columns or any(
        pa.types.is_nested(field.type) for field in table.schema
    ):
        raise BadFile("its `query` must give each column its own name, and no lists or structs.")
    has_lines = line_column in table.column_names and pa.types.is_integer(table[line_column].type)
    lines = table[line_column].fill_null(0).to_numpy() if has_lines else np.arange(1, len(table) + 1)
    kept = [name for name in table.column_names if name not in (path_column, line_column)]
    return RawTable(table.select(kept), lines, raw.errors)


def quoted(name: str) -> str:
    """A column's name, as SQL."""
    return '"{}"'.format(name.replace('"', '""'))


def _null_if_empty(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.equal(column, ""), None, column) if pa.types.is_string(column.type) else column
