"""Splitting a history by time: train, then validation, then test."""

from dataclasses import dataclass

import numpy as np

from forewarn.labels.dataset import LabelledData
from forewarn.times import DAY

EVENTS = 30
"""Validation and test each aim for this many events, or a fifth of all if that is fewer."""
FEWEST_EVENTS = 8
MAX_DAYS = 21
"""No period is longer, unless it takes longer to see the fewest events."""
MIN_RUNNING_DAYS = 2
"""False warnings are counted per day, so a period needs some days, or a fifth of all rows."""


@dataclass(frozen=True)
class Split:
    """Three periods of one history, in time order and apart."""

    train: slice
    validation: slice
    test: slice


def split_by_time(labelled: LabelledData, window: int) -> Split:
    """Hold out just enough of the newest history to judge by, so that the model is not weeks behind.

    Between periods lie `window` plus horizon steps, so no input or label of one touches the next.
    """
    gap = window + labelled.horizon
    test = _last_period(labelled, len(labelled.rows), gap)
    validation = _last_period(labelled, _before(labelled, test, gap), gap)
    return Split(slice(0, _before(labelled, validation, gap)), validation, test)


def _before(labelled: LabelledData, period: slice, gap: int) -> int:
    return labelled.rows.position(labelled.rows.steps[period.start] - gap)


def _last_period(labelled: LabelledData, stop: int, gap: int) -> slice:
    rows, day = labelled.rows, DAY // labelled.rows.every
    scored_mask = np.flatnonzero(labelled.scored_mask[:stop])
    if len(scored_mask) == 0:
        return slice(0, 0)
    end = rows.steps[scored_mask[-1]]
    events = labelled.events[labelled.events <= end + 1]

    def start_for(count: int) -> int:
        """Half way between two events, so that neither loses its run-up."""
        return int(events[-count - 1] + events[-count]) // 2 if count < len(events) else end

    wanted = int(np.clip(round(len(labelled.events) / 5), 1, EVENTS))
    by_events = min(max(start_for(wanted), end - MAX_DAYS * day), start_for(min(wanted, FEWEST_EVENTS)))
    least_rows = max(1, min(MIN_RUNNING_DAYS * day, int(labelled.scored_mask.sum()) // 5))
    return slice(min(rows.position(by_events), int(scored_mask[-least_rows:][0])), stop)
