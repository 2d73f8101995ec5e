"""A fault starts at the record that brings its code, however briefly it lasts."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forewarn.truth import Truth
from forewarn_edge.grid import NEVER, Flags, Floats, Ints, Rows, step_of


class Episodes(NamedTuple):
    """The times, in nanoseconds and by start, at which a code came and went."""

    starts: Ints
    ends: Ints


def episodes_of(times: Ints, values: NDArray[np.str_], codes: Collection[str]) -> Episodes:
    """From a column that shows the current code: it lasts until a record shows another."""
    edges = np.diff(np.isin(values, list(codes)).astype(int), prepend=0, append=0)
    return Episodes(times[edges[:-1] > 0], np.append(times, NEVER)[edges < 0])


def fault_codes(
    rows: Rows, episodes: Episodes, running: Flags, *, horizon: int, merge_within: int, min_lead: int = 1
) -> Truth:
    """y(t) = 1 when the code starts within the horizon. A repeat soon after its end is no new start."""
    starts = step_of(episodes.starts, rows.every)
    lasts = np.maximum.accumulate(np.maximum(starts, step_of(episodes.ends, rows.every) - 1))
    lasts = np.append(-NEVER, lasts)
    onsets = starts[starts - lasts[:-1] > merge_within]
    since_last = rows.steps - lasts[np.searchsorted(starts, rows.steps, side="right")]
    to_next = np.append(onsets, NEVER)[np.searchsorted(onsets, rows.steps, side="right")] - rows.steps
    # An alarm is seen when the machine next reports, so only a gap makes the horizon unknown, not an absent row.
    to_end = rows.steps[np.searchsorted(rows.stretch_start, rows.stretch_start, side="right") - 1] - rows.steps

    def label(ahead: int) -> Floats:
        return np.where(to_end >= ahead, to_next <= ahead, np.float32(np.nan))

    return Truth(rows, label, onsets, since_last <= 0, since_last < merge_within, running, horizon, min_lead)
