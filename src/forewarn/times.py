"""Times and durations, as people spell them and as nanoseconds."""

import re
from datetime import UTC, datetime, timedelta, tzinfo

from forewarn.errors import UsageError

SECOND = 10**9
DAY = 86_400 * SECOND
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_UNITS = {
    timedelta(weeks=1): ("w", "week", "weeks"),
    timedelta(days=1): ("d", "day", "days"),
    timedelta(hours=1): ("h", "hr", "hour", "hours"),
    timedelta(minutes=1): ("min", "m", "mins", "minute", "minutes"),
    timedelta(seconds=1): ("s", "sec", "second", "seconds"),
    timedelta(milliseconds=1): ("ms",),
}


def parse_duration(text: str) -> timedelta:
    """A duration written like `10ms` or `2h`. Raises ValueError."""
    if match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *([a-z]+)", text.strip().lower()):
        for unit, names in _UNITS.items():
            if match[2] in names and 0 < float(match[1]) <= timedelta(days=36_500) / unit:
                return float(match[1]) * unit
    raise ValueError(f"`{text}` is not a duration. Write a number and a unit: 10ms, 1s, 5min, 2h or 30d")


def format_duration(span: int) -> str:
    """Nanoseconds in the largest unit that suits them."""
    for unit, names in list(_UNITS.items())[1:]:
        if (count := span / nanoseconds(unit)) >= 1:
            return f"{round(count, 1):g} {names[0]}"
    return "0 s"


def nanoseconds(span: timedelta) -> int:
    """A duration in nanoseconds."""
    return span // timedelta(microseconds=1) * 1000


def to_timestamp_ns(time: datetime, zone: tzinfo) -> int:
    """Nanoseconds since 1970. A time without an offset is read in `zone`."""
    return nanoseconds((time if time.tzinfo else time.replace(tzinfo=zone)) - EPOCH)


def parse_time(text: str, zone: tzinfo) -> int:
    """A time that a user typed, in nanoseconds since 1970. Without an offset it is read in `zone`."""
    try:
        time = datetime.fromisoformat(text.strip())
    except ValueError:
        time = datetime.min
    if not 1900 <= time.year <= 2100:
        raise UsageError(f"`{text}` is not a time. Write one like 2026-03-29 or 2026-03-29T14:30.")
    return to_timestamp_ns(time, zone)


def to_datetime(time: int) -> datetime:
    """Nanoseconds since 1970 as a time in UTC."""
    return EPOCH + timedelta(microseconds=int(time) // 1000)


def format_time(time: int, zone: tzinfo) -> str:
    """Nanoseconds since 1970 as a local time, to the minute."""
    return f"{to_datetime(time).astimezone(zone):%Y-%m-%d %H:%M}"
