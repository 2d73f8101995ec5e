"""Nested JSON records as flat rows."""

from typing import Any

from forewarn_edge.cleaning.names import name_key

_CONTAINERS = ("values", "data", "payload", "fields", "readings", "measurements", "metrics", "sensors", "tags")
"""Keys that only hold a record's readings, and so are no part of their names."""


class AmbiguousRecord(ValueError):
    """A record cannot be made flat without a guess."""


def flattened(record: dict[str, Any], prefix: str = "") -> list[dict[str, Any]]:
    """A record without nesting. Inner keys are joined with dots, and a list of records gives a row for each.

    An inner field takes the place of an outer one with its name, as a reading's time does that of its message.
    """
    own = {prefix + key: value for key, value in record.items() if not _nested(value)}
    rows: list[dict[str, Any]] = [{}]
    for key, value in record.items():
        if inner := _nested(value):
            inner_prefix = prefix if name_key(key) in _CONTAINERS or isinstance(value, list) else f"{prefix}{key}."
            parts = [row for each in inner for row in flattened(each, inner_prefix)]
            if len(rows) > 1 and len(parts) > 1:
                raise AmbiguousRecord(f"a record has several lists of records, such as `{key}`")
            rows = [_joined(row, part, key) for row in rows for part in parts]
    return [own | row for row in rows]


def _joined(row: dict[str, Any], part: dict[str, Any], key: str) -> dict[str, Any]:
    if clash := next((name for name in part if name in row and row[name] != part[name]), None):
        raise AmbiguousRecord(f"a record has two values of `{clash}`, one of them in `{key}`")
    return row | part


def _nested(value: Any) -> list[dict[str, Any]]:
    """The records inside a value, if it holds nothing else."""
    inner = value if isinstance(value, list) else [value]
    return inner if all(isinstance(each, dict) for each in inner) else []
