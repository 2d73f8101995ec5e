"""Time zones by name or by offset."""

from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError


def parse_zone(name: str) -> tzinfo:
    """A time zone from its name, such as `Europe/Berlin`, or from an offset, such as `+01:00`."""
    try:
        if name.startswith(("+", "-")):
            return datetime.strptime(name, "%z").tzinfo or UTC
        return ZoneInfo(name)
    except (ValueError, OSError, ZoneInfoNotFoundError):
        raise ValueError(f'`{name}` is not a time zone. Write one like Europe/Berlin or "+01:00"') from None
