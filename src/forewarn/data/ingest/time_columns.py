"""A file's time, where it is more than one plain column: in several columns, in the header, or in the file's name."""

import re
from dataclasses import replace
from datetime import datetime, tzinfo
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forewarn.config import Source, name_key
from forewarn.config.machines import FileSource
from forewarn.data.ingest.file_context import FileContext
from forewarn.data.ingest.query import quoted
from forewarn.data.ingest.raw_table import DATE, TIME_NAME, RawTable, as_text, distinct, map_texts, matches
from forewarn.data.ingest.timestamps import UNKNOWN, is_time_number, read_times
from forewarn.errors import BadFile
from forewarn.times import DAY, SECOND
from forewarn_edge.grid import Ints
from forewarn_edge.zones import parse_zone

TIME_OF_DAY = r"\s*\d\d?:\d\d(:[\d.,]+)?( ?[AP]M)?"
_YEAR_1901 = -2_177_452_800 * SECOND
_OFFSET = re.compile(r"(?:(?<![a-z])(?:utc|gmt)|UTC|GMT|Utc|(?=[+-]\d\d:\d\d)) ?(?:([+-])(\d\d?):?(\d\d)?)?(?![a-z])")
_ABSOLUTE = re.compile(r"\d{10,}(\.\d+)?|.*:\d\d[.\d]* ?(Z|[+-][\d:]+)")
"""A time that means the same in every zone."""
_ZONE_NAME = re.compile(r"(?<=[(\[])([A-Z]{2,3}T|MES?Z|Z|[A-Z][a-z]+/[A-Z]\w+)(?=[)\]])")
_MILLISECONDS = ("millitm", "ms", "msec", "millis", "millisecond", "milliseconds")
"""Some controllers write whole seconds, and the milliseconds in a column with one of these names."""


def with_one_time_column(raw: RawTable, clock: str) -> RawTable:
    """If each sensor has a time column of its own, put the sensors under each other."""
    names = raw.table.column_names
    others = [name for name in names if name != clock and _holds_times(name, raw.table[name])]
    if all(raw.table[name].equals(raw.table[clock]) for name in others):
        return raw.without(others)
    groups = {name: own for name in others if (own := _timed_by(name, names, clock, others))}
    if not groups:
        return raw
    taken = {clock, *others, *chain.from_iterable(groups.values())}
    groups = {clock: [name for name in names if name not in taken]} | groups
    tables = [raw.table.select([time, *own]).rename_columns([clock, *own]) for time, own in groups.items()]
    table = pa.concat_tables(tables, promote_options="default")
    return replace(raw, table=table, lines=np.tile(raw.lines, len(groups)), ends_mid_line=False)


def _timed_by(time: str, names: list[str], clock: str, others: list[str]) -> list[str]:
    """The columns that a further time column is for: those after it in a regular pattern, or else its namesakes."""
    width, rest = divmod(len(names), len(others) + 1)
    if names[::width][: len(others) + 1] == [clock, *others] and (not rest or time.startswith(f"{clock}_")):
        return names[names.index(time) + 1 :][: width - 1]
    prefix = re.split(r"[\W_]+(?:time|date|zeit|ts$)", time, maxsplit=1, flags=re.IGNORECASE)[0]
    return [name for name in names if name not in (clock, *others) and re.match(rf"{re.escape(prefix)}(\W|_|$)", name)]


def _holds_times(name: str, cells: pa.ChunkedArray) -> bool:
    """Whether a column has a time for each reading. The start of a batch, which repeats, is not one."""
    if not (TIME_NAME.search(name) or re.search(r"[._ ]ts$", name) or DATE.match(str(cells[0]))):
        return False
    texts = [text for text in as_text(cells[:200]).to_pylist() if text]
    is_time = all(DATE.match(text) or (len(text) > 6 and is_time_number(text)) for text in texts[-3:])
    return is_time and len(set(texts)) > len(texts) / 3


