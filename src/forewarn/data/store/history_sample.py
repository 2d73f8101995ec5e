"""Choosing the part of a long history that is read: the newest rows, those around old events, and some of the rest.

Everything here is in steps. The choice is made from the index of partitions alone, and no row is read for it.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from forewarn.data.store.partitions import PartitionIndex
from forewarn.data.store.spans import clip, subtract, union
from forewarn.times import DAY
from forewarn_edge.grid import Floats, Ints, Mask

StepSpan = tuple[int, int]
"""A first and a last step, both included."""
RECENT_SHARE, EVENTS_SHARE = 1 / 2, 1 / 4
"""Of the rows that there is room for. What they leave goes to the sample of the rest."""
OLD_EVENTS = 100
"""The most old events that are sought out. With more than that, they are common enough to be in the sample."""
_FEWEST_BLOCKS = 8
_GOLDEN_RATIO = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class RowCounts:
    """About how many rows a machine has between two steps. Each partition's rows are taken to be evenly spread."""

    index: PartitionIndex

    def within(self, spans: Iterable[StepSpan]) -> float:
        """The rows in some spans."""
        edges = np.array([(first, last + 1) for first, last in spans], float).reshape(-1, 2)
        return float(np.diff(np.interp(edges, *self._knots)).sum())

    def start_of_last(self, rows: float, last: int) -> int:
        """The step from which there are so many rows up to `last`."""
        steps, totals = self._knots
        return int(np.interp(np.interp(last + 1, steps, totals) - rows, totals, steps))

    @cached_property
    def filled(self) -> list[StepSpan]:
        """The span of each partition that has rows."""
        return [(each.first, each.last) for each in self.index.partitions.values() if each.rows]

    @cached_property
    def _knots(self) -> tuple[Floats, Floats]:
        totals = np.cumsum([0, *(each.rows for each in self.index.partitions.values() if each.rows)], dtype=float)
        steps = np.array([(first, last + 1) for first, last in self.filled] or [(0, 1)], float).ravel()
        return steps, np.repeat(totals, 2)[1:-1] if self.filled else np.zeros(2)


@dataclass(frozen=True)
class HistorySample:
    """The spans of a history that are read."""

    recent_from: int
    """From this step on, every row is."""
    whole: tuple[StepSpan, ...]
    """The recent rows, and those around old events."""
    sampled: tuple[StepSpan, ...]
    weight: float
    """How many rows of the history each row in `sampled` stands for."""

    def weights(self, steps: Ints) -> Floats:
        """How many rows of the history each of some rows stands for."""
        return np.where(is_within(steps, self.whole), 1, self.weight)


def choose_sample(
    counts: RowCounts,
    period: StepSpan,
    room: int,
    old_events: Callable[[StepSpan], Iterable[Ints]],
    margin: int,
    drawn_from: Sequence[StepSpan] = (),
) -> HistorySample:
    """About `room` rows of a period that has more.

    `old_events` gives the events in a span, a piece at a time and the newest piece first. At least `margin` steps on
    each side of an event are kept. With `drawn_from`, the sample of the rest is of those spans alone.
    """
    first, last = period
    recent_from = max(first, counts.start_of_last(RECENT_SHARE * room, last))
    older, day = (first, recent_from - 1), max(1, DAY // counts.index.every)
    most = int(min(OLD_EVENTS, EVENTS_SHARE * room / (2 * margin)))
    events = _newest_events(old_events(older), older, most, margin)
    reach = max(margin, int(min(day, EVENTS_SHARE * room / max(1, len(events))) / 2))
    whole = union([*clip([(event - reach, event + reach) for event in events], period), (recent_from, last)])
    block = max(1, min(day, int((1 - RECENT_SHARE - EVENTS_SHARE) * room / _FEWEST_BLOCKS)))
    rest = subtract(clip(union(drawn_from or [older]), older), whole)
    sampled = _even_sample(counts, rest, block, room - counts.within(whole))
    weight = counts.within(rest) / max(1, counts.within(sampled))
    return HistorySample(recent_from, tuple(whole), tuple(sampled), max(1, weight))


def is_within(steps: Ints, spans: Iterable[StepSpan]) -> Mask:
    """Which steps lie in one of some spans, which must be in order."""
    edges = np.array([(first, last + 1) for first, last in spans], np.int64).ravel()
    return edges.searchsorted(steps, side="right") % 2 == 1


def _newest_events(pieces: Iterable[Ints], span: StepSpan, most: int, margin: int) -> list[int]:
    """The last events in a span. One that closely follows another is kept along with that, and is not counted."""
    found: list[int] = []
    for piece in pieces:
        kept: list[int] = []
        for event in np.unique(piece[is_within(piece, [span])]).tolist():
            if not kept or event - kept[-1] > margin // 2:
                kept.append(event)
        found += reversed(kept)
        if len(found) >= most:
            break
    return found[:most]


def _even_sample(counts: RowCounts, spans: list[StepSpan], block: int, room: float) -> list[StepSpan]:
    """Blocks of the grid within some spans, with about `room` rows in all.

    Multiples of the golden ratio rank the blocks. So the first few are evenly spread, follow no weekly pattern, and
    are mostly the same from night to night.
    """
    numbers = np.unique([n for first, last in counts.filled for n in range(first // block, last // block + 1)])
    sampled: list[StepSpan] = []
    for number in numbers[np.argsort(numbers * _GOLDEN_RATIO % 1)].tolist():
        parts = clip(spans, (number * block, (number + 1) * block - 1))
        if (room := room - counts.within(parts)) < 0:
            break
        sampled += parts
    return union(sampled)
