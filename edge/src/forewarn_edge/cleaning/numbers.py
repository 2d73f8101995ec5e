"""From one text to a number: decimal commas, units, switches, and words and values for "no reading"."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

SWITCH = {"true": 1.0, "false": 0.0, "on": 1.0, "off": 0.0, "yes": 1.0, "no": 0.0}
WORDS = {
    **SWITCH,
    **dict.fromkeys(["running", "run", "open", "opened", "active", "loaded", "enabled", "ein"], 1.0),
    **dict.fromkeys(["stopped", "stop", "closed", "inactive", "unloaded", "disabled", "aus"], 0.0),
}
"""The words of switches, and those for a state that is on or off."""
LARGEST = 1e30
"""Anything beyond this is a logger's way of saying that it has no reading."""
_INTEGER_ENDS = (3276.7, 3276.8, 32767, 32768, 6553.5, 65535, 2**31 - 1, 2**31, 2**32 - 1)
SENTINELS = (888.8, 999.9, 999, 9999, 9999.9, 99999, 999999, *_INTEGER_ENDS)
"""What loggers write, with either sign, for a probe that is open or absent."""
NEGATIVE_SENTINELS = (-99, -99.9, *(-size for size in SENTINELS))
"""A valve may well be 99% open, so the first two count only with this sign."""

_NUMBER = re.compile(r"([+-]?(?:\d[\d.,'\u2019]*|[.,]\d+)(?:[ \xa0\u202f]\d{3}[\d.,]*)*(?:e[+-]?\d+)?)\s*(.*)")
_SIGN = re.compile(r"^([+-])\s+(?=\d)")
_MINUS = re.compile(r"^(?:[\u2212\u2013](.*)|\(([\d.,]+)\)|([\d.,]+)-)$")
"""As typeset, as accountants write it, and as some controllers do."""
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def normalised(text: str) -> str:
    """A cell in lower case, with its sign at the start. The other functions here take such texts."""
    return _SIGN.sub(r"\1", _MINUS.sub(r"-\1\2\3", text.strip().casefold()))


def split_unit(text: str) -> tuple[str, str] | None:
    """The number that a text starts with, and what follows it."""
    return (match[1], match[2]) if (match := _NUMBER.fullmatch(text)) else None


def is_unit(suffix: str) -> bool:
    """Whether what follows a number can be a unit, unlike the rest of a date or a version."""
    return not re.match(r"[\d:/.,_-]", suffix)


def unit_ratio(unit: str, base: str) -> float | None:
    """How many of the `base` unit make one `unit`, or None if that is not known. Case is lost, so `m` may be mega."""
    for one, other, ratio in [(unit, base, 1000.0), (base, unit, 0.001)]:
        if other and (one == f"k{other}" or (one, other) in [("bar", "mbar"), ("a", "ma")]):
            return ratio
    return 1.0 if unit == base else None


def is_ambiguous(number: str) -> bool:
    """Whether a number such as 1,234 could be a decimal or a thousand."""
    return bool(_EITHER.fullmatch(number))


def decimal_of(number: str) -> str | None:
    """The decimal mark, if a number shows it: 0,5 and 1.234,5 do, but 1,234 does not."""
    marks = re.findall(r"[.,]", number)
    if not marks or is_ambiguous(number):
        return None
    if marks.count(marks[-1]) == 1:
        return marks[-1]
    grouped = re.fullmatch(r"[+-]?\d{1,3}([.,]\d{3})+", number)  # unlike a date or a version
    return {".": ",", ",": "."}[marks[-1]] if grouped else None


def to_number(
    text: str, parts: tuple[str, str] | None, unit: str, decimal: str | None, words: Mapping[str, float]
) -> float | None:
    """A text as a number in the sensor's `unit`, or NaN. None if that depends on a decimal mark that is not known.

    `parts` is what `split_unit` makes of the text.
    """
    if parts is None or (scale := unit_ratio(parts[1] or unit, unit)) is None:
        return words.get(text, math.inf if text.lstrip("+-") in ("inf", "infinity") else math.nan)
    number = parts[0]
    if decimal is None and "," in number and is_ambiguous(number):
        return None
    whole, _, fraction = number.partition(decimal_of(number) or decimal or ".")
    if re.fullmatch(r"[+-]?\d{1,3}(\D\d{3})+", whole):
        whole = re.sub(r"[^\d+-]", "", whole)
    try:
        return float(f"{whole}.{fraction}" if fraction else whole) * scale
    except ValueError:
        return math.nan


def missing_numbers(missing: Iterable[str]) -> list[float]:
    """The numbers among the entries of a `missing` key."""
    texts = (text.strip().casefold() for text in missing)
    return [float(text.replace(",", ".")) for text in texts if re.fullmatch(r"[+-]?\d+([.,]\d+)?(e[+-]?\d+)?", text)]


def is_far(size: Any, largest: float) -> Any:
    """Whether a sentinel of this size means a broken probe, given the sensor's `largest` other reading.

    `size` is a number without its sign, or an array of them.
    """
    return (size > 10 * largest) & (largest > 0)


def is_far_below(value: Any, lowest: float, largest: float) -> Any:
    """Whether a negative sentinel means a broken probe, since the other readings are not nearly as far below zero."""
    return (value < 10 * min(lowest, 0)) & (largest > 0)
