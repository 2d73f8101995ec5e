"""From a raw table to readings: wide (a column per sensor), long (a record per change) or an alarm log."""

import re
from collections.abc import Callable
from datetime import tzinfo
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forewarn.config import EventLog, Machine, Source, name_key
from forewarn.config.machines import FileSource
from forewarn.data import limits
from forewarn.data.ingest.file_context import FileContext
from forewarn.data.ingest.label_records import label_records, log_records
from forewarn.data.ingest.numbers import NumericColumn
from forewarn.data.ingest.quality_flags import with_outages
from forewarn.data.ingest.raw_table import RawTable, as_text, distinct, with_value_named_after_file
from forewarn.data.ingest.records import timed_records
from forewarn.data.ingest.shape_checks import known_columns, refuse_alarm_word
from forewarn.data.ingest.unread_columns import refuse_changing_units, refuse_unread_flags
from forewarn.data.readings import DataIssue, Readings, Series
from forewarn.errors import BadFile
from forewarn_edge.grid import Ints

Columns = dict[str, tuple[Ints, pa.ChunkedArray]]
"""For each name in a file, the records that mention it and their cells."""
_TYPED_VALUE = re.compile(r"(int|float|double|real|bool|boolean|string)value|value(int|float|double|real|bool|string)")
_NO_SENSOR = re.compile(r"|\$RT_\w+\$")
"""A record without a name, or WinCC's note that it was started or stopped."""


def readings_of(
    name: str, raw: RawTable, source: FileSource, machine: Machine, zone: tzinfo, context: FileContext
) -> Readings:
    """The readings and label records in one piece of the file `name`. Raises BadFile."""
    raw, readings = timed_records(raw, name, source, machine, zone, context)
    if isinstance(source, EventLog):
        readings.label_records = log_records(raw, readings, source, zone)
    elif isinstance(source, Source):
        readings.holds = source.layout == "long"
        if readings.holds:
            refuse_changing_units(raw, source)
            raw = _with_one_value_column(raw, source)
        flagged, raw = raw, with_outages(raw, source, machine.label_columns)
        refuse_unread_flags(flagged, raw, source, known_columns(machine))
        named = raw if readings.holds or source.query else with_value_named_after_file(raw, name, source.url)
        readings.is_partial = readings.holds or named is not raw or len(machine.source) > 1
        columns = _long(raw, source, readings.times) if readings.holds else _wide(named)
        limits.check_sensors(len(columns))
        _split_columns(_respelled(columns, machine), readings, source, machine, context)
    return readings


def _with_one_value_column(raw: RawTable, source: Source) -> RawTable:
    """Some historians have a column of values for each type. Where the source's is empty, the others fill in."""
    value = raw.find(source.value, "value")
    for other in raw.table.column_names:
        if other != value and _TYPED_VALUE.fullmatch(name_key(other)):
            own, filling = as_text(raw.table[value]), as_text(raw.table[other])
            raw = raw.with_column(value, pc.if_else(pc.is_in(own, pa.array(["", "NULL"])), filling, own))
    return raw


def _wide(raw: RawTable) -> Columns:
    records = np.arange(len(raw.table))
    return {name: (records, raw.table[name]) for name in raw.table.column_names}


def _long(raw: RawTable, source: Source, times: Ints) -> Columns:
    spellings, which = distinct(raw.table[raw.find(source.name, "name")])
    limits.check_sensors(len(spellings))
    spellings = [name.strip() for name in spellings]
    if spellings == [""]:
        raise BadFile(f"its column `{source.name}` names no sensor. Set `name` on its source.")
    first: dict[str, int] = {}
    for place, name in enumerate(spellings):
        twin = first.setdefault(name_key(name), place)
        # `T` and `t` are two sensors if they ever report together. Otherwise one has changed its spelling.
        if twin != place and not np.isin(times[which == place], times[which == twin]).any():
            spellings[place] = spellings[twin]
    names, merged = np.unique(spellings, return_inverse=True)
    sensors = merged.astype(np.int16)[which]
    order = np.argsort(sensors, kind="stable")
    values = raw.table[raw.find(source.value, "value")].take(order)
    ends = np.cumsum(np.bincount(sensors, minlength=len(names))).tolist()
    spans = zip(names.tolist(), [0, *ends], ends, strict=False)
    return {name: (order[start:end], values[start:end]) for name, start, end in spans if not _NO_SENSOR.fullmatch(name)}


