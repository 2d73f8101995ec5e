"""Sensors that have fallen out of step with those they used to follow.

Operation moves sensors together. When one moves alone, the sensor is at fault, not the machine.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from forewarn.models.relations import FOLLOWS, RIDGE, Relations
from forewarn_edge.grid import Floats

MIN_RESIDUAL = 0.6
"""In deviations. A smaller departure is not worth a person's time, however certain."""
_FOLDS = 7


@dataclass(frozen=True)
class Departure:
    """How one sensor differs today from what the others predict."""

    size: float
    """In deviations of the sensor; negative if it reads low."""
    sudden: bool
    follows: bool
    """Whether it used to follow the others closely, on every day. If not, it may simply have changed."""
    weights: Floats
    """A standardised row of all sensors times this is the sensor's residual."""


def out_of_step(today: Floats, yesterday: Floats, past: Sequence[Floats], sensors: list[int]) -> dict[int, Departure]:
    """The sensors that depart from the others today, by position. Days are standardised samples without gaps.

    A bad sensor spoils what the others are compared with, so the worst is named and set aside, in turn.
    """
    covariance = _covariance(past)
    # Today is new to the relations, so a usual day must be too: among many sensors, some fit a few days by luck.
    folds = [
        (past[fold::_FOLDS], _covariance([day for place, day in enumerate(past) if place % _FOLDS != fold]))
        for fold in range(min(_FOLDS, len(past)))
    ]
    named: dict[int, Departure] = {}
    while len(left := [sensor for sensor in sensors if sensor not in named]) > 2:
        relations = Relations.fit(covariance, left)
        usual = [list(map(Relations.fit(others, left).departures, days)) for days, others in folds]
        usual_mean, usual_spread = np.abs(np.concatenate(usual)).max(axis=0)
        mean, spread = relations.departures(today)
        beyond = (np.abs(mean) > np.maximum(1.7 * usual_mean, MIN_RESIDUAL)) | (
            spread > np.maximum(3 * usual_spread, MIN_RESIDUAL)
        )
        worst = int(np.argmax(np.where(beyond, spread / np.sqrt(relations.unexplained + RIDGE), 0)))
        if not beyond.any():
            break
        before = relations.departures(yesterday)[1][worst]
        size = float(np.copysign(spread[worst], mean[worst]))
        follows = relations.unexplained[worst] < 1 - FOLLOWS and usual_spread[worst] < MIN_RESIDUAL
        weights = np.zeros(today.shape[1])
        weights[left] = relations.weights[:, worst]
        named[left[worst]] = Departure(size, bool(spread[worst] > 1.6 * before), bool(follows), weights)
    return named


def _covariance(days: Sequence[Floats]) -> Floats:
    rows = np.concatenate(days)
    return rows.T @ rows / len(rows)
