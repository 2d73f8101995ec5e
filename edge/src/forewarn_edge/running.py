"""When a machine counts as running."""

import numpy as np
from pydantic import BaseModel

from forewarn_edge.grid import Mask, SensorFrame


class RunningRule(BaseModel, frozen=True):
    """The machine runs while a sensor is within these bounds."""

    sensor: str
    above: float | None = None
    below: float | None = None


def running(rows: SensorFrame, rule: RunningRule | None) -> Mask:
    """For each row, whether the machine runs. Without a rule, it always does."""
    if rule is None:
        return np.ones(len(rows), bool)
    values = rows.held(rule.sensor)
    flags = values > (-np.inf if rule.above is None else rule.above)
    return flags if rule.below is None else flags & (values < rule.below)


def is_stopped(rows: SensorFrame, rule: RunningRule | None) -> Mask:
    """For each row, whether the machine is known not to run. Without its sensor's reading, that is not known."""
    return np.zeros(len(rows), bool) if rule is None else ~running(rows, rule) & ~np.isnan(rows.held(rule.sensor))
