"""A file's rows as this machine's records, in time order."""

import re
from datetime import tzinfo
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forewarn.config import Machine, Source, code_key, name_key
from forewarn.config.machines import FileSource
from forewarn.data.ingest.file_context import FileContext
from forewarn.data.ingest.raw_table import RawTable, distinct, folder_values, map_texts, matches
from forewarn.data.ingest.shape_checks import (
    MACHINE_NAME,
    known_columns,
    refuse_named_machines,
    refuse_new_header,
    refuse_records,
    refuse_shared_times,
    refuse_taking_turns,
)
from forewarn.data.ingest.time_columns import take_times, with_one_time_column
from forewarn.data.ingest.timestamps import FAR_OFF, UNKNOWN, outlier_times
from forewarn.data.readings import DataIssue, Readings
from forewarn.errors import BadFile
from forewarn_edge.grid import Ints


def timed_records(
    raw: RawTable, path: str, source: FileSource, machine: Machine, zone: tzinfo, context: FileContext
) -> tuple[RawTable, Readings]:
    """The rows that `where` selects, without their time columns, and readings that so far have only their times."""
    clock = raw.find(source.time[0], "time")
    context.is_wide = is_wide = isinstance(source, Source) and source.layout == "wide"
    raw = _selected(raw, path, source)
    refuse_named_machines(raw, context)
    file_rows = len(raw.table)
    if is_wide and file_rows:
        raw = with_one_time_column(raw, clock)
    raw, cells, times = take_times(raw, path, source, zone, context)
    if isinstance(source, Source) and not is_wide:
        times = _with_starting_values(times, raw.table[raw.find(source.name, "name")])
    rows, errors = _usable(raw, cells, times, isinstance(source, Source) and machine.valid_times is None)
    context.has_rows |= len(rows) > 0 or len(errors) > 0 or len(times) == 0
    cut_off_at = int(times[rows[-1]]) if raw.ends_mid_line and len(rows) else None
    if len(rows) > 1 and times[rows[0]] > times[rows[-1]] and np.mean(np.diff(times[rows]) <= 0) > 0.9:
        rows = rows[::-1]  # newest first, so rows that share a time are reversed too
    if (np.diff(times[rows]) < 0).any():
        rows = rows[np.argsort(times[rows], kind="stable")]
    if not np.array_equal(rows, np.arange(len(times))):
        raw, times = raw.take(rows), times[rows]
    if is_wide and len(times):
        refuse_records(raw)
        own = np.flatnonzero(rows < file_rows)  # the rows of further time columns share times anyway
        refuse_shared_times(raw if len(own) == len(rows) else raw.take(own), times[own], clock)
        refuse_taking_turns(raw, known_columns(machine))
    elif not is_wide and isinstance(source, Source):
        columns = raw.find(source.name, "name"), raw.find(source.value, "value")
        refuse_shared_times(raw, times, clock, *columns)
        refuse_taking_turns(raw, known_columns(machine), *columns)
    return raw, Readings(times, raw.lines, cut_off_at=cut_off_at, errors=raw.errors + errors)


def _selected(raw: RawTable, path: str, source: FileSource) -> RawTable:
    """The rows that `where` selects, without its columns. A folder such as `machine=a` counts as a column."""
    where = {name_key(name): name for name in source.where}
    for name, value in folder_values(path).items():
        if key := where.pop(name_key(name), None):
            raw = raw if code_key(source.where[key]) == code_key(value) else raw.take(np.empty(0, np.int64))
        elif MACHINE_NAME.fullmatch(name_key(name)) and f"{name}={value}" not in unquote(source.url):
            raise BadFile("its folder names a machine. Pick one with `where`.", fix={"where": {name: value}})
    for key in where.values():
        column, wanted = raw.find(key, "where"), code_key(source.where[key])
        raw = raw.take(pc.indices_nonzero(pc.equal(map_texts(raw.table[column], code_key), wanted))).without(column)
    return raw


def _with_starting_values(times: Ints, names: pa.ChunkedArray) -> Ints:
    """A sensor's only record, if it is long before the others, counts from their start. A setpoint seldom changes."""
    known = times != UNKNOWN
    if not known.any() or np.ptp(times[known]) < FAR_OFF:
        return times
    _, sensors = distinct(names)
    is_only = np.bincount(sensors)[sensors] == 1
    if not len(others := times[known & ~is_only]):
        return times
    start = others[~outlier_times(others)].min()
    return np.where(known & is_only & (times < start - FAR_OFF), start, times)


def _usable(raw: RawTable, cells: pa.ChunkedArray, times: Ints, drop_outliers: bool) -> tuple[Ints, list[DataIssue]]:
    known = times != UNKNOWN
    errors = []
    if not known.all():
        # Empty rows, units under the header and a repeated header hold no numbers, so nothing is lost.
        bad = ~known
        bad[bad] = np.any([matches(each.filter(bad), r"(?s)\s*-?\d.*") for each in [cells, *raw.table.columns]], axis=0)
        refuse_new_header(raw, np.flatnonzero(~known & ~bad), int(known.argmax()))
        if bad.any():
            cell = str(cells[bad.argmax()].as_py())[:40]
            cause = f"`{cell}` is no time; `time_format` can say how to read it, or a `query` can convert it"
            if re.search(r"\d[ ./-]+[^\W\d]{2,}", cell):
                cause = f"`{cell}` has a word, such as a month, that is not English; a `query` can `replace` it"
            errors.append(DataIssue.where("time", bad, raw.lines, cause, out_of=int((bad | known).sum())))
    rows = np.flatnonzero(known)
    if drop_outliers and (outliers := outlier_times(times[rows])).any():
        cause = f"`{cells[rows[outliers.argmax()]].as_py()}` is months away from the file's other times"
        errors.append(DataIssue.where("outlier", outliers, raw.lines[rows], cause))
        rows = rows[~outliers]
    return rows, errors
