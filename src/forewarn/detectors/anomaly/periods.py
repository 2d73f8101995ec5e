"""Stretches of time as (first, last) in nanoseconds, and the rows in them."""

from collections.abc import Iterable

import numpy as np

from forewarn.labels import Intervals
from forewarn.labels.maintenance import within
from forewarn_edge.anomaly.bundle import Period, Scores
from forewarn_edge.anomaly.warning_policy import stretches
from forewarn_edge.grid import Mask, SensorFrame


def periods_of(intervals: Intervals) -> list[Period]:
    """The entries of a log."""
    return list(zip(intervals.starts.tolist(), intervals.ends.tolist(), strict=True))


def warning_periods(rows: SensorFrame, scores: Scores) -> list[Period]:
    """The first and last row of each warning. One that lasts through a stop is one warning."""
    times = rows.steps[scores.at] * rows.every
    return [(int(times[first]), int(times[after - 1])) for first, after in stretches(scores.warning)]


def rows_in(rows: SensorFrame, periods: list[Period], before: int = 0, after: int = 0) -> Mask:
    """The rows in any of some periods, or within so many steps of one."""
    return within(rows, Intervals(*np.array(periods, np.int64).reshape(-1, 2).T), before, after)


def overlaps(period: Period, others: Iterable[Period]) -> bool:
    """Whether a period shares any time with one of some others."""
    return any(first <= period[1] and period[0] <= last for first, last in others)


def is_covered(period: Period, others: Iterable[Period]) -> bool:
    """Whether a period lies wholly within one of some others."""
    return any(first <= period[0] and period[1] <= last for first, last in others)


def merged(periods: Iterable[Period]) -> list[Period]:
    """The periods in time order, with those that overlap as one."""
    found: list[Period] = []
    for first, last in sorted(periods):
        if found and first <= found[-1][1]:
            found[-1] = found[-1][0], max(found[-1][1], last)
        else:
            found.append((first, last))
    return found
