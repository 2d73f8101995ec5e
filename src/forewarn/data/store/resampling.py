"""Readings on the grid, as Arrow tables.

A table has a row for each step that holds a record. In a sensor's column, null means that the step has
no record of it and NaN that the record had no usable value, which matters where values hold.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forewarn.data import limits
from forewarn.data.readings import LABEL_RECORDS, Readings, Series, is_log
from forewarn_edge.grid import FAR_FUTURE, Floats, Ints, Mask, SensorFrame, overwrites, rows_until_next, step_of

TIME = "timestamp"
UTC_NS = pa.timestamp("ns", "UTC")
_HOLDS = {b"holds": b"until it changes"}
ColumnReader = Callable[[str], Sequence[pa.ChunkedArray | None]]
"""Gives each of some tables' part of one column."""


def times_of(table: pa.Table) -> Ints:
    """The time of each row, in nanoseconds since 1970."""
    return table[TIME].cast(pa.int64()).to_numpy()


def is_held(field: pa.Field) -> bool:
    """Whether a sensor's value stands until the next one."""
    return field.metadata == _HOLDS


def schema_of(readings: Readings) -> pa.Schema:
    """The schema of the readings on the grid."""
    return _schema(readings.sensors, set(readings.sensors) if readings.holds else set())


def tabulate(readings: Readings, every: int) -> Iterator[pa.Table]:
    """Each sensor's last reading in each step, in tables of bounded size. A row has the time of its last record."""
    held = set(readings.sensors) if readings.holds else set()
    step_ends = np.flatnonzero(_ends_step(readings.times, every)) + 1
    rows_at_once = max(1, limits.CELLS_AT_ONCE // (1 + len(readings.sensors)))
    borders = np.unique(np.r_[0, step_ends[rows_at_once - 1 :: rows_at_once], len(readings.times)])
    for start, stop in pairwise(borders.tolist()):
        sensors = {name: _between(series, start, stop) for name, series in readings.sensors.items()}
        yield _last_per_step(readings.times[start:stop], sensors, held, every)


def merge(tables: Sequence[pa.Table], every: int) -> pa.Table:
    """One table, timed on the grid. Where two give a sensor at the same time, the later in the list wins."""
    table = pa.concat_tables(tables, promote_options="default")
    times = times_of(table)
    if (np.diff(step_of(times, every)) <= 0).any():
        order = np.argsort(times, kind="stable")
        sensors = {name: _recorded(table[name].take(order)) for name in table.column_names[1:]}
        table = _last_per_step(times[order], sensors, {f.name for f in table.schema if is_held(f)}, every)
    return table.set_column(0, TIME, pa.array(step_of(times_of(table), every) * every, UTC_NS))


def merge_label_records(tables: Sequence[pa.Table]) -> pa.Table:
    """The label records of several files, without repeats. At a time that two files have, the later file wins."""
    label_records = pa.concat_tables([LABEL_RECORDS.empty_table(), *tables])
    ranks = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    merged = [LABEL_RECORDS.empty_table()]
    for column in sorted(pc.unique(label_records["column"]).to_pylist()):
        rows = np.flatnonzero(pc.equal(label_records["column"], column))
        rows = rows[np.argsort(label_records["time"].to_numpy()[rows], kind="stable")]
        times = label_records["time"].to_numpy()[rows]
        if is_log(column):  # logs add to each other; only a repeat of one entry is dropped
            entries = dict(
                zip(zip(times, label_records["value"].take(rows).to_pylist(), strict=True), rows, strict=True)
            )
            merged.append(label_records.take(list(entries.values())))
        else:
            latest = ranks[rows][np.searchsorted(times, times, side="right") - 1]
            merged.append(changes(label_records.take(rows[ranks[rows] == latest])))
    return pa.concat_tables(merged)


def changes(label_records: pa.Table) -> pa.Table:
    """The first of one column's records, and each that differs from the one before."""
    differs = pc.not_equal(label_records["value"][1:], label_records["value"][:-1]).to_numpy()
    return label_records.filter(np.concatenate([np.ones(min(len(label_records), 1), bool), differs]))


def expand(fields: Iterable[pa.Field], column: ColumnReader, every: int, stale_after: int, dtype: type) -> SensorFrame:
    """Consecutive tables as rows, with held values filled in."""
    fields = list(fields)
    steps, values_of = expand_lazily(fields, column, every, stale_after, dtype)
    return SensorFrame(
        steps, {each.name: values_of(each.name) for each in fields if each.name != TIME}, every, stale_after
    )


def expand_lazily(
    fields: Iterable[pa.Field], column: ColumnReader, every: int, stale_after: int, dtype: type
) -> tuple[Ints, Callable[[str], Floats]]:
    """The steps of `expand`, and a function that reads one sensor. A caller can then keep only what it needs."""
    holds = {field.name: is_held(field) for field in fields if field.name != TIME}
    shares = [step_of(times.cast(pa.int64()).to_numpy(), every) for times in column(TIME) if times is not None]
    recorded = np.concatenate(shares)
    lengths = bridge_lengths(recorded, stale_after if any(holds.values()) else 1)
    rows = np.cumsum(lengths) - lengths
    limits.check_loadable(int(lengths.sum()), len(holds))
    steps = np.repeat(recorded - rows, lengths) + np.arange(lengths.sum())
    places = np.split(rows, np.cumsum([len(share) for share in shares[:-1]], dtype=int))
    return steps, lambda name: _spread(places, column(name), len(steps), holds[name], dtype)


def bridge_lengths(steps: Ints, stale_after: int) -> Ints:
    """The rows that each recorded step stands for: all up to the next record, unless a gap comes first."""
    return rows_until_next(np.diff(steps, append=FAR_FUTURE), stale_after, holds=True)


def _between(series: Series, start: int, stop: int) -> Series:
    first, after = series.records.searchsorted([start, stop])
    return Series(series.records[first:after] - start if start else series.records[:after], series.values[first:after])


def _ends_step(times: Ints, every: int) -> Mask:
    return np.diff(step_of(times, every), append=FAR_FUTURE) > 0


def _schema(sensors: Iterable[str], held: set[str]) -> pa.Schema:
    fields = [pa.field(name, pa.float64(), metadata=_HOLDS if name in held else None) for name in sensors]
    return pa.schema([pa.field(TIME, UTC_NS), *fields])


def _spread(
    places: Sequence[Ints], shares: Sequence[pa.ChunkedArray | None], length: int, hold: bool, dtype: type
) -> Floats:
    if sum(len(share) - share.null_count for share in shares if share is not None) == length:  # a reading in each row
        return np.concatenate([[], *(share.to_numpy() for share in shares if share is not None)], dtype=dtype)
    found = [(place, _recorded(share)) for place, share in zip(places, shares, strict=True) if share is not None]
    rows = np.concatenate([place[series.records] for place, series in found])
    values: Floats = np.concatenate([[np.nan], *(series.values for _, series in found)], dtype=dtype)
    if hold:
        return np.repeat(values, np.diff(rows, prepend=0, append=length))
    column: Floats = np.full(length, np.nan, dtype)
    column[rows] = values[1:]
    return column


def _recorded(column: pa.ChunkedArray) -> Series:
    if column.null_count == 0:
        return Series(np.arange(len(column)), column.to_numpy())
    return Series(pc.indices_nonzero(column.is_valid()).to_numpy().view(np.int64), column.drop_null().to_numpy())


def _last_per_step(times: Ints, sensors: Mapping[str, Series], held: set[str], every: int) -> pa.Table:
    ends_step = _ends_step(times, every)
    row_of: Ints = np.cumsum(ends_step) - ends_step
    columns = [pa.array(times[ends_step], UTC_NS)]
    for name, series in sensors.items():
        usable = slice(None) if name in held else overwrites(series.values, holds=False)
        rows = row_of[series.records[usable]]
        values, absent = np.empty(len(columns[0])), np.ones(len(columns[0]), bool)
        values[rows], absent[rows] = series.values[usable], False  # of repeated rows, the last stays
        validity = pa.py_buffer(np.packbits(~absent, bitorder="little"))
        columns.append(pa.Array.from_buffers(pa.float64(), len(values), [validity, pa.py_buffer(values)]))
    return pa.table(columns, schema=_schema(sensors, held))
