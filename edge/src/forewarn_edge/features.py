"""What a model is shown of a row and its past.

A feature is a fixed series of float32 operations on the steps before its row. Running totals would be
as fast, but their rounding depends on where the data starts. This way a night's batch and a device's
stream give the same bits, and a tree cannot branch differently at the machine.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from forewarn_edge.grid import Floats, Ints, Mask, SensorFrame

Statistic = Literal["value", "change", "mean", "roughness", "since rise", "since fall"]
Tensors = dict[str, Any]
"""What a graph is given, by name: `inputs`, and for blocks of steps the `places` of the rows that were asked for."""
_CHUNK_CELLS = 2**18
_FEW_ROWS, _LINES_AT_ONCE = 256, 24


class RowFeatures(BaseModel):
    """The row alone, as in the compressor paper."""

    kind: Literal["current"] = "current"
    sensors: list[str]

    @property
    def context(self) -> int:
        """How many earlier steps a row's input depends on."""
        return 0

    @cached_property
    def names(self) -> list[str]:
        """The name of each feature."""
        return self.sensors

    @property
    def shape(self) -> tuple[str | int, ...]:
        """The shape of the graph's input."""
        return "rows", len(self.names)

    def tensors(self, rows: SensorFrame, at: Ints) -> Tensors:
        """The graph's input for the rows at some positions."""
        return {"inputs": self.matrix(rows, at)}

    def matrix(self, rows: SensorFrame, at: Ints) -> Floats:
        """The features of the rows at some positions, which must be in order."""
        if len(at) == 1 and len(rows) <= _FEW_ROWS:
            return self._columns(rows, at).T.astype(np.float32, copy=False)
        matrix = np.empty((len(at), len(self.names)), np.float32)
        for part, recent, places in chunks(rows, at, self.context, _CHUNK_CELLS // len(self.sensors)):
            _transpose(self._columns(recent, places), out=matrix[part])
        return matrix

    def columns(self, rows: SensorFrame, at: Ints) -> Floats:
        """The same as `matrix`, with a line for each feature."""
        columns = np.empty((len(self.names), len(at)), np.float32)
        for part, recent, places in chunks(rows, at, self.context, _CHUNK_CELLS // len(self.sensors)):
            columns[:, part] = self._columns(recent, places)
        return columns

    def _columns(self, rows: SensorFrame, at: Ints) -> Floats:
        return rows.matrix(self.sensors).T.take(at, axis=1)


class WindowFeatures(RowFeatures):
    """Each sensor's statistics over the last few steps. Widths are powers of two."""

    kind: Literal["windows"] = "windows"  # type: ignore[assignment]
    terms: list[tuple[Statistic, int]]

    @cached_property
    def context(self) -> int:
        return max(width for _, width in self.terms)

    @cached_property
    def names(self) -> list[str]:
        return [f"{sensor}: {statistic} {width}" for statistic, width in self.terms for sensor in self.sensors]

    def _columns(self, rows: SensorFrame, at: Ints) -> Floats:
        first, last = int(at[0]) - self.context, int(at[-1])
        if len(at) == 1 and first >= 0 and rows.steps[last] - rows.steps[first] == self.context:
            return self._of_last_row(rows.matrix(self.sensors)[first : last + 1])[:, None]
        source, places = lay_out(rows, self.context)
        values = _pick(rows.matrix(self.sensors).T, source)
        places = places[at]
        now = _pick(values, places)
        changes = np.diff(values, prepend=values[:, :1])
        sums, moves = _Sums(values), _Sums(np.abs(changes))
        statistics: dict[Statistic, Callable[[int], Floats]] = {
            "value": lambda _: now,
            "change": lambda width: now - _pick(values, places - width),
            "roughness": lambda width: _pick(moves.over(width), places) / width,
            "mean": lambda width: _pick(sums.over(width), places) / width,
            "since rise": lambda width: _pick(_steps_since(changes > 0, width), places),
            "since fall": lambda width: _pick(_steps_since(changes < 0, width), places),
        }
        return np.concatenate([statistics[statistic](width) for statistic, width in self.terms])

    def _of_last_row(self, window: Floats) -> Floats:
        """The same operations for one row alone, at the end of a window without holes: a device's usual case."""
        past = window[::-1].copy()
        now, changes = past[0], past[:-1] - past[1:]
        pairs = [np.concatenate([past[:-1], np.abs(changes)], axis=1)]
        columns = []
        for statistic, width in self.terms:
            if statistic == "value":
                columns.append(now)
            elif statistic == "change":
                columns.append(changes[0] if width == 1 else now - past[width])
            elif statistic in ("mean", "roughness"):
                sums = _first_sum(pairs, width)
                columns.append((sums[: len(now)] if statistic == "mean" else sums[len(now) :]) / width)
            else:
                flags = np.empty((width + 1, len(now)), bool)
                flags[width] = True
                (np.greater if statistic == "since rise" else np.less)(changes[:width], 0, flags[:width])
                columns.append(flags.argmax(0))
        return np.concatenate(columns, dtype=np.float32)


class SequenceFeatures(BaseModel):
    """Blocks of steps for a recurrent network: `window` steps to score, after `window - 1` of context.

    Blocks start on multiples of `window`, so a row has the same context however the data is cut.
    """

    kind: Literal["sequences"] = "sequences"
    features: WindowFeatures
    quantiles: list[list[float]]
    """Of each feature in training. A feature is shown as its rank among them, from -1 to 1."""
    window: int

    @property
    def sensors(self) -> list[str]:
        return self.features.sensors

    @property
    def context(self) -> int:
        return self.features.context + 2 * self.window

    @property
    def shape(self) -> tuple[str | int, ...]:
        """The shape of the graph's input."""
        return "blocks", 2 * self.window - 1, len(self.quantiles)

    def tensors(self, rows: SensorFrame, at: Ints) -> Tensors:
        """The blocks that hold some rows, and each row's place among the steps that they score."""
        source, places = lay_out(rows, self.window - 1, align=self.window)
        blocks, which = np.unique(places[at] // self.window, return_inverse=True)
        steps = blocks[:, None] * self.window + np.arange(1 - self.window, self.window)
        return {"inputs": self.ranks(rows, source[steps]), "places": which * self.window + places[at] % self.window}

    def ranks(self, rows: SensorFrame, at: Ints) -> Floats:
        """The ranked features of rows, in any shape. Position -1, like a missing value, gives zeros."""
        needed = np.zeros(len(rows) + 1, bool)
        needed[at] = True
        ranks = np.zeros((needed[:-1].sum() + 1, len(self.quantiles)), np.float32)
        _transpose(self._ranked(self.features.columns(rows, np.flatnonzero(needed[:-1]))), out=ranks[:-1])
        return ranks.take(np.cumsum(needed)[at] - 1, axis=0)

    def _ranked(self, columns: Floats) -> Floats:
        """Most readings repeat the one before, so each run of equal values is ranked once."""
        is_new = np.ones(columns.shape, bool)
        np.not_equal(columns[:, 1:], columns[:, :-1], out=is_new[:, 1:])
        starts = np.flatnonzero(is_new)
        values, borders = columns.take(starts), starts.searchsorted(np.arange(len(columns) + 1) * columns.shape[1])
        is_missing = np.isnan(values)
        for (first, stop), (knots, levels) in zip(pairwise(borders.tolist()), self._quantile_knots, strict=True):
            values[first:stop] = np.interp(values[first:stop], knots, levels)
        values[is_missing] = 0
        return values.repeat(np.diff(starts, append=columns.size)).reshape(columns.shape)

    @cached_property
    def _quantile_knots(self) -> list[tuple[Floats, Floats]]:
        """Each feature's distinct quantiles, and their ranks. Ties share their middle rank."""
        by_feature: list[tuple[Floats, Floats]] = []
        for quantiles in self.quantiles:
            knots, first, count = np.unique(quantiles, return_index=True, return_counts=True)
            by_feature.append((knots, (2 * first + count - 1) / (len(quantiles) - 1) - 1))
        return by_feature


class BlendFeatures(BaseModel):
    """The inputs of several models that share one graph."""

    kind: Literal["blend"] = "blend"
    parts: list[Annotated[RowFeatures | WindowFeatures | SequenceFeatures, Field(discriminator="kind")]]

    @property
    def sensors(self) -> list[str]:
        return self.parts[0].sensors

    @property
    def context(self) -> int:
        return max(part.context for part in self.parts)

    def tensors(self, rows: SensorFrame, at: Ints) -> Tensors:
        each = [part.tensors(rows, at) for part in self.parts]
        return {f"{place}_{name}": values for place, part in enumerate(each) for name, values in part.items()}


Features = Annotated[RowFeatures | WindowFeatures | SequenceFeatures | BlendFeatures, Field(discriminator="kind")]


def chunks(rows: SensorFrame, at: Ints, context: int, size: int) -> Iterator[tuple[slice, SensorFrame, Ints]]:
    """Cut positions into runs that fit a cache: each run, the rows that it needs, and its places there."""
    start, size = 0, max(size, 4 * context)
    if len(at) and len(rows) <= size:
        yield slice(len(at)), rows, at
        return
    while start < len(at):
        stop = int(at.searchsorted(at[start] + size))
        first = rows.position(rows.steps[at[start]] - context - 2 * rows.stale_after)
        yield slice(start, stop), rows[first : at[stop - 1] + 1], at[start:stop] - first
        start = stop


def lay_out(rows: SensorFrame, padding: int, align: int = 1) -> tuple[Ints, Ints]:
    """Put rows on an unbroken line of steps, with empty padding before each stretch.

    Returns the row that stands at each place, or -1, and the place of each row. A row also stands in
    for the absent steps after it. Places equal steps, modulo `align`, and no aligned block has rows
    of two stretches.
    """
    distance = np.diff(rows.steps, prepend=0)
    is_first = rows.stretch_start == np.arange(len(rows))
    least = padding + align
    places = np.cumsum(np.where(is_first, least + (distance - least) % align, distance))
    source = np.full(places[-1] + align - places[-1] % align, -1)
    source[places] = np.arange(len(rows))
    source = np.maximum.accumulate(source)
    after_last = np.append(is_first[1:], True)[source] & (np.arange(len(source)) > places[source])
    return np.where(after_last, -1, source), places


def _transpose(lines: Floats, out: Floats) -> None:
    """A few lines at a time, so that they stay in the processor's cache."""
    for first in range(0, len(lines), _LINES_AT_ONCE):
        out[:, first : first + _LINES_AT_ONCE] = lines[first : first + _LINES_AT_ONCE].T


def _pick(values: Floats, places: Ints) -> Floats:
    """Columns by place; -1 is NaN."""
    if places[0] >= 0 and places[-1] - places[0] == len(places) - 1 and (places[1:] > places[:-1]).all():
        return values[:, places[0] : places[-1] + 1]
    picked = values.take(places, axis=1)
    picked[:, places < 0] = np.nan
    return picked


def _steps_since(flags: Mask, most: int) -> Floats:
    """Each pass looks twice as far back. On small whole numbers, that is much faster than a running maximum."""
    steps = np.multiply(~flags, most, dtype=np.min_scalar_type(2 * most))
    for back in (2**power for power in range((most - 1).bit_length())):
        np.minimum(steps[:, back:], steps[:, :-back] + back, out=steps[:, back:])
    return steps.astype(np.float32)


def _first_sum(levels: list[Floats], width: int) -> Floats:
    """The sum of the first rows, in pairs as `_Sums` adds them. `levels` starts with the rows, and keeps the pairs."""
    while 2 ** len(levels) <= width:
        levels.append(levels[-1][:-1:2] + levels[-1][1::2])
    return levels[width.bit_length() - 1][0]


class _Sums:
    """Sums over the last 2, 4, 8... steps, each from its two halves."""

    def __init__(self, values: Floats) -> None:
        self._widths = {1: values}

    def over(self, width: int) -> Floats:
        if width not in self._widths:
            half = width // 2
            halves = self.over(half)
            whole = self._widths[width] = np.empty_like(halves)
            whole[:, :half] = np.nan
            np.add(halves[:, half:], halves[:, :-half], out=whole[:, half:])
        return self._widths[width]
