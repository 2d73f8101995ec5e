"""One sensor's values, cleaned as they come by the rules that the plant applies to its column."""

import math
from collections.abc import Iterable
from typing import Any

from forewarn_edge.cleaning import numbers

_SENTINELS, _NEGATIVE_SENTINELS = frozenset(numbers.SENTINELS), frozenset(numbers.NEGATIVE_SENTINELS)


class ValueCleaner:
    """Turns a sensor's raw values into numbers, with NaN for no reading.

    What the plant learns from a whole column, such as its unit, this learns from the values so far.
    """

    __slots__ = ("_decimal", "_high", "_largest", "_low", "_lowest", "_missing", "_trained_largest", "_unit")

    def __init__(self, missing: Iterable[str], low: float | None, high: float | None, decimal: str | None) -> None:
        self._missing, self._decimal = frozenset(numbers.missing_numbers(missing)), decimal
        self._low, self._high = -numbers.LARGEST if low is None else low, numbers.LARGEST if high is None else high
        self._unit: str | None = None
        self._largest = self._trained_largest = self._lowest = 0.0

    def expect(self, low: float, high: float) -> None:
        """Note the sensor's range in training, so that a sentinel such as -9999 stands out from the first value."""
        self._trained_largest = max(abs(low), abs(high))
        self._lowest = min(self._lowest, low)

    def clean(self, value: Any) -> float:
        """The reading, or NaN."""
        number = value if type(value) is float else self._number(value)
        if not self._low <= number <= self._high or number in self._missing:
            return math.nan
        if number < self._lowest:
            if number not in _NEGATIVE_SENTINELS:
                self._lowest = number
            elif numbers.is_far_below(number, self._lowest, max(self._largest, self._trained_largest)):
                return math.nan
            else:
                return number
        if (size := abs(number)) > self._largest:
            if size not in _SENTINELS:
                self._largest = size
            elif numbers.is_far(size, max(self._largest, self._trained_largest)):
                return math.nan
        return number

    def _number(self, value: Any) -> float:
        if self._decimal != "," or not isinstance(value, str):
            try:
                return float(value)
            except (TypeError, ValueError, OverflowError):
                pass
        text = numbers.normalised(str(value))
        if parts := numbers.split_unit(text):
            self._decimal = numbers.decimal_of(parts[0]) or self._decimal
            if self._unit is None and numbers.is_unit(parts[1]):
                # After plain numbers, `12abc` is not twelve.
                self._unit = "" if self._largest else parts[1]
        number = numbers.to_number(text, parts, self._unit or "", self._decimal, numbers.WORDS)
        return math.nan if number is None else number
