"""Each sensor as a linear function of the others. Drift and anomaly models both judge sensors by it."""

from dataclasses import dataclass

import numpy as np

from forewarn_edge.grid import Floats

FOLLOWS = 0.75
"""The share of its variance that the other sensors must explain, for a sensor to count as following them."""
RIDGE = 0.01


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
        precision = np.linalg.inv(own + RIDGE * np.eye(len(sensors)))
        weights = precision / precision.diagonal()
        return cls(sensors, weights, np.einsum("ij,ik,kj->j", weights, own, weights, optimize=True))

    def departures(self, rows: Floats) -> tuple[Floats, Floats]:
        """The mean and the root mean square of some rows' residuals, by sensor."""
        residuals = rows[:, self.sensors] @ self.weights
        return residuals.mean(axis=0), np.sqrt(np.square(residuals).mean(axis=0))
