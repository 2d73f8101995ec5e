"""When a machine is judged at all, and how scores become few, steady warnings."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from forewarn_edge.grid import Flags, Floats, Ints, Rows


class Running(BaseModel, frozen=True):
    """The machine runs while a sensor is within these bounds."""

    sensor: str
    above: float | None = None
    below: float | None = None


def running(rows: Rows, rule: Running | None) -> Flags:
    if rule is None:
        return np.ones(len(rows), bool)
    values = rows.held(rule.sensor)
    flags = values > (-np.inf if rule.above is None else rule.above)
    return flags if rule.below is None else flags & (values < rule.below)


def hold(horizon: int) -> int:
    """The steps for which a warning outlasts its score."""
    return horizon // 2


def warn(rows: Rows, probability: Floats, threshold: float, horizon: int) -> Flags:
    """On from the threshold, and for half a horizon after it, so that a wavering score is one warning.

    Rows without a probability are not judged, and never warn.
    """
    if not np.count_nonzero(over := probability >= threshold):
        return over
    return (rows.steps_since(over) <= hold(horizon)) & ~np.isnan(probability)


def likeliest(probabilities: Sequence[Floats], warnings: Sequence[Flags]) -> Ints:
    """For each row, which of a machine's models is the most probable of those that warn, or -1."""
    contenders = np.where(warnings, probabilities, -1)
    return np.where(np.any(warnings, axis=0), contenders.argmax(axis=0), -1)
