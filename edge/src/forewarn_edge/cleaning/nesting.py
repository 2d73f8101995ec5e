"""Nested JSON records as flat rows."""

from typing import Any

from forewarn_edge.cleaning.names import name_key

_CONTAINERS = ("values", "data", "payload", "fields", "readings", "measurements", "metrics", "sensors", "tags")
"""Keys that only hold a record's readings, and so are no part of their names."""


class SeveralLists(ValueError):
    """A record has more than one list of records, so its rows are not defined. The argument is the key of one."""


def flattened(record: dict[str, Any], prefix: str = "") -> list[dict[str, Any]]:
    """A record without nesting. Inner keys are joined with dots, and a list of records gives a row for each."""
    own = {prefix + key: value for key, value in record.items() if not _nested(value)}
    rows = [own]
    for key, value in record.items():
        if inner := _nested(value):
            inner_prefix = prefix if name_key(key) in _CONTAINERS or isinstance(value, list) else f"{prefix}{key}."
            parts = [row for each in inner for row in flattened(each, inner_prefix)]
            if len(rows) > 1 and len(parts) > 1:
                raise SeveralLists(key)
            rows = [row | part for row in rows for part in parts]
    return rows


def _nested(value: Any) -> list[dict[str, Any]]:
    """The records inside a value, if it holds nothing else."""
    inner = value if isinstance(value, list) else [value]
    return inner if all(isinstance(each, dict) for each in inner) else []
