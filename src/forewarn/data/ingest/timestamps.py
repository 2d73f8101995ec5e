"""From a column of timestamps, however they are spelled, to nanoseconds in UTC."""

import re
import warnings
from datetime import tzinfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from forewarn.data.ingest.file_context import FileContext
from forewarn.errors import AmbiguousValue, BadFile
from forewarn.times import DAY, SECOND
from forewarn_edge.grid import Ints, Mask

UNKNOWN = np.iinfo(np.int64).min
FAR_OFF = 180 * DAY
_YEAR = 366 * DAY
_EXCEL_1970 = 25_569
_EXCEL_1990 = 32_874
_HALF_DAYS = {"AM": "[aA]\\.[ \xa0]?[mM]\\.|오전|上午|午前", "PM": "[pP]\\.[ \xa0]?[mM]\\.|오후|下午|午後"}
_SECONDS_FROM_1601, _SECONDS_FROM_1904 = 11_644_473_600, 2_082_844_800
_MAX_SPELLINGS = 8
_SHORT_DATE = r"\d\d([/.-])(\d\d?|[A-Za-z]{3})[/.-]\d\d?\b"
_STEP_BACK = 15 * 60 * SECOND
"""A clock that goes back by this much or more has changed to winter time."""
_OFFSET = r"(?:\d:\d\d|T\d{4,6})(?:[.,]\d+)? ?(?:[AaPp][Mm] ?)?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)$"


def read_times(
    column: pa.ChunkedArray,
    lines: Ints,
    zone: tzinfo,
    time_format: str | None,
    sparse: bool = False,
    context: FileContext | None = None,
) -> Ints:
    """Each cell in nanoseconds since 1970, or UNKNOWN if it is no time.

    Raises BadFile where the times could mean two things.
    A `sparse` log cannot show which pass of a repeated hour is meant, and must not be lost over it.
    """
    context = context or FileContext()
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_finite(column), column, None).cast(pa.decimal128(30, 9))  # so, no exponent
    if pa.types.is_temporal(column.type):
        local = np.full(len(column), getattr(column.type, "tz", None) is None)
        times = _nanoseconds(pd.Series(column.to_pandas(date_as_object=False)))
    else:
        times, local = _from_text(column.cast(pa.string()), lines, time_format, context)
    local &= times != UNKNOWN
    if local.any():
        times = times.copy()
        times[local] = _from_wall_clock(times[local], lines[local], zone, sparse, context)
    return times


