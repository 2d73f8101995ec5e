"""A compressor blows off when it vents air that it has just paid to compress."""

from functools import partial

import numpy as np

from forewarn.labels.dataset import LabelledData
from forewarn.labels.horizon import count_ahead, where_known
from forewarn_edge.grid import Floats, Ints, Mask, SensorFrame


def blow_off_labels(steps: Ints, bov: Floats, igv: Floats, horizon: int = 5) -> Floats:
    """Equation 6 of the compressor paper: IGV >= BOV at every step ahead, and BOV > 0 at one at least.

    >>> blow_off_labels(np.arange(5), np.array([0, 0, 0, 9, 50]), np.full(5, 20), horizon=2).tolist()
    [0.0, 1.0, 0.0, nan, nan]
    """
    positive = (count_ahead(igv >= bov, horizon) == horizon) & (count_ahead(bov > 0, horizon) > 0)
    return where_known(positive, steps, horizon, ~np.isnan(bov) & ~np.isnan(igv))


def any_open_labels(steps: Ints, bov: Floats, running: Mask, horizon: int) -> Floats:
    """BOV > 0 at a step ahead, while running. A stopping compressor opens the valve by design."""
    return where_known(count_ahead((bov > 0) & running, horizon) > 0, steps, horizon, ~np.isnan(bov))


def blow_off(
    rows: SensorFrame,
    bov: Floats,
    igv: Floats | None,
    running: Mask,
    *,
    horizon: int,
    merge_within: int,
    min_lead: int = 1,
) -> LabelledData:
    """The paper's rule or, without `igv`, the rule `any_open`."""
    if igv is None:
        event_on, label = (bov > 0) & running, partial(any_open_labels, rows.steps, bov, running)
    else:
        event_on, label = (bov > 0) & (igv >= bov), partial(blow_off_labels, rows.steps, bov, igv)
    steps = rows.steps[event_on]
    onsets = steps[np.diff(steps, prepend=steps[:1] - merge_within - 1) > merge_within]
    in_event_window = rows.steps_since(event_on) < merge_within
    return LabelledData(rows, label, onsets, event_on, in_event_window, running, horizon, min_lead)
