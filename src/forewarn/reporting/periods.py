"""The period that a page shows: what a person asked for, and the ways to move from there."""

from dataclasses import dataclass
from datetime import timezone, tzinfo
from typing import Self
from urllib.parse import urlencode

from forewarn.errors import UsageError
from forewarn.times import DAY, SECOND, parse_time, to_datetime

_CLOSEST = 3 * SECOND
_FOLD_SHOWS = 30 * DAY
"""In a longer chart, the hour that is repeated or skipped when the clocks change is too narrow to see."""


@dataclass(frozen=True)
class ShownPeriod:
    """From `start` until just before `end`, in nanoseconds since 1970."""

    start: int
    end: int
    zone: tzinfo

    @classmethod
    def parse(cls, start: str, end: str, data: Self, default_length: int) -> Self:
        """The period between two typed times, less any part outside the `data`. Without either, the newest part."""
        first, last = (parse_time(text, data.zone) if text.strip() else None for text in (start, end))
        if first is not None and last is not None and last <= first:
            raise UsageError(f"The period must end after it begins, and `{end}` is not after `{start}`.")
        if last is None:
            last = data.end if first is None else first + default_length
        if first is None:
            first = last - default_length
        if first < data.end and last > data.start:
            first, last = max(first, data.start), min(last, data.end)
        return cls(first, last, data.zone)

    @property
    def length(self) -> int:
        return self.end - self.start

    @property
    def axis_zone(self) -> tzinfo:
        """The zone of a chart's axis. If the clocks change within it, the first offset stays, or time would jump."""
        first, last = (to_datetime(time).astimezone(self.zone).utcoffset() for time in (self.start, self.end))
        return timezone(first) if first is not None and first != last and self.length <= _FOLD_SHOWS else self.zone

    @property
    def axis_offset(self) -> str:
        """What must follow a time that is read off the axis, such as `+0100`. Empty if it is in the plant's zone."""
        return "" if self.axis_zone is self.zone else f"{to_datetime(self.start).astimezone(self.axis_zone):%z}"

    @property
    def query(self) -> str:
        """The period in a link."""
        first, last = (to_datetime(time).astimezone(self.zone).isoformat() for time in (self.start, self.end))
        return urlencode({"from": first, "to": last})

    def widened(self, span: int) -> Self:
        """With a span added on each side."""
        return type(self)(self.start - span, self.end + span, self.zone)

    def neighbours(self, data: Self, longest: int) -> dict[str, Self]:
        """The periods that a page links to, by the links' text."""
        period, zone, length = type(self), self.zone, self.length
        found = {}
        if self.start > data.start:
            found["Earlier"] = period(self.start - length, self.start, zone)
        if self.end < data.end:
            found["Later"] = period(self.end, self.end + length, zone)
        if length >= _CLOSEST:
            found["Closer"] = self.widened(-length // 3)
        if length < min(data.length, longest):
            found["Wider"] = self.widened(min(length, (longest - length) // 2))
        if self.end != data.end:
            found["Newest"] = period(data.end - min(length, longest), data.end, zone)
        if length < data.length <= longest:
            found["All"] = data
        return found
