"""A file's rows as this machine's records, in time order."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import tzinfo
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forewarn.config import Source, code_key, name_key
from forewarn.config.machines import FileSource
from forewarn.data.ingest.file_context import FileContext
from forewarn.data.ingest.raw_table import RawTable
from forewarn.data.ingest.timestamps import UNKNOWN, outlier_times, read_times
from forewarn.data.readings import DataIssue
from forewarn.errors import BadFile
from forewarn_edge.grid import Ints

_MACHINE_COLUMNS = ("machine", "machineid", "machinename", "asset", "assetid", "device", "deviceid", "equipment")


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column as text, with an empty string for null."""
    return column.cast(pa.string()).fill_null("")


def recoded(column: pa.ChunkedArray, recode: Callable[[str], str]) -> pa.Array:
    """Apply a function to each distinct text of a column."""
    encoded = as_text(column).combine_chunks().dictionary_encode()
    return pa.array(map(recode, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)


class Records(NamedTuple):
    """The rows that have a time, in time order, without the columns that gave it."""

    raw: RawTable
    times: Ints
    cut_off_at: int | None
    """The time of the file's last row, if its line has no end."""


def timed_records(
    raw: RawTable, source: FileSource, zone: tzinfo, context: FileContext, drop_outliers: bool
) -> Records:
    """The rows that `where` selects, with their times. With `drop_outliers`, a lone far-off time is a bad reading."""
    clock = [raw.find(name, "time") for name in source.time]
    selectors = {raw.find(name, "where"): value for name, value in source.where.items()}
    for name, value in selectors.items():
        raw = raw.take(pc.indices_nonzero(pc.equal(recoded(raw.table[name], code_key), code_key(value))))
    cells = raw.table[clock[0]]
    if len(clock) > 1:
        cells = pc.binary_join_element_wise(*(as_text(raw.table[name]) for name in clock), " ")
    raw = replace(raw, table=raw.table.drop_columns([*clock, *selectors]))
    _refuse_named_machines(raw, context)
    times = read_times(cells, raw.lines, zone, source.time_format, not isinstance(source, Source), context)
    rows, errors = _usable(raw, cells, times, drop_outliers)
    context.has_rows |= len(rows) > 0 or len(errors) > 0 or len(times) == 0
    cut_off_at = int(times[rows[-1]]) if raw.ends_mid_line and len(rows) else None
    if len(rows) > 1 and times[rows[0]] > times[rows[-1]] and np.mean(np.diff(times[rows]) <= 0) > 0.9:
        rows = rows[::-1]  # newest first, so rows that share a time are reversed too
    if (np.diff(times[rows]) < 0).any():
        rows = rows[np.argsort(times[rows], kind="stable")]
    if not np.array_equal(rows, np.arange(len(times))):
        raw, times = raw.take(rows), times[rows]
    if isinstance(source, Source) and source.layout == "wide":
        _refuse_interleaved_machines(raw, times, clock[0])
    return Records(replace(raw, errors=raw.errors + errors), times, cut_off_at)


def _usable(raw: RawTable, cells: pa.ChunkedArray, times: Ints, drop_outliers: bool) -> tuple[Ints, list[DataIssue]]:
    known = times != UNKNOWN
    errors = []
    if not known.all():
        # Empty rows, units under the header and a repeated header hold no numbers, so nothing is lost.
        bad = ~known
        bad[bad] = _has_number([as_text(column.filter(bad)) for column in [cells, *raw.table.columns]])
        if bad.any():
            cause = f"`{str(cells[bad.argmax()].as_py())[:40]}` is no time; `time_format` can say how to read it"
            errors.append(DataIssue.where("time", bad, raw.lines, cause, out_of=int((bad | known).sum())))
    rows = np.flatnonzero(known)
    if drop_outliers and (outliers := outlier_times(times[rows])).any():
        cause = f"`{cells[rows[outliers.argmax()]].as_py()}` is months away from the file's other times"
        errors.append(DataIssue.where("outlier", outliers, raw.lines[rows], cause))
        rows = rows[~outliers]
    return rows, errors


def _has_number(columns: list[pa.ChunkedArray]) -> Ints:
    return np.any([pc.match_substring_regex(column, r"^\s*-?\d").to_numpy() for column in columns], axis=0)


def _refuse_named_machines(raw: RawTable, context: FileContext) -> None:
    for name in raw.table.column_names:
        if name_key(name) in _MACHINE_COLUMNS:
            machines = context.machines.setdefault(name, [])
            found = pc.unique(recoded(raw.table[name], code_key)).to_pylist()
            machines += [text for text in found if text not in ("", code_key(name), *machines[:1])]
            if len(machines) > 1:
                raise _several_machines(name, machines)


def _refuse_interleaved_machines(raw: RawTable, times: Ints, clock: str) -> None:
    """Rows that keep sharing a time, and a column that tells them apart, are several machines."""
    moments = np.cumsum(np.diff(times, prepend=times[:1]) > 0)
    if len(times) < 4 or (sharing := len(times) / (moments[-1] + 1)) < 1.5:
        return
    for name in raw.table.column_names:
        encoded = as_text(raw.table[name]).combine_chunks().dictionary_encode()
        kinds = len(encoded.dictionary)
        if 1 < kinds <= 1.5 * sharing and len(np.unique(moments * kinds + encoded.indices)) > 0.99 * len(times):
            if re.match(r"\d\d?:\d\d", encoded.dictionary[0].as_py()):
                raise BadFile(f"its time of day is in `{name}`. Name both columns: `time: [{clock}, {name}]`.")
            raise _several_machines(name, encoded.dictionary.to_pylist())


def _several_machines(column: str, machines: list[str]) -> BadFile:
    return BadFile(
        f"`{column}` tells {len(machines)} machines apart. "
        f"Pick one with `where: {{{column}: {machines[0]}}}` on its source."
    )
