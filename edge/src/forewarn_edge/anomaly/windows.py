"""The recent past of each row, as the anomaly checks see it. Only rows in which the machine runs are used."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from forewarn_edge.grid import FAR_FUTURE, Floats, Ints, Mask, SensorFrame, latest

BLOCKS = 7
"""A slow figure is the median over so many finished blocks, so that a short event leaves no trace in it."""
_CELLS_AT_ONCE = 500_000


class Spans(BaseModel, frozen=True):
    """How far back the checks look."""

    short: int
    """The rows of a sensor's present value. Its roughness, and a block of its recent level, take twice as many."""
    slow: int
    """The steps in a block of the slow checks."""
    start_up: int
    """The steps after a stop or a gap that count as starting up."""

    @property
    def context(self) -> int:
        """How many earlier rows a row's score can depend on."""
        return max(self.start_up, (BLOCKS + 1) * max(2 * self.short, self.slow)) + 1


@dataclass(frozen=True)
class Blocks:
    """Means over blocks of steps. Blocks are fixed on the time grid, so a device gets the same ones as the plant."""

    means: Floats
    """Blocks by sensors. NaN where a sensor had no reading while the machine ran."""
    earlier: Ints
    """For each block, the `BLOCKS` before it, or -1 for one that is too old or lies beyond a gap."""
    of_row: Ints

    @classmethod
    def of(cls, rows: SensorFrame, values: Floats, length: int, at: Ints) -> Self:
        """Cut `values`, which are rows by sensors, into blocks of `length` steps, for the rows at `at`."""
        number = rows.steps // length
        begins = rows.stretch_start == np.arange(len(rows))
        begins[1:] |= number[1:] > number[:-1]
        first, known = np.flatnonzero(begins), ~np.isnan(values)
        sums = np.add.reduceat(np.where(known, values, 0), first, dtype=np.float64)
        earlier = np.arange(len(first))[:, None] - np.arange(1, BLOCKS + 1)
        before = first[np.maximum(earlier, 0)]
        is_near = (before >= rows.stretch_start[first, None]) & (number[first, None] - number[before] <= BLOCKS)
        means = _ratio(sums, np.add.reduceat(known, first, dtype=np.int64))
        return cls(means, np.where(is_near & (earlier >= 0), earlier, -1), first.searchsorted(at, "right") - 1)

    def median(self, by_block: Floats) -> Floats:
        """For each row, the median of a figure over its earlier blocks. NaN if most of them lack it."""
        needed, place = np.unique(self.of_row, return_inverse=True)
        earlier = self.earlier[needed]
        ordered = np.sort(np.where(earlier[..., None] < 0, np.nan, by_block[earlier]), axis=1)  # NaN sorts last
        count = np.count_nonzero(~np.isnan(ordered), axis=1, keepdims=True)
        low, high = (np.take_along_axis(ordered, middle, axis=1) for middle in ((count - 1) // 2, count // 2))
        return np.where(count > BLOCKS // 2, (low + high) / 2, np.nan)[place, 0]


@dataclass(frozen=True)
class Windows:
    """Figures for some rows, each as rows by sensors. NaN means that there is too little to tell."""

    now: Floats
    """The mean of the last few readings."""
    roughness: Floats
    """The mean size of the changes from row to row."""
    recent: Floats
    """The level of a little while ago."""
    age: Ints
    """For each row, the steps since the machine started. The first row of a table does not count as a start."""
    slow: Blocks

    def __getitem__(self, part: slice | Ints | Mask) -> Self:
        slow = replace(self.slow, of_row=self.slow.of_row[part])
        return type(self)(self.now[part], self.roughness[part], self.recent[part], self.age[part], slow)

    @classmethod
    def joined(cls, parts: Sequence["Windows"]) -> Self:
        """The rows of several, one after the other."""
        offsets = np.cumsum([0, *(len(part.slow.means) for part in parts[:-1])])
        shifted = list(zip((part.slow for part in parts), offsets, strict=True))
        slow = Blocks(
            np.concatenate([blocks.means for blocks, _ in shifted]),
            np.concatenate([np.where(blocks.earlier < 0, -1, blocks.earlier + offset) for blocks, offset in shifted]),
            np.concatenate([blocks.of_row + offset for blocks, offset in shifted]),
        )
        by_row = ("now", "roughness", "recent", "age")
        return cls(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in by_row}, slow=slow)


def windows_of(
    rows: SensorFrame, sensors: list[str], running: Mask, spans: Spans, at: Ints, hidden: Mask | None = None
) -> Iterator[Windows]:
    """The windows of the rows at `at`, a part at a time, so that memory does not grow with their number.

    The readings of `hidden` rows count as missing.
    """
    while len(at):
        count = at.searchsorted(at[0] + max(4 * spans.context, _CELLS_AT_ONCE // len(sensors)))
        # A reading stands in for missing ones, so the oldest row of the context has a past of its own.
        part = slice(max(0, at[0] - spans.context - rows.stale_after), at[count - 1] + 1)
        recent, shown = rows[part], running[part] if hidden is None else running[part] & ~hidden[part]
        values = np.where(shown[:, None], recent.matrix(sensors), np.float32(np.nan))
        yield _windows(recent, values, running[part], spans, at[:count] - part.start)
        at = at[count:]


def _windows(rows: SensorFrame, values: Floats, running: Mask, spans: Spans, at: Ints) -> Windows:
    run_start = np.maximum(rows.stretch_start, latest(~running) + 1)
    changes = np.abs(np.diff(values, axis=0, prepend=np.float32(np.nan)))
    changes[run_start == np.arange(len(rows))] = np.nan
    start, recent = run_start[at], Blocks.of(rows, values, 2 * spans.short, at)
    return Windows(
        now=_trailing_mean(values, at, start, spans.short),
        roughness=_trailing_mean(changes, at, start, 2 * spans.short),
        recent=recent.median(recent.means),
        age=np.where(start > 0, rows.steps[at] - rows.steps[start], FAR_FUTURE),
        slow=Blocks.of(rows, values, spans.slow, at),
    )


def _trailing_mean(values: Floats, at: Ints, run_start: Ints, length: int) -> Floats:
    """It is NaN until over half of the window has readings, and when the row itself has none."""
    skipped = max(0, at[0] + 1 - length)
    values, at, first = values[skipped:], at - skipped, np.maximum(at + 1 - length, run_start) - skipped
    known = ~np.isnan(values)
    sums = _window_sums(np.where(known, values, 0).astype(np.float64), first, at + 1)
    counts = _window_sums(known.astype(np.int16), first, at + 1)
    return np.where(known[at] & (counts > length // 2), _ratio(sums, counts), np.nan)


def _window_sums(values: NDArray[Any], first: Ints, after: Ints) -> NDArray[Any]:
    """Each is made of sums over 1, 2, 4, ... rows. A running total would lose its precision to one absurd reading."""
    sums, lengths, width = np.zeros_like(values, shape=(len(first), values.shape[1])), after - first, 1
    while True:
        if (uses := np.flatnonzero(lengths & width)).size:
            sums[uses] += values[after[uses] - (lengths[uses] & (2 * width - 1))]
        if 2 * width > lengths.max():
            return sums
        values, width = values[:-width] + values[width:], 2 * width


def _ratio(sums: Floats, counts: Floats | Ints) -> Floats:
    return np.divide(sums, counts, out=np.full(sums.shape, np.nan, np.float32), where=counts > 0, casting="same_kind")
