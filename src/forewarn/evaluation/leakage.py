"""Finding a column that was written after the fact, with the answer in hand."""

from collections.abc import Iterable

import numpy as np

from forewarn.evaluation.ranking import average_precision
from forewarn.labels.dataset import LabelledData
from forewarn_edge.grid import FAR_FUTURE, Floats, Ints

LEAKAGE_AP = 0.999
"""No real sensor ranks rows this well on its own."""
FLAG_SHARE, MIN_FLAGGED_EVENTS = 0.9, 8
_MAX_FLAG_VALUES = 10
_SAMPLE = 5000


def sensor_revealing_label(labelled: LabelledData, sensors: Iterable[str]) -> str | None:
    """The first sensor that gives the answer away, if any does."""
    outside = np.flatnonzero(labelled.outside_event)
    # Leaving out negative rows can only raise the score, so a sample rules most sensors out quickly.
    sample = np.union1d(outside[:: 1 + len(outside) // _SAMPLE], outside[labelled.y[outside] == 1])
    for name in sensors:
        values = labelled.rows.held(name)
        if _ranks_perfectly(labelled, values, sample, outside) or _is_timed_flag(labelled, values):
            return name
    return None


def _ranks_perfectly(labelled: LabelledData, values: Floats, *subsets: Ints) -> bool:
    def score(sign: int, rows: Ints) -> float:
        return average_precision(labelled.y[rows] == 1, np.nan_to_num(sign * values[rows], nan=-np.inf))

    return any(all(score(sign, rows) >= LEAKAGE_AP for rows in subsets) for sign in (1, -1))


def _is_timed_flag(labelled: LabelledData, values: Floats) -> bool:
    """Whether it comes on the same time before nearly every event, and at nearly no other time.

    That is a label for another horizon than the model's, so it does not rank the rows perfectly.
    """
    sample = values[:: 1 + len(values) // _SAMPLE]
    levels, counts = np.unique(sample[~np.isnan(sample)], return_counts=True)
    if not 0 < len(levels) <= _MAX_FLAG_VALUES:
        return False
    is_on = (values != levels[counts.argmax()]) & ~np.isnan(values)
    starts = labelled.rows.steps[1:][is_on[1:] & ~is_on[:-1] & labelled.outside_event[1:]]
    if len(starts) < MIN_FLAGGED_EVENTS:
        return False
    leads = np.append(labelled.events, FAR_FUTURE)[np.searchsorted(labelled.events, starts, side="right")] - starts
    on_time = np.count_nonzero(np.abs(leads - np.median(leads)) <= 1)
    return bool(on_time >= FLAG_SHARE * max(len(starts), len(labelled.events)))