def take_times(
    raw: RawTable, path: str, source: FileSource, zone: tzinfo, context: FileContext
) -> tuple[RawTable, pa.ChunkedArray, Ints]:
    """The table without its time columns, the cells that held the times, and each row's time or UNKNOWN."""
    clock = [raw.find(name, "time") for name in source.time]
    cells = raw.table[clock[0]]
    if len(clock) > 1:
        dates = map_texts(cells, lambda date: date.removesuffix(" 00:00:00"))  # as a spreadsheet stores a day
        cells = pc.binary_join_element_wise(dates, as_text(raw.table[clock[1]]), " ")
    _refuse_other_parts(raw, clock)
    first = cells[:3].cast(pa.string()).drop_null().to_pylist()
    if source.timezone is None and not any(map(_ABSOLUTE.fullmatch, first)):
        zone = _stated_zone(raw, clock[-1], zone)
    time_format = source.time_format
    if time_format is None:
        _refuse_elapsed_time(clock[0], cells)
    if is_one_day := _has_no_date(first, None if pa.types.is_temporal(cells.type) else time_format):
        cells = pc.binary_join_element_wise(_date_in(path, clock[0]), as_text(cells), " ")
        time_format = time_format and f"%Y-%m-%d {time_format}"
    times = read_times(cells, raw.lines, zone, time_format, not isinstance(source, Source), context)
    known = times[times != UNKNOWN]
    if len(known) and np.median(known) < _YEAR_1901:
        raise BadFile(f"its times in `{clock[0]}` have no year. Add one with a `query`, or name it in `time_format`.")
    if is_one_day and "elapsed" in name_key(clock[0]):
        raise BadFile(f"`{clock[0]}` holds elapsed times. Add their start with a `query`.")
    if is_one_day and (np.abs(np.diff(known)) > 0.9 * DAY).any():
        raise BadFile(f"`{clock[0]}` has no date, and runs past midnight. Build the date with a `query`.")
    for name in raw.table.column_names:
        is_named = name_key(name) in _MILLISECONDS and name not in clock
        if is_named and not (known % SECOND).any() and matches(raw.table[name], r"\s*\d{0,3}").all():
            counts = map_texts(raw.table[name], lambda text: text.strip() or "0").cast(pa.int64()).to_numpy()
            return raw.without([*clock, name]), cells, np.where(times == UNKNOWN, UNKNOWN, times + counts * 10**6)
    return raw.without(clock), cells, times


def _refuse_other_parts(raw: RawTable, clock: list[str]) -> None:
    for name in raw.table.column_names:
        is_second_clock = len(clock) > 1 and name == f"{clock[1]}_2" and raw.table[name] != raw.table[clock[1]]
        if is_second_clock or (name not in clock and re.fullmatch("am/?pm", name_key(name))):
            raise BadFile(f"`{name}` holds a part of a time. Build one column of times with a `query`.")


def _stated_zone(raw: RawTable, clock: str, zone: tzinfo) -> tzinfo:
    """The offset in the time column's name, or else `zone`. Refuses a file that names another zone in any other way."""
    if named := _OFFSET.search(clock.replace("\u2212", "-")):
        return parse_zone(f"{named[1]}{int(named[2]):02}:{named[3] or '00'}" if named[1] else "UTC")
    columns = [name for name in raw.table.column_names if re.fullmatch("timezone|tz|utcoffset", name_key(name))]
    for stated in chain(_ZONE_NAME.findall(clock), *(distinct(raw.table[name])[0] for name in columns)):
        seasons = [datetime(2026, month, 1, tzinfo=zone) for month in (1, 7)]
        if stated not in ["", str(zone), *chain(*((day.tzname(), day.isoformat()[-6:]) for day in seasons))]:
            raise BadFile(f"it names the zone `{stated}`, but the plant's is {zone}. Set `timezone` on its source.")
    return zone


def _refuse_elapsed_time(name: str, cells: pa.ChunkedArray) -> None:
    if pa.types.is_temporal(cells.type) or (len(cells) and ":" in str(cells[-1])):
        return
    first = [cell.strip() for cell in as_text(cells[:50]).to_pylist() if re.search(r"\d", cell)]
    if not first or not all(re.fullmatch(r"\d{1,7}([.,]\d+)?", cell) for cell in first):
        return
    counts_seconds = re.search(r"(?i)elapsed|[(\[_ ]m?s(ec|econds?)?[)\]]?$", name)
    # A spreadsheet's days need five decimals to tell the minute.
    are_days = len(set(first)) < 3 or re.search("(?i)dat|day", name) or re.search(r"[.,]\d{4}", " ".join(first))
    if counts_seconds or not are_days or not any(is_time_number(cell) for cell in first):
        column = quoted(name)
        start = f"timestamp '2026-01-31 08:00:00' + to_microseconds(({column}::double * 1e6)::bigint)"
        raise BadFile(
            f"`{name}` holds no dates, but relative or elapsed times such as {first[0]}. If they are seconds, give "
            f"their start with a query: `query: select * replace ({start} as {column}) from file`."
        )


def _has_no_date(cells: list[str], time_format: str | None) -> bool:
    if time_format:
        return not re.search("%[dejcxs]|ISO8601|mixed", time_format)
    return any(re.fullmatch(TIME_OF_DAY, cell) for cell in cells)


def _date_in(path: str, clock: str) -> str:
    dates = re.findall(r"(?<!\d)(20\d\d)[-_./]?(0[1-9]|1[0-2])[-_./]?(0[1-9]|[12]\d|3[01])(?!\d)", path)
    if not dates:
        raise BadFile(
            f"`{clock}` has no date, and the file's name has none. Name both columns: `time: [DATE, {clock}]`."
        )
    return "-".join(dates[-1])
