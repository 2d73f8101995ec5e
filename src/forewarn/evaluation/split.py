"""Splitting a history by time: blocks that are each scored by a model that did not learn them, then a test period."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from forewarn.labels.dataset import LabelledData
from forewarn.times import DAY
from forewarn_edge.grid import Ints, Mask

FOLDS = 4
TEST_EVENTS, MIN_TEST_EVENTS = 30, 8
"""The test period aims for the first number of events, or a fifth of all if that is fewer."""
MIN_TEST_DAYS, MAX_TEST_DAYS = 2, 21
"""False warnings are counted per day, so it needs some days. It is longer only to reach `MIN_TEST_EVENTS`."""
VALIDATION_EVENTS, VALIDATION_DAYS = 240, 10
"""The blocks go back until they hold both. Every fold learns from what is older."""
MAX_VALIDATION_ROWS, MIN_VALIDATION_EVENTS = 2_000_000, 32
"""This bounds the cost of scoring the blocks, unless it takes more rows to see the fewest events."""


@dataclass(frozen=True)
class Fold:
    """A block of rows, and what the model that scores it must not learn from."""

    block: slice
    excluded: slice
    """The block with a gap on each side."""

    def may_learn(self, positions: Ints) -> Mask:
        """Which of some rows this fold's model may learn from."""
        return (positions < self.excluded.start) | (positions >= self.excluded.stop)


@dataclass(frozen=True)
class Split:
    """The periods of one history, as slices of its rows."""

    train: slice
    """All that any model learns from. It ends a gap before the test period."""
    folds: list[Fold]
    """Their blocks follow each other, and the last ends where the test period starts."""
    test: slice

    @property
    def validation(self) -> slice:
        """All the folds' blocks."""
        return slice(self.folds[0].block.start, self.test.start)

    @property
    def unseen(self) -> slice:
        """The blocks and the test period: every row that has a score from a model that did not learn it."""
        return slice(self.folds[0].block.start, self.test.stop)


def split_by_time(labelled: LabelledData, window: int) -> Split:
    """Hold out the newest rows for the test, and cut those before them into blocks with equally many events.

    A gap is `window` plus the horizon, in steps, so no input or label on one side touches the other.
    There are no folds if the events are too bunched in time to learn without any one block.
    """
    rows, gap = labelled.rows, window + labelled.horizon
    test = slice(_test_start(labelled), len(rows))
    train = slice(0, rows.position(rows.steps[test.start] - gap))
    return Split(train, folds_of(labelled[: test.start], labelled[train], gap), test)


def folds_of(labelled: LabelledData, train: LabelledData, gap: int) -> list[Fold]:
    """Folds whose blocks reach to the last row. `train` is as many of the first rows as may be learned from."""
    rows, folds = labelled.rows, []
    for start, stop in pairwise(_block_borders(labelled)):
        excluded = slice(rows.position(rows.steps[start] - gap), rows.position(rows.steps[stop - 1] + gap + 1))
        folds.append(Fold(slice(start, stop), excluded))
        if not _has_both_labels(train, folds[-1]):
            folds.clear()  # the blocks that remain must follow each other
    return folds


def _test_start(labelled: LabelledData) -> int:
    scored = np.flatnonzero(labelled.scored_mask)
    if len(scored) == 0:
        return 0
    rows, day = labelled.rows, DAY // labelled.rows.every
    wanted = int(np.clip(round(len(labelled.events) / 5), 1, TEST_EVENTS))
    start = max(_start_of_last(labelled, wanted), rows.position(rows.steps[scored[-1]] - MAX_TEST_DAYS * day))
    least_rows = max(1, min(MIN_TEST_DAYS * day, len(scored) // 5))
    return min(start, _start_of_last(labelled, min(wanted, MIN_TEST_EVENTS)), int(scored[-least_rows]))


def _block_borders(labelled: LabelledData) -> list[int]:
    length = len(labelled.rows)
    start = min(_start_of_last(labelled, VALIDATION_EVENTS), length - VALIDATION_DAYS * DAY // labelled.rows.every)
    start = max(0, start, length - MAX_VALIDATION_ROWS)
    start = min(start, _start_of_last(labelled, MIN_VALIDATION_EVENTS))
    events = len(labelled[start:].events)
    if events < 2:
        return []
    later_events = np.linspace(events, 0, min(FOLDS, events) + 1).round().astype(int)[1:-1]
    return sorted({start, *(_start_of_last(labelled, count) for count in later_events), length})


def _start_of_last(labelled: LabelledData, count: int) -> int:
    """The row from which there are `count` events. It is half way between two, so that neither loses its run-up."""
    events = labelled.events
    if count >= len(events):
        return 0
    return min(labelled.rows.position((events[-count - 1] + events[-count]) // 2), len(labelled.rows) - 1)


def _has_both_labels(train: LabelledData, fold: Fold) -> bool:
    scored = np.flatnonzero(train.scored_mask)
    y = train.y[scored[fold.may_learn(scored)]]
    return bool(np.count_nonzero(y == 0) >= 2 and np.count_nonzero(y == 1) >= 2)
