"""What people did to a machine, and what that means for its labels."""

from dataclasses import replace

import numpy as np

from forewarn.labels.fault_codes import Episodes
from forewarn.truth import Truth
from forewarn_edge.grid import Flags, Floats, Rows, step_of

OUT_OF_SERVICE = ("stop", "exclude")
EXCUSED = ("acted", "real")


def within(rows: Rows, episodes: Episodes, before: int = 0, after: int = 0) -> Flags:
    """The rows in any episode, or within so many steps of one."""
    starts = np.searchsorted(rows.steps, step_of(episodes.starts, rows.every) - before)
    stops = np.searchsorted(rows.steps, step_of(episodes.ends, rows.every) + after, side="right")
    edges = np.bincount(starts, minlength=len(rows) + 1) - np.bincount(
        np.maximum(starts, stops), minlength=len(rows) + 1
    )
    return edges.cumsum()[:-1] > 0


def amended(truth: Truth, out_of_service: Episodes, excused: Episodes) -> Truth:
    """No label looks into a stop. Around an action, an event that did not come may have been prevented.

    Such rows lose their label, so they are no negative examples, and a warning in them is not false.
    """
    if not len(out_of_service.starts) and not len(excused.starts):
        return truth
    unknown = within(truth.rows, out_of_service, before=truth.horizon)
    doubtful = within(truth.rows, excused, before=2 * truth.horizon, after=2 * truth.horizon)

    def label(horizon: int) -> Floats:
        y = truth.label(horizon)
        return np.where((unknown | doubtful) & (y == 0), np.float32(np.nan), y)

    return replace(truth, label=label)