def _respelled(columns: Columns, machine: Machine) -> Columns:
    """Use the config's names, and leave out what it ignores. `T` and `t` in one file stay two sensors."""
    spellings = machine.spellings
    ignored = set(map(name_key, machine.ignore)) - set(map(name_key, machine.label_columns))
    named: Columns = {}
    for name, column in columns.items():
        if name_key(name) not in ignored:
            spelled = spellings.get(name_key(name), "timestamp (sensor)" if name == "timestamp" else name)
            named[name if spelled in columns or spelled in named else spelled] = column
    return named


def _split_columns(
    columns: Columns, readings: Readings, source: Source, machine: Machine, context: FileContext
) -> None:
    """Add each column to the readings, as label records or as a sensor."""
    readings.columns = list(columns)
    label_columns = {machine.spelled(name) for name in machine.label_columns}
    if not readings.is_partial:  # the last file's label must not hold through this one
        blank = np.arange(len(readings.times)), pa.chunked_array([pa.nulls(len(readings.times))])
        columns = dict.fromkeys(machine.optional_label_columns, blank) | columns
    labels = [readings.label_records]
    for name, (records, column) in columns.items():
        if name in label_columns:
            labels.append(label_records(readings.times[records], name, column))
            if not source.query:
                refuse_alarm_word(name, column)
    readings.label_records = pa.concat_tables(labels)
    declared = set(machine.spellings.values())
    own_missing = {name: sensor.missing for name, sensor in machine.sensors.items()}
    sensors = {
        name: NumericColumn(
            _countable(column),
            readings.lines[records],
            source.missing + own_missing.get(name, []),
            name in declared,
            readings.holds,
        )
        for name, (records, column) in columns.items()
        if name not in label_columns and not pa.types.is_temporal(column.type)
    }
    decimal = _file_decimal(sensors, source, context)
    for name, cells in sensors.items():
        numbers = cells.numbers(decimal)
        readings.sensors[name] = Series(columns[name][0], numbers.values)
        if cells.unit:
            readings.units[name] = cells.unit
        garbled = int(numbers.garbled.sum())
        is_text = garbled > np.count_nonzero(~np.isnan(numbers.values)) if garbled else False
        if is_text and name not in declared:
            readings.text_columns.append(name)
        elif garbled:
            cause = f"`{name}` holds `{cells.column[numbers.garbled.argmax()].as_py()[:40]}`, which is no number"
            errors = readings.errors if name in declared else readings.warnings
            errors.append(DataIssue.where("text", numbers.garbled, cells.lines, cause, column=name))
        if numbers.lost.any():
            cause = f"`{name}` holds `{cells.column[numbers.lost.argmax()].as_py()}`"
            readings.warnings.append(DataIssue.where("outage", numbers.lost, cells.lines, cause, column=name))


def _countable(column: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = column.type
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    return column if is_number else as_text(column)


def _file_decimal(sensors: dict[str, NumericColumn], source: Source, context: FileContext) -> Callable[[], str | None]:
    """A function that gives the file's decimal mark. It is slow, and most files never need it."""

    @cache
    def decimal() -> str | None:
        shown = {cells.decimal for cells in sensors.values()} - {None}
        if len(shown) == 1:
            context.decimal = shown.pop()
        return source.decimal or context.decimal or ("." if source.is_database else None)

    if context.decimal is None and context.has_more:
        decimal()  # other pieces may need it
    return decimal
