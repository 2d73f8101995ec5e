"""Splitting a history by time: train, then validation, then test."""

import numpy as np

from forewarn.clock import DAY
from forewarn.truth import Split, Truth

EVENTS = 30
"""Validation and test each aim for this many events, or a fifth of all if that is fewer."""
FEWEST_EVENTS = 8
MAX_DAYS = 21
"""No period is longer, unless it takes longer to see the fewest events."""
MIN_RUNNING_DAYS = 2
"""False warnings are counted per day, so a period needs some days, or a fifth of all rows."""


def split_by_time(truth: Truth, window: int) -> Split:
    """Hold out just enough of the newest history to judge by, so that the model is not weeks behind.

    Between periods lie `window` plus horizon steps, so no input or label of one touches the next.
    """
    gap = window + truth.horizon
    test = _last_period(truth, len(truth.rows), gap)
    validation = _last_period(truth, _before(truth, test, gap), gap)
    return Split(slice(0, _before(truth, validation, gap)), validation, test)


def _before(truth: Truth, period: slice, gap: int) -> int:
    return truth.rows.position(truth.rows.steps[period.start] - gap)


def _last_period(truth: Truth, stop: int, gap: int) -> slice:
    rows, day = truth.rows, DAY // truth.rows.every
    judged = np.flatnonzero(truth.judged[:stop])
    if len(judged) == 0:
        return slice(0, 0)
    end = rows.steps[judged[-1]]
    events = truth.events[truth.events <= end + 1]

    def start_for(count: int) -> int:
        """Half way between two events, so that neither loses its run-up."""
        return int(events[-count - 1] + events[-count]) // 2 if count < len(events) else end

    wanted = int(np.clip(round(len(truth.events) / 5), 1, EVENTS))
    by_events = min(max(start_for(wanted), end - MAX_DAYS * day), start_for(min(wanted, FEWEST_EVENTS)))
    least_rows = max(1, min(MIN_RUNNING_DAYS * day, int(truth.judged.sum()) // 5))
    return slice(min(rows.position(by_events), int(judged[-least_rows:][0])), stop)
