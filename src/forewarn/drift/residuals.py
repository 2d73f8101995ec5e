"""Sensors that have fallen out of step with those they used to follow.

Operation moves sensors together. When one moves alone, the sensor is at fault, not the machine.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from forewarn_edge.grid import Floats

FOLLOWS = 0.75
"""The share of its variance that the other sensors must explain, for a sensor to count as following them."""
MIN_RESIDUAL = 0.6
"""In deviations. A smaller departure is not worth a person's time, however certain."""
_RIDGE, _FOLDS = 0.01, 7


@dataclass(frozen=True)
class Relations:
    """Each standardised sensor as a linear function of the others."""

    sensors: list[int]
    weights: Floats
    """A row times this is each sensor's departure from what the others say."""
    unexplained: Floats
    """The share of each sensor's variance that the others do not explain."""

    @classmethod
    def fit(cls, covariance: Floats, sensors: list[int]) -> "Relations":
        """Ridge regression of each of the `sensors`, given by position, on the others."""
        own = covariance[np.ix_(sensors, sensors)]
        precision = np.linalg.inv(own + _RIDGE * np.eye(len(sensors)))
        weights = precision / precision.diagonal()
        return cls(sensors, weights, np.einsum("ij,ik,kj->j", weights, own, weights, optimize=True))

    def departures(self, day: Floats) -> tuple[Floats, Floats]:
        """The mean and the root mean square of a day's residuals, by sensor."""
        residuals = day[:, self.sensors] @ self.weights
        return residuals.mean(axis=0), np.sqrt(np.square(residuals).mean(axis=0))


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
        worst = int(np.argmax(np.where(beyond, spread / np.sqrt(relations.unexplained + _RIDGE), 0)))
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
