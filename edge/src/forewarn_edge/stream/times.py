"""The time in a message."""

import math
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_LATEST = 2**62
"""In nanoseconds, the year 2116. Later times would overflow the grid."""


class TimeParser:
    """Reads ISO 8601, or seconds to nanoseconds since 1970. A time without an offset is in `zone`."""

    def __init__(self, zone: tzinfo) -> None:
        self._zone, self._newest = zone, 0

    def __call__(self, value: Any) -> int:
        """Nanoseconds since 1970, in whole microseconds. Raises ValueError."""
        try:
            if isinstance(value, datetime):
                time_ns = self._of(value)
            elif isinstance(value, str) and not value.replace(".", "").isdecimal():
                time_ns = self._of(datetime.fromisoformat(value))
            else:
                number = float(value)  # its size tells its unit
                time_ns = round(number / 1000 ** max(0, int(math.log10(number) - 8) // 3) * 1e6) * 1000
        except (ValueError, TypeError, OverflowError):
            time_ns = -1
        if not 0 <= time_ns < _LATEST:
            raise ValueError(f"`{str(value)[:40]}` is no time in ISO 8601, or since 1970")
        return time_ns

    def _of(self, time: datetime) -> int:
        if time.tzinfo:
            return _since_1970(time)
        # In the hour that comes twice, the pass that is nearer to the last record is meant.
        passes = (_since_1970(time.replace(tzinfo=self._zone, fold=fold)) for fold in (0, 1))
        self._newest = min(passes, key=lambda each: abs(each - self._newest))
        return self._newest


def _since_1970(time: datetime) -> int:
    return (time - EPOCH) // _MICROSECOND * 1000


def offset_in_words(lag: float) -> str:
    """Some seconds behind, or with a minus ahead of, something that the caller names."""
    units = [("years", 365 * 86_400), ("days", 86_400), ("h", 3600), ("min", 60)]
    unit, size = next(((unit, size) for unit, size in units if abs(lag) >= 2 * size), ("s", 1))
    return f"{abs(lag) / size:.1f} {unit} {'behind' if lag >= 0 else 'ahead of'}"
