"""Telling a machine that has stopped from one whose `running_when` sensor has stuck."""

import numpy as np

from forewarn.drift.sensor_faults import SHORTEST
from forewarn_edge.grid import Mask, SensorFrame

MIN_CORRELATION = 0.7
MIN_WITNESSES = 2
_SAMPLE = 20_000


def with_false_stop(rows: SensorFrame, running: Mask, sensor: str) -> Mask:
    """The running rows, and those of a last "stop" in which only the `running_when` sensor stood still.

    The witnesses are the sensors that follow it closely. In a real stop most leave their ranges, or stand still.
    """
    if sensor not in rows.sensors or running[-1] or not running.any():
        return running
    first, own = int(np.flatnonzero(running)[-1]) + 1, rows.sensors[sensor]
    if len(rows) - first < SHORTEST or np.any(own[first:] != own[-1]):
        return running
    at, verdicts = np.flatnonzero(running)[-_SAMPLE:], []
    for name, values in rows.sensors.items():
        known = at[~np.isnan(values[at] + own[at])]
        if name == sensor or len(known) < SHORTEST or values[known].std() == 0 or own[known].std() == 0:
            continue
        if abs(np.corrcoef(values[known], own[known])[0, 1]) >= MIN_CORRELATION:
            usual, now = values[known], values[first:]
            is_in_range = np.mean((usual.min() <= now) & (now <= usual.max())) > 0.5
            verdicts.append(is_in_range and np.nanstd(now) > usual.std() / 4)
    if len(verdicts) >= MIN_WITNESSES and np.mean(verdicts) >= 0.75:
        return running | (np.arange(len(rows)) >= first)
    return running
