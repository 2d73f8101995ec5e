"""From a record to a time and some values, by the rules that the plant applies to a row of a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from forewarn_edge.cleaning import code_key, name_key, quality
from forewarn_edge.metadata import InputSchema
from forewarn_edge.stream.times import TimeParser
from forewarn_edge.stream.values import ValueCleaner
from forewarn_edge.zones import parse_zone

Reading = tuple[int, dict[str, Any]]
"""A time in nanoseconds, and raw values by the sensors' keys."""
MAX_SENSORS = 2000
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)
"""What reading a record of the wrong shape can raise."""
_MAX_CODES = 300


@dataclass
class _Flag:
    """A quality flag in records of one shape, and what its values have shown so far."""

    name: str
    rates: list[str]
    good: set[str] | None
    """None unless the config names them."""
    codes: set[str] = field(default_factory=set)
    is_boolean: bool = False


@dataclass(frozen=True)
class _Shape:
    """What each field is for, in records that have the same fields."""

    time: str
    where: list[tuple[str, str]]
    flags: list[_Flag]
    name_and_value: tuple[str, str] | None
    sensors: list[tuple[str, str]]
    """The field and the key of each sensor in a wide record."""


class RecordParser:
    """Reads wide and change-only records."""

    def __init__(self, input_schema: InputSchema) -> None:
        self._schema, self._time = input_schema, TimeParser(parse_zone(input_schema.timezone))
        self._aliases = {name_key(old): name_key(new) for old, new in input_schema.aliases.items()}
        self.key = lru_cache(maxsize=2 * MAX_SENSORS)(self._key)
        """The key of a sensor, by any spelling of its name or of an alias."""
        self.spellings: dict[str, str] = {}
        """By key, the first spelling of each sensor."""
        self._shape = lru_cache(maxsize=2 * MAX_SENSORS)(self._shape_of)
        self.cleaner = lru_cache(maxsize=2 * MAX_SENSORS)(self._cleaner)
        """By a sensor's key, what turns its raw values into numbers."""
        self._ranges = {name_key(name): bounds for name, bounds in input_schema.ranges.items()}
        self._own_missing = {name_key(name): missing for name, missing in input_schema.sensor_missing.items()}

    def read(self, record: Mapping[str, Any]) -> Reading | None:
        """A record's reading, or None if `where` leaves it out. Raises one of MALFORMED."""
        shape = self._shape(tuple(record))
        for name, wanted in shape.where:
            if code_key(str(record[name])) != wanted:
                return None
        time_ns = self._time(record[shape.time])
        for flag in shape.flags:
            if self._is_bad(flag, record, is_wide=not shape.name_and_value):
                record = {**record, **dict.fromkeys(flag.rates, quality.BAD)}
        if shape.name_and_value:
            name, value = shape.name_and_value
            return time_ns, {self.key(str(record[name])): record[value]}
        return time_ns, {key: record[name] for name, key in shape.sensors}

    def _cleaner(self, key: str) -> ValueCleaner:
        missing = [*self._schema.missing, *self._own_missing.get(key, [])]
        return ValueCleaner(missing, *self._ranges.get(key, (None, None)), self._schema.decimal)

    def _key(self, name: str) -> str:
        key = name_key(name)
        key = self._aliases.get(key, key)
        if len(self.spellings) < MAX_SENSORS:
            self.spellings.setdefault(key, name.strip())
        return key

    def _shape_of(self, fields: tuple[str, ...]) -> _Shape:
        """A record without a `where` field is taken as this machine's, since its topic may be the machine's own."""
        schema, by_key = self._schema, {name_key(name): name for name in fields}
        time = by_key.get(name_key(schema.time)) or by_key.get("timestamp")
        if time is None:
            raise ValueError(f"it has no `{schema.time}`")
        where = [
            (by_key[key], code_key(code)) for name, code in schema.where.items() if (key := name_key(name)) in by_key
        ]
        others = [name for name in fields if name != time and name not in dict(where)]
        name, value = by_key.get(name_key(schema.name)), by_key.get(name_key(schema.value))
        if name and value:
            return _Shape(time, where, self._flags(others), (name, value), [])
        return _Shape(time, where, self._flags(others), None, [(name, self.key(name)) for name in others])

    def _flags(self, names: list[str]) -> list[_Flag]:
        configured, value = self._schema.quality, self._schema.value
        if configured is None:
            return [
                _Flag(name, quality.flagged(names, name, value, False), None) for name in names if quality.is_flag(name)
            ]
        good = {name_key(name): set(map(code_key, codes)) for name, codes in configured.items()}
        flags = [name for name in names if name_key(name) in good]
        return [_Flag(name, quality.flagged(names, name, value, True), good[name_key(name)]) for name in flags]

    def _is_bad(self, flag: _Flag, record: Mapping[str, Any], is_wide: bool) -> bool:
        text = "" if record[flag.name] is None else str(record[flag.name]).casefold()
        if not (code := code_key(text)):
            return False
        if flag.good is not None:
            return code not in flag.good
        flag.is_boolean |= text in ("true", "false")
        if len(flag.codes) < _MAX_CODES:
            flag.codes.add(code)
        zero_is_bad = (
            code == "0"
            and quality.says_valid(flag.name, flag.is_boolean)
            and quality.is_coded(flag.name, flag.codes, record, self._schema.value, is_wide)
        )
        return code in quality.bad_codes(flag.codes | {code}, zero_is_bad)
