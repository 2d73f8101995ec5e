"""A fault starts at the record that brings its code, however briefly it lasts."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forewarn.labels.dataset import LabelledData
from forewarn_edge.grid import FAR_FUTURE, Floats, Ints, Mask, SensorFrame, step_of


class Intervals(NamedTuple):
    """The times, in nanoseconds and by start, at which a code came and went."""

    starts: Ints
    ends: Ints


def intervals_of(times: Ints, values: NDArray[np.str_], codes: Collection[str]) -> Intervals:
    """The intervals of some codes in a column that shows the current one. It lasts until a record shows another."""
    edges = np.diff(np.isin(values, list(codes)).astype(int), prepend=0, append=0)
    return Intervals(times[edges[:-1] > 0], np.append(times, FAR_FUTURE)[edges < 0])


def without_late_ends(alarms: Intervals) -> Intervals:
    """The logged alarms of one code, without any end that cannot be true.

    If the same code came and went again while an alarm was said to be on, that one was only cleared late in the log.
    """
    later = np.searchsorted(alarms.starts, alarms.starts, side="right")
    first_later_end = np.minimum.accumulate(np.append(alarms.ends, FAR_FUTURE)[::-1])[::-1][later]
    return Intervals(alarms.starts, np.where(first_later_end < alarms.ends, alarms.starts, alarms.ends))


def join_intervals(parts: Sequence[Intervals]) -> Intervals:
    """The intervals of several codes as one series."""
    starts, ends = np.concatenate([part.starts for part in parts]), np.concatenate([part.ends for part in parts])
    order = np.argsort(starts, kind="stable")
    return Intervals(starts[order], ends[order])


def fault_codes(
    rows: SensorFrame, alarms: Intervals, running: Mask, *, horizon: int, merge_within: int, min_lead: int = 1
) -> LabelledData:
    """Rows labelled 1 when an alarm starts within the horizon. A repeat soon after its end is no new start."""
    starts = step_of(alarms.starts, rows.every)
    lasts = np.maximum.accumulate(np.maximum(starts, step_of(alarms.ends, rows.every) - 1))
    lasts = np.append(-FAR_FUTURE, lasts)
    onsets = starts[starts - lasts[:-1] > merge_within]
    since_last = rows.steps - lasts[np.searchsorted(starts, rows.steps, side="right")]
    to_next = np.append(onsets, FAR_FUTURE)[np.searchsorted(onsets, rows.steps, side="right")] - rows.steps
    # An alarm is seen when the machine next reports, so only a gap makes the horizon unknown, not an absent row.
    to_end = rows.steps[np.searchsorted(rows.stretch_start, rows.stretch_start, side="right") - 1] - rows.steps

    def label(ahead: int) -> Floats:
        return np.where(to_end >= ahead, to_next <= ahead, np.float32(np.nan))

    return LabelledData(rows, label, onsets, since_last <= 0, since_last < merge_within, running, horizon, min_lead)