def outlier_times(times: Ints) -> Mask:
    """The few times, if any, that lie half a year or more from all the others."""
    if len(times) < 20 or np.ptp(times) < FAR_OFF:
        return np.zeros(len(times), bool)
    ends = [1 + len(times) // 200, len(times) - 2 - len(times) // 200]
    first, last = map(int, np.partition(times, ends)[ends])
    margin = max(FAR_OFF, last - first)
    return (times < first - margin) | (times > last + margin)


def _from_text(text: pa.ChunkedArray, lines: Ints, time_format: str | None, context: FileContext) -> tuple[Ints, Mask]:
    """The times, and which of them have no offset."""
    if time_format is None:
        for zone in (None, "UTC"):
            try:
                text[:50].cast(pa.timestamp("ns", zone))  # a cast that fails is slow, so try a few first
                times = text.cast(pa.timestamp("ns", zone)).cast(pa.int64()).fill_null(UNKNOWN)
                return times.to_numpy(), np.full(len(text), zone is None)
            except pa.ArrowInvalid:
                continue
    cells = pc.utf8_trim(pc.utf8_trim_whitespace(text), "\"'").fill_null("").to_pandas()
    if time_format is None and _mostly_numbers(cells):
        return _from_numbers(cells)
    cells = _with_english_half_days(cells, time_format)
    is_24 = cells.str.contains(r"[ T]24:00(?::00(?:[.,]0+)?)?(?:Z|[+-][\d:]+)?$").to_numpy(bool)  # the end of that day
    cells = cells.str.replace(r"([ T])24:00", r"\g<1>00:00", regex=True) if is_24.any() else cells
    cells = cells if time_format else _with_plain_offsets(cells, lines)
    local = ~cells.str.contains(_OFFSET).to_numpy(bool) & ("%z" not in (time_format or ""))
    times = _parse(cells, time_format) if time_format else _in_their_order(cells, lines, context)
    return np.where(is_24 & (times != UNKNOWN), times + DAY, times), local


def _in_their_order(cells: pd.Series, lines: Ints, context: FileContext) -> Ints:
    """Read the dates in the order of day, month and year that fits the most, and refuse them if several orders do."""
    plain = cells.str.replace(r"(:\d\d),(\d+)|(:\d\d:\d\d):(\d{3})", r"\1\3.\2\4", regex=True)
    if context.date_order:
        return _by_example(plain, context.date_order)
    orders = ["dmy", "mdy", "ymd"] if plain.head(1000).str.match(_SHORT_DATE).any() else ["dmy", "mdy"]
    readings = {order: _by_example(plain, order) for order in orders}
    most = max(np.count_nonzero(times != UNKNOWN) for times in readings.values())
    fitting = {order: times for order, times in readings.items() if np.count_nonzero(times != UNKNOWN) == most}
    order, times = next(iter(fitting.items()))
    if most and order != "ymd" and "ymd" in fitting:
        has_slashes = "/" in plain[int(np.argmax(times != UNKNOWN))]
        if _is_year_last(times, fitting["ymd"], context.arrived, has_slashes):
            del fitting["ymd"]
    if (differ := np.any([each != times for each in fitting.values()], axis=0)).any():
        raise _ambiguous_date(plain[int(differ.argmax())], int(lines[differ.argmax()]), fitting, context.arrived)
    if len(fitting) == 1:
        context.date_order = order
        spelling = _spelling(plain[int(np.argmax(times != UNKNOWN))], order)
        context.time_format = spelling if spelling and np.array_equal(_parse(cells, spelling), times) else None
    return times


def _is_year_last(year_last: Ints, year_first: Ints, arrived: int, has_slashes: bool) -> bool:
    """Whether short dates have the year last. With slashes either order is usual, so the other must be impossible."""
    last, first = (times[times != UNKNOWN] for times in (year_last, year_first))

    def is_impossible(times: Ints, other: Ints) -> bool:
        leaps = np.ptp(times) // 10 > np.ptp(other) + DAY
        is_much_older = np.ptp(times) >= np.ptp(other) and times.max() + 5.5 * _YEAR < other.max() < arrived + _YEAR
        return bool(leaps or is_much_older or times.max() > arrived + _YEAR)

    if has_slashes:
        return is_impossible(first, last) and not is_impossible(last, first)
    return is_impossible(first, last) or not is_impossible(last, first)


def _ambiguous_date(cell: str, line: int, readings: dict[str, Ints], arrived: int) -> AmbiguousValue:
    """The refusal of a date. Of a year first or last, it proposes what is past, spans the least, and is the latest."""
    known = {_spelling(cell, order): times[times != UNKNOWN] for order, times in readings.items()}
    if "ymd" not in readings or len(known) != 2:
        formats = " or ".join(f'"{spelling}"' for spelling in known)
        cause = f"`{cell}` could have the day or the month first. Set `time_format` on its source: {formats}."
        return AmbiguousValue(cause, line)
    ranks = {spelling: (times.max() > arrived, np.ptp(times), -times.max()) for spelling, times in known.items()}
    likely, other = sorted(ranks, key=ranks.__getitem__)
    cause = f"`{cell}` could have the year first or last. If the format below is not the one, it is `{other}`."
    return AmbiguousValue(cause, line, {"time_format": likely})


def _mostly_numbers(cells: pd.Series) -> bool:
    first = cells[cells != ""].head(1000)
    return sum(map(is_time_number, first)) > len(first) / 2


def is_time_number(cell: str) -> bool:
    """Whether a number can be a time: a spreadsheet's day from 1990 on, or an epoch time."""
    if days := re.fullmatch(r"(\d{5})([.,]\d+)?", cell):
        return int(days[1]) >= _EXCEL_1990
    return bool(re.fullmatch(r"(1\d{9,18}|[34]\d{9})([.,]\d+)?", cell))


def _with_english_half_days(cells: pd.Series, time_format: str | None) -> pd.Series:
    """`a. m.` and the Korean, Chinese and Japanese words for it become AM, and likewise PM."""
    for english, pattern in _HALF_DAYS.items():
        if cells.head(2000).str.contains("|".join(_HALF_DAYS.values())).any():
            cells = cells.str.replace(pattern, english, regex=True)
    if time_format is None and cells.head(1).str.contains(r"[AP]M ?\d").any():
        return cells.str.replace(r"([AP]M) ?([\d:.]+)", r"\2 \1", regex=True)
    return cells


def _with_plain_offsets(cells: pd.Series, lines: Ints) -> pd.Series:
    """`UTC`, `GMT-5` and `+0100 CET` become offsets. A bare `EST` or `26-03-14` means different things to people."""
    for pattern, plain in [
        (r"([+-]\d\d:?\d\d) \(?[A-Z]{3,5}\)?$", r"\1"),
        (r" ?(?:UTC|GMT)([+-])(\d)$", r"\g<1>0\2"),
        (r" ?(?:UTC|GMT)([+-])", r"\1"),
        (r" ?(?:UTC|GMT)$", "Z"),
    ]:
        cells = cells.str.replace(pattern, plain, regex=True) if cells.str.contains("[A-Z]{3}").any() else cells
    for pattern, cause in [
        (r":\d\d.* [A-Z]{3,5}$", "names its zone by an abbreviation. Set `time_format` and `timezone`"),
        (r"^\d\d-\d\d-\d\d\b", "could have the year first or last. Set `time_format`"),
    ]:
        if (found := cells.str.contains(pattern).to_numpy(bool)).any():
            raise BadFile(f"`{cells[int(found.argmax())]}` {cause} on its source.", int(lines[found.argmax()]))
    return cells


def _from_numbers(cells: pd.Series) -> tuple[Ints, Mask]:
    """Spreadsheet days, or a count from some epoch; the size of the numbers tells which."""
    parts = cells.str.extract(r"^(\d{1,18}|1\d{18})(?:[.,](\d+))?$")
    known = parts[0].notna().to_numpy()
    whole = parts[0].fillna("0").astype("int64").to_numpy()
    fraction = ("0." + parts[1].fillna("0")).astype(float).to_numpy()
    digits = len(str(int(np.median(whole[known])))) if known.any() else 10
    known = known & (parts[0].str.len() == digits).to_numpy(bool)
    if digits == 5:
        times = (whole - _EXCEL_1970) * DAY + np.round(fraction * 86_400_000).astype(np.int64) * 10**6
    elif digits == 18:  # Windows counts tenths of a microsecond from 1601
        times = (whole - _SECONDS_FROM_1601 * 10**7) * 100
    else:
        if digits == 10 and np.median(whole[known]) > 3e9:  # after 2065, unless from 1904 as LabVIEW counts
            whole = whole - _SECONDS_FROM_1904
        unit = 10 ** (19 - digits)
        times = whole * unit + np.round(fraction * unit, -3).astype(np.int64)
    return np.where(known, times, UNKNOWN), np.full(len(cells), digits == 5)


def _by_example(cells: pd.Series, order: str) -> Ints:
    """Read the cells spelled like the first one, then those like the first that is left, and so on."""
    times = np.full(len(cells), UNKNOWN)
    left = cells[cells.str.contains(r"\d.*\d")]
    for _ in range(_MAX_SPELLINGS):
        if left.empty:
            break
        spelling = _spelling(left.iloc[0], order)
        # A word or number that the format would only skip may be the afternoon, in another language.
        if spelling and not re.search(r"\w", re.sub(r"%.|T|\b(Uhr|h|hrs|at)\b", "", spelling)):
            times[left.index] = _parse(left, spelling)
        left = left.iloc[1:][times[left.index[1:]] == UNKNOWN]
    return times


def _spelling(cell: str, order: str) -> str | None:
    """The format of one timestamp. Only a date such as 03/04/2026 or 26/03/04 depends on the `order`."""
    if order == "ymd" and (short := re.match(_SHORT_DATE, cell)):
        return short[1].join(["%y", "%m" if short[2].isdigit() else "%b", "%d"]) + _clock_spelling(cell[short.end() :])
    if numeric := re.match(r"\d\d?([./-])\d\d?\1(\d{4}|\d\d)\b", cell):
        fields = ("%d", "%m") if order == "dmy" or numeric[1] == "." else ("%m", "%d")
        date = numeric[1].join([*fields, "%Y" if len(numeric[2]) == 4 else "%y"])
        return date + _clock_spelling(cell[numeric.end() :])
    clock = re.search(r"(?:T|,? +)\d\d?:\d\d(?!.*\d{4}$).*|(?:T|,? +)\d\d?:\d\d.*[+-]\d{4}$", cell)
    date, rest = (cell[: clock.start()], clock[0]) if clock else (cell, "")
    if named := re.fullmatch(r"\d\d?([ -])[A-Za-z]{3}\1\d\d", date):
        return named[1].join(["%d", "%b", "%y"]) + _clock_spelling(rest)
    with warnings.catch_warnings(action="ignore"):
        guess = guess_datetime_format(date)
    return guess + _clock_spelling(rest) if guess and "%Y" in guess and "%d" in guess else None


def _clock_spelling(clock: str) -> str:
    hour = "%I" if re.search(r"[ap]m", clock, re.IGNORECASE) else "%H"
    for pattern, code in [
        (r"(Z|[+-]\d\d(:?\d\d)?)$", "%z"),
        (r"\d\d?([:.])\d\d", rf"{hour}\1%M"),
        (r"%M([:.])\d\d", r"%M\1%S"),
        (r"\.\d+", ".%f"),
        (r"[AaPp][Mm]", "%p"),
    ]:
        clock = re.sub(pattern, code, clock, count=1)
    return clock


def _parse(cells: pd.Series, spelling: str) -> Ints:
    try:
        return _nanoseconds(pd.to_datetime(cells, format=spelling, errors="coerce", utc=True))
    except (ValueError, re.error) as error:
        raise BadFile(f"`time_format` cannot be used: {error}.") from None


def _nanoseconds(times: pd.Series) -> Ints:
    plausible = times.where(times.dt.year.between(1900, 2200))
    return pd.DatetimeIndex(plausible).as_unit("ns").asi8


def _from_wall_clock(times: Ints, lines: Ints, zone: tzinfo, sparse: bool, context: FileContext) -> Ints:
    """Local times as UTC. In the hour that comes twice, the clock's step back shows where the second pass begins."""
    if (offset := zone.utcoffset(None)) is not None:  # it has no summer time
        return times - round(offset.total_seconds()) * SECOND
    carried = len(context.repeated_hour)
    if carried:
        times, lines = np.append(context.repeated_hour, times), np.pad(lines, (carried, 0), "edge")
        context.repeated_hour = times[:0]
    wall = pd.DatetimeIndex(times.view("datetime64[ns]"))
    summer, winter = (
        wall.tz_localize(zone, ambiguous=np.full(len(wall), first), nonexistent="NaT").asi8 for first in (True, False)
    )
    if (skipped := summer == UNKNOWN).any():
        raise _clock_change(wall, lines, int(skipped.argmax()), zone, f"does not exist in {zone}")
    repeated = np.flatnonzero(summer != winter)
    if len(repeated) == 0 or sparse:
        return summer
    utc = summer.copy()
    distances = np.diff(times[repeated])
    is_ascending = np.sign(np.diff(times)).sum() >= 0
    # A file that is sorted by sensor comes back to the hour for each. One stray row does not end the hour.
    steps_back = np.count_nonzero((distances if is_ascending else -distances) < -_STEP_BACK)
    comes_back = np.diff(repeated) > (1 if steps_back > 1 else 2)
    for hour in np.split(repeated, np.flatnonzero((np.abs(distances) > DAY) | comes_back) + 1):
        continues = context.has_more and hour[-1] == len(times) - 1
        if continues:
            context.repeated_hour = times[hour]
        ordered = hour if is_ascending else hour[::-1]
        steps = np.diff(times[ordered])
        if len(steps) and steps.min() <= -_STEP_BACK:
            second = ordered[steps.argmin() + 1 :]
        elif continues:  # the step back is still to come
            second = ordered[:0] if is_ascending else ordered
        elif len(steps) and not steps.any() and (context.is_wide or _is_doubled(times, hour)):  # one time an hour
            second = ordered[len(ordered) // 2 :]
        elif context.is_wide and len(steps) % 2 and not steps[::2].any() and steps[1::2].all():
            second = ordered[1::2]  # sorted by the wall clock, so each time comes twice in a row
        elif not context.is_wide and not _is_doubled(times, hour):
            second = ordered[:0]  # a change-only log may well be silent for one of the two hours
        else:
            raise _clock_change(wall, lines, int(hour[0]), zone, f"comes twice in {zone}, but once in the file")
        utc[second] = winter[second]
    return utc[carried:]


def _is_doubled(times: Ints, hour: Ints) -> bool:
    """Whether a repeated hour has about twice the records of the hours around it."""
    around = np.count_nonzero(np.abs(times - times[hour[0]]) <= 2 * 3600 * SECOND) - len(hour)
    return bool(len(hour) > 1 and len(hour) > 1.5 * around / 4 + np.sqrt(around) / 2)


def _clock_change(wall: pd.DatetimeIndex, lines: Ints, row: int, zone: tzinfo, cause: str) -> BadFile:
    offsets = [wall[row].replace(month=month, day=1).tz_localize(zone) for month in (1, 7)]
    standard = min(offsets, key=lambda time: time.utcoffset()).isoformat()[-6:]
    return BadFile(
        f"{wall[row]:%Y-%m-%d %H:%M} {cause}. "
        f'If this logger ignores summer time, set `timezone: "{standard}"` on its source.',
        int(lines[row]),
    )
