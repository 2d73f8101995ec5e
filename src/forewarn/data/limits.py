"""The largest file that is read. Each limit is far above real use."""

from forewarn.errors import BadFile

FILE_BYTES = 2 * 1024**3
"""Packed or unpacked."""
SENSORS = 2_000


def check_size(size: int) -> None:
    if size > FILE_BYTES:
        raise BadFile(f"it holds more than the limit of {FILE_BYTES / 1024**3:g} GB. Split it, by day or month.")


def check_sensors(count: int) -> None:
    if count > SENSORS:
        raise BadFile(f"it has {count:,} columns or sensors, and the limit is {SENSORS:,}. Export fewer.")
