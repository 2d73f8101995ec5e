"""From columns of text to numbers. The rules for one cell are shared with the device, in `forewarn_edge.cleaning`."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forewarn.errors import AmbiguousValue
from forewarn_edge.cleaning.numbers import (
    LARGEST,
    NEGATIVE_SENTINELS,
    SENTINELS,
    SWITCH,
    WORDS,
    decimal_of,
    is_ambiguous,
    is_far,
    is_far_below,
    is_unit,
    missing_numbers,
    normalised,
    split_unit,
    to_number,
)
from forewarn_edge.grid import Floats, Ints, Mask

BLANK = ("", "-", "--", "---", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unavailable")
OUTAGE = (
    *("bad", "bad input", "bad data", "bad total", "i/o timeout", "no data", "no result", "no sample", "comm fail"),
    *("scan off", "shutdown", "pt created", "intf shut", "calc failed", "not connect", "configure", "arc off-line"),
    *("over range", "under range", "out of serv", "failed", "invalid data", "unit down", "burnout"),
    *("#value!", "#div/0!"),
)
"""What historians write when they lose a sensor. It is counted, but says nothing against the file."""

_COMMON_BLANKS = pa.array(["", "UNAVAILABLE", "NA", "N/A", "null", "NULL"])
_ERROR_CODE = re.compile(r"\[-\d+\] .*")


@dataclass(frozen=True)
class Numbers:
    """A column as numbers, with NaN for every cell that gives none, and the reasons."""

    values: Floats
    garbled: Mask
    """Text where a number should be."""
    lost: Mask
    """Outages, and infinities."""


class NumericColumn:
    """One sensor's cells. Plain numbers take the fast path; anything else is read once per distinct text."""

    def __init__(
        self, column: pa.ChunkedArray, lines: Ints, missing: list[str], is_declared: bool, holds: bool
    ) -> None:
        """`is_declared` says that the config names it as a sensor, and `holds` that only its changes are recorded."""
        self.column, self.lines, self._is_declared, self._holds = column, lines, is_declared, holds
        self._missing = {text.strip().casefold() for text in missing}
        self._typed = not pa.types.is_string(column.type)

    def numbers(self, file_decimal: Callable[[], str | None]) -> Numbers:
        """`file_decimal` is asked only if this column cannot tell its own decimal mark."""
        decimal = self.decimal or (file_decimal() if self._undecided else ".")
        if decimal is None:
            self._refuse_thousands()
        if self._plain is not None and (self._typed or decimal != ","):
            values, garbled, lost = self._plain, *np.zeros((2, len(self._plain)), bool)
        else:
            texts, which = self._distinct
            unit = self.unit
            values = np.array([self._number(text, unit, decimal) for text in texts], float)[which]
            lost = np.array([text in OUTAGE or bool(_ERROR_CODE.fullmatch(text)) for text in texts], bool)[which]
            garbled = np.isnan(values) & ~lost & ~np.isin(texts, [*BLANK, *self._missing])[which]
        absent = np.isin(values, missing_numbers(self._missing)) if self._missing else False
        lost = lost | ((np.abs(values) > LARGEST) | _far_sentinels(values)) & ~absent
        return Numbers(np.where(lost | absent, np.nan, values) if np.any(lost | absent) else values, garbled, lost)

    @cached_property
    def decimal(self) -> str | None:
        """The decimal mark, if the column shows it: 0,5 and 1.234,5 do, but 1,234 does not."""
        if self._typed:
            return None
        if self._plain is not None:
            small_or_short = (np.abs(self._plain) < 1) | (np.abs(self._plain) >= 1000)
            proof = (self._plain % 1 > 0) & small_or_short
            return "." if proof.any() or any(map(decimal_of, self.column[:200].drop_null().to_pylist())) else None
        votes = Counter(decimal_of(number) for number, _ in self._split.values())
        return max(".,", key=votes.__getitem__) if votes["."] or votes[","] else None

    @property
    def _undecided(self) -> bool:
        if self._plain is not None:
            return not self._typed and pc.any(pc.match_substring(self.column, ".")).as_py()
        return any(is_ambiguous(number) for number, _ in self._split.values())

    @cached_property
    def _plain(self) -> Floats | None:
        column = self.column
        if not self._typed:
            if pc.any(blank := pc.is_in(column, _COMMON_BLANKS)).as_py():
                column = pc.if_else(blank, None, column)
        elif pa.types.is_float32(column.type):
            column = column.cast(pa.string())  # 0.1, not 0.10000000149
        try:
            column[:50].cast(pa.float64(), safe=False)  # a cast that fails is slow, so try a few first
            return column.cast(pa.float64(), safe=False).to_numpy()
        except pa.ArrowInvalid:
            return None

    @cached_property
    def _distinct(self) -> tuple[list[str], Ints]:
        encoded = self.column.fill_null("").combine_chunks().dictionary_encode()
        return list(map(normalised, encoded.dictionary.to_pylist())), encoded.indices.to_numpy()

    @cached_property
    def _split(self) -> dict[str, tuple[str, str]]:
        """The number and the unit of each text that starts with a number."""
        return {text: parts for text in self._distinct[0] if (parts := split_unit(text))}

    @cached_property
    def unit(self) -> str:
        """The unit after its numbers, in lower case. Most must have it: `12abc` among plain numbers is not twelve."""
        if self._plain is not None:
            return ""
        units = Counter(unit for _, unit in self._split.values())
        unit = units.most_common(1)[0][0] if units else ""
        return unit if is_unit(unit) else ""

    @cached_property
    def _words(self) -> dict[str, float]:
        """The words that stand for 0 and 1. States count only in a declared sensor, or if the column has no others."""
        texts = set(self._distinct[0]) - {*BLANK, *OUTAGE}
        # On a quiet day, a mode with many values may record only `STOPPED`.
        is_switch = texts <= WORDS.keys() and (not self._holds or len({WORDS[text] for text in texts}) == 2)
        return WORDS if self._is_declared or is_switch else SWITCH

    def _refuse_thousands(self) -> None:
        """Refuse a column that goes from 997 to 1.000, unless something says which mark is the decimal one."""
        if self._plain is None:
            return
        has_point = pc.match_substring(self.column, ".").fill_null(False).to_numpy()
        whole, pointed = np.abs(self._plain[~has_point]), np.abs(self._plain[has_point])
        if np.count_nonzero(whole >= 100) > len(whole) / 2 and pointed.max() < 10:
            row = int(has_point.argmax())
            cause = f"`{self.column[row]}` could be a decimal or a thousand. If it is a decimal, write `.` below."
            raise AmbiguousValue(cause, int(self.lines[row]), {"decimal": ","})

    def _number(self, text: str, unit: str, decimal: str | None) -> float:
        number = to_number(text, self._split.get(text), unit, decimal, self._words)
        if number is None:
            texts, which = self._distinct
            raise AmbiguousValue(
                f"`{self._split[text][0]}` could be a decimal or a thousand. "
                'Set `decimal: ","` or `decimal: "."` on its source.',
                int(self.lines[np.argmax(which == texts.index(text))]),
            )
        return number


def _far_sentinels(values: Floats) -> Mask:
    """The values that loggers use for a broken probe, where they are ten times as far out as any other reading."""
    sizes = np.abs(values)
    if not np.count_nonzero((sizes >= min(SENTINELS)) | (values <= max(NEGATIVE_SENTINELS))):
        return np.zeros(len(values), bool)
    is_high, is_low = np.isin(values, SENTINELS), np.isin(values, NEGATIVE_SENTINELS)
    others = values[~(is_high | is_low)]
    lowest, largest = np.fmin.reduce(others, initial=0), np.fmax.reduce(np.abs(others), initial=0)
    return (is_high & is_far(values, largest)) | (is_low & is_far_below(values, lowest, largest))
