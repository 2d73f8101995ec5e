"""What people did to a machine, and what that means for its labels."""

from dataclasses import replace

import numpy as np

from forewarn.labels.dataset import LabelledData
from forewarn.labels.fault_codes import Intervals
from forewarn_edge.grid import Floats, Mask, SensorFrame, step_of

OUT_OF_SERVICE = ("stop", "exclude")
EXCUSED = ("acted", "real")


def within(rows: SensorFrame, episodes: Intervals, before: int = 0, after: int = 0) -> Mask:
    """The rows in any episode, or within so many steps of one."""
    starts = np.searchsorted(rows.steps, step_of(episodes.starts, rows.every) - before)
    stops = np.searchsorted(rows.steps, step_of(episodes.ends, rows.every) + after, side="right")
    edges = np.bincount(starts, minlength=len(rows) + 1) - np.bincount(
        np.maximum(starts, stops), minlength=len(rows) + 1
    )
    return edges.cumsum()[:-1] > 0


def apply_maintenance_log(labelled: LabelledData, out_of_service: Intervals, excused: Intervals) -> LabelledData:
    """No label looks into a stop. Around an action, an event that did not come may have been prevented.

    Such rows lose their label, so they are no negative examples, and a warning in them is not false.
    """
    if not len(out_of_service.starts) and not len(excused.starts):
        return labelled
    unknown = within(labelled.rows, out_of_service, before=labelled.horizon)
    doubtful = within(labelled.rows, excused, before=2 * labelled.horizon, after=2 * labelled.horizon)

    def label(horizon: int) -> Floats:
        y = labelled.label(horizon)
        return np.where((unknown | doubtful) & (y == 0), np.float32(np.nan), y)

    return replace(labelled, label=label)
