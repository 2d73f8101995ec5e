"""From a sheet to readings: wide (a column per sensor), long (a record per change) or an alarm log."""

from collections.abc import Callable
from datetime import tzinfo
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forewarn.config import EventLog, Machine, Source, code_key, name_key
from forewarn.config.machines import Files, MaintenanceLog
from forewarn.errors import BadFile, suggest
from forewarn.ingest import limits
from forewarn.ingest.formats import read_sheet
from forewarn.ingest.numbers import BLANK, OUTAGE, Cells
from forewarn.ingest.quality_flags import with_outages
from forewarn.ingest.records import as_text, recoded, timed_records
from forewarn.ingest.sheets import Sheet, named_after
from forewarn.ingest.times import UNKNOWN, read_times
from forewarn.readings import LOG, MAINTENANCE, MAINTENANCE_KINDS, MARKS, Flaw, Readings, Series
from forewarn_edge.grid import Ints
from forewarn_edge.zones import parse_zone

Columns = dict[str, tuple[Ints, pa.ChunkedArray]]
"""For each name in a file, the records that mention it and their cells."""


def read_file(name: str, content: bytes, source: Files, machine: Machine, plant_zone: tzinfo) -> Readings:
    """Read one source file, or raise BadFile."""
    zone = parse_zone(source.timezone) if source.timezone else plant_zone
    sheet, times = timed_records(read_sheet(name, content, source), source, zone)
    readings = Readings(times, sheet.lines, flaws=list(sheet.flaws))
    if isinstance(source, EventLog):
        readings.marks = _logged(sheet, times, source, zone)
    elif isinstance(source, Source):
        sheet = with_outages(sheet, source, machine.marks)
        readings.holds = source.layout == "long"
        named = sheet if readings.holds else named_after(sheet, name)
        readings.is_partial = readings.holds or named is not sheet or len(machine.source) > 1
        columns = _long(sheet, source, times) if readings.holds else _wide(named)
        limits.check_sensors(len(columns))
        _sort_out(_respelled(columns, machine), readings, source, machine)
    return readings


def _wide(sheet: Sheet) -> Columns:
    records = np.arange(len(sheet.table))
    return {name: (records, sheet.table[name]) for name in sheet.table.column_names}


def _long(sheet: Sheet, source: Source, times: Ints) -> Columns:
    encoded = as_text(sheet.table[sheet.find(source.name, "name")]).combine_chunks().dictionary_encode()
    limits.check_sensors(len(encoded.dictionary))
    spellings, which = [name.strip() for name in encoded.dictionary.to_pylist()], encoded.indices.to_numpy()
    first: dict[str, int] = {}
    for place, name in enumerate(spellings):
        twin = first.setdefault(name_key(name), place)
        # `T` and `t` are two sensors if they ever report together. Otherwise one has changed its spelling.
        if twin != place and not np.isin(times[which == place], times[which == twin]).any():
            spellings[place] = spellings[twin]
    names, merged = np.unique(spellings, return_inverse=True)
    which = merged.astype(np.int16)[which]
    order = np.argsort(which, kind="stable")
    values = sheet.table[sheet.find(source.value, "value")].take(order)
    ends = np.cumsum(np.bincount(which, minlength=len(names))).tolist()
    spans = zip(names.tolist(), [0, *ends], ends, strict=False)
    return {name: (order[start:end], values[start:end]) for name, start, end in spans if name}


def _respelled(columns: Columns, machine: Machine) -> Columns:
    """Use the config's names, and leave out what it ignores. `T` and `t` in one file stay two sensors."""
    spellings, ignored = (machine.spellings, set(map(name_key, machine.ignore)) - set(map(name_key, machine.marks)))
    named: Columns = {}
    for name, column in columns.items():
        if name_key(name) not in ignored:
            spelled = spellings.get(name_key(name), "timestamp (sensor)" if name == "timestamp" else name)
            named[name if spelled in columns or spelled in named else spelled] = column
    return named


def _sort_out(columns: Columns, readings: Readings, source: Source, machine: Machine) -> None:
    """Share the columns out between marks and sensors."""
    readings.columns = list(columns)
    marks = {machine.spelled(name) for name in machine.marks}
    if not readings.is_partial:  # the last file's label must not hold through this one
        blank = np.arange(len(readings.times)), pa.chunked_array([pa.nulls(len(readings.times))])
        columns = dict.fromkeys(machine.optional_marks, blank) | columns
    readings.marks = pa.concat_tables(
        [readings.marks]
        + [_marks(readings.times[records], name, text) for name, (records, text) in columns.items() if name in marks]
    )
    sensors = {
        name: Cells(_countable(column), readings.lines[records], source.missing)
        for name, (records, column) in columns.items()
        if name not in marks and not pa.types.is_temporal(column.type)
    }
    decimal = _file_decimal(sensors, source)
    declared = set(machine.spellings.values())
    for name, cells in sensors.items():
        numbers = cells.numbers(decimal)
        readings.sensors[name] = Series(columns[name][0], numbers.values)
        garbled = int(numbers.garbled.sum())
        is_text = garbled > np.count_nonzero(~np.isnan(numbers.values)) if garbled else False
        if garbled and (name in declared or not is_text):
            cause = f"`{name}` holds `{cells.column[numbers.garbled.argmax()].as_py()[:40]}`, which is no number"
            flaws = readings.flaws if name in declared else readings.blemishes
            flaws.append(Flaw.where(numbers.garbled, cells.lines, cause))
        if numbers.lost.any():
            cause = f"`{name}` holds `{cells.column[numbers.lost.argmax()].as_py()}`"
            readings.blemishes.append(Flaw.where(numbers.lost, cells.lines, cause))


def _countable(column: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = column.type
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    return column if is_number else as_text(column)


def _file_decimal(sensors: dict[str, Cells], source: Source) -> Callable[[], str | None]:
    @cache
    def decimal() -> str | None:
        shown = {cells.decimal for cells in sensors.values()} - {None}
        return source.decimal or (shown.pop() if len(shown) == 1 else None)

    return decimal


def _marks(times: Ints, column: str, cells: pa.ChunkedArray, ends: Ints | None = None) -> pa.Table:
    blank = {*BLANK, *OUTAGE} - {"none", "bad", "shutdown"}  # those are fair names for a class or an alarm
    values = recoded(cells, lambda text: "" if code_key(text) in blank else code_key(text))
    end = pa.nulls(len(times), pa.int64()) if ends is None else pa.array(ends, mask=ends == UNKNOWN)
    return pa.table([times, pa.repeat(column, len(times)), values, end], schema=MARKS)


def _logged(sheet: Sheet, times: Ints, log: EventLog, zone: tzinfo) -> pa.Table:
    ends = None
    if log.end:
        ends = read_times(sheet.table[sheet.find(log.end, "end")], sheet.lines, zone, log.time_format, sparse=True)
    cells = sheet.table[sheet.find(log.code, "kind" if isinstance(log, MaintenanceLog) else "code")]
    if not isinstance(log, MaintenanceLog):
        marks = _marks(times, LOG, cells, ends)
        return marks.filter(pc.not_equal(marks["value"], ""))
    for kind, line in zip(as_text(cells).to_pylist(), sheet.lines.tolist(), strict=True):
        if kind.strip().casefold() not in MAINTENANCE_KINDS:
            raise BadFile(f"`{kind[:40]}` is no kind of entry. {suggest(kind, MAINTENANCE_KINDS)}", line)
    return _marks(times, MAINTENANCE, cells, ends)
