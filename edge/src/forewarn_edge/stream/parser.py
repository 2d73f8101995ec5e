"""From a message to a time and some readings."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

from forewarn_edge.cleaning import name_key
from forewarn_edge.cleaning.numbers import LARGEST, WORDS
from forewarn_edge.metadata import InputSchema
from forewarn_edge.zones import parse_zone

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_WORDS = WORDS
_ANY, _MICROSECOND = (-LARGEST, LARGEST), timedelta(microseconds=1)


class RecordParser:
    """Reads wide and change-only records, and cleans their values as ingest does."""

    def __init__(self, input_schema: InputSchema) -> None:
        aliases = {name_key(old): name_key(new) for old, new in input_schema.aliases.items()}
        self.key = lru_cache(maxsize=4096)(lambda name: aliases.get(name_key(name), name_key(name)))
        self._zone, self._newest = parse_zone(input_schema.timezone), 0
        self._time, self._name, self._value = map(name_key, (input_schema.time, input_schema.name, input_schema.value))
        self._missing = {
            number for text in input_schema.missing if not math.isnan(number := _number(text.replace(",", ".")))
        }
        self._ranges = {
            name_key(name): (-LARGEST if low is None else low, LARGEST if high is None else high)
            for name, (low, high) in input_schema.ranges.items()
        }

    def read(self, record: Mapping[str, Any]) -> tuple[int, dict[str, Any]]:
        """Nanoseconds, and raw values by key. Raises ValueError or the like if the record is malformed."""
        fields = dict(zip(map(self.key, record), record.values(), strict=True))
        time = self._nanoseconds(fields.pop(self._time if self._time in fields else "timestamp"))
        if self._name in fields and self._value in fields:
            return time, {self.key(fields[self._name]): fields[self._value]}
        return time, fields

    def number(self, key: str, value: Any) -> float:
        number = value if type(value) is float else _number(value)
        low, high = self._ranges.get(key, _ANY)
        return number if low <= number <= high and number not in self._missing else math.nan

    def _nanoseconds(self, value: Any) -> int:
        if not isinstance(value, str) or value.replace(".", "").isdecimal():
            number = float(value)  # seconds to nanoseconds since 1970; its size tells which
            time = EPOCH + timedelta(seconds=number / 1000 ** max(0, int(math.log10(number) - 8) // 3))
        else:
            time = datetime.fromisoformat(value)
        if time.tzinfo is None:
            # In the hour that comes twice, the pass that is nearer to the last record is meant.
            passes = (_since_1970(time.replace(tzinfo=self._zone, fold=fold)) for fold in (0, 1))
            self._newest = min(passes, key=lambda each: abs(each - self._newest))
            return self._newest
        return _since_1970(time)


def _since_1970(time: datetime) -> int:
    return (time - EPOCH) // _MICROSECOND * 1000


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return _WORDS.get(str(value).strip().casefold(), math.nan)
