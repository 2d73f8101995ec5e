"""Where a leak of any size puts a cycle: on a path from the healthy class through its cylinder's trained sizes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from forewarn.models.cycles.novelty import scatter_of
from forewarn.models.cycles.piecewise_lda import PIECES, pieces
from forewarn_edge.cycles.leaks import ClassLeak
from forewarn_edge.grid import Floats, Ints

SUPPLY_VARIATION = 0.04
"""A change of the supply pressure scales a whole cycle. This much is expected, even if training saw none."""
SHAPE_ERROR, SHAPE_ERROR_OF_ONE_SIZE = 0.15, 0.3
RATE_ERROR, RATE_ERROR_OF_ONE_SIZE = 0.03, 0.16
"""How far a path may stray from straight, across and along itself, as a share of the way from a trained size."""
SMALLEST_LEAK = 1.0
"""L/min. A meter's drift could pass for less."""
_BEYOND = np.array([1.2, 1.5, 2, 3, 4, 6, 9])
"""Where the sections past the largest trained size end, as multiples of it."""


@dataclass(frozen=True)
class Section:
    """A straight part of a path, in the space of a cycle's `pieces`."""

    low: float
    high: float
    """The rates at its ends, in L/min."""
    start: Floats
    slope: Floats
    covariance: Floats
    """Of a cycle around it: the scatter within classes, and the doubt about where the path runs."""
    classes: list[int]
    """Those of the nearest trained size, or the healthy class."""


@dataclass(frozen=True)
class _Path:
    rates: Floats
    """The trained sizes in ascending order, from 0."""
    means: Floats
    classes: list[list[int]]
    """For each rate, the mean features and the classes."""
    scatter: Floats

    @property
    def slopes(self) -> Floats:
        return np.diff(self.means, axis=0) / np.diff(self.rates)[:, None]

    def sections(self) -> Iterator[Section]:
        rates, smallest = self.rates, self._smallest_leak()
        below = smallest * 2.0 ** np.arange(np.log2(rates[1] / smallest))
        ends = np.unique([*rates, *below, *(rates[1:-1] + rates[2:]) / 2, *_BEYOND * rates[-1]])
        for low, high in pairwise(ends.tolist()):
            middle = (low + high) / 2
            leg = min(int(np.searchsorted(rates, middle)), len(rates) - 1) - 1
            slope = self.slopes[leg]
            start = self.means[leg] + slope * (low - rates[leg])
            supply = SUPPLY_VARIATION * (start + slope * (middle - low))
            covariance = self.scatter + np.outer(supply, supply) + self._doubt(leg, middle)
            nearest = 1 + int(np.abs(rates[1:] - middle).argmin()) if low else 0
            yield Section(low, high, start, slope, covariance, self.classes[nearest])

    def _smallest_leak(self) -> float:
        """Below this rate a cycle is healthy."""
        noise = (self.slopes[0] @ np.linalg.solve(self.scatter, self.slopes[0])) ** -0.5
        return float(min(self.rates[1] / 2, max(SMALLEST_LEAK, self.rates[1] / 10, 5 * noise)))

    def _doubt(self, leg: int, rate: float) -> Floats:
        """The covariance of the path's own error at a rate. It is nil at a trained size.

        A path bends about as much as it does at the trained sizes nearby. It bends most where the cycle is steep,
        because a leak also moves a stroke in time.
        """
        (low, high), slopes = self.rates[leg : leg + 2], self.slopes
        reach = max((rate - low) * (high - rate) / (high - low), rate - high)
        slope, bends = slopes[leg], np.diff(slopes, axis=0)[max(leg - 1, 0) : leg + 1]
        across, along = (SHAPE_ERROR, RATE_ERROR) if len(bends) else (SHAPE_ERROR_OF_ONE_SIZE, RATE_ERROR_OF_ONE_SIZE)
        deviations = np.pad(self.means[leg : leg + 2, PIECES:].max(axis=0), 1, "edge")
        steepness = np.tile(np.convolve(deviations, [0.25, 0.5, 0.25], "valid"), 2) + 1e-12
        shape = across * steepness * np.linalg.norm(slope) / np.linalg.norm(steepness)
        doubt = np.diag(shape**2) + along**2 * np.outer(slope, slope)
        for bend in bends:
            doubt += (np.diag(bend**2) + np.outer(bend, bend)) / len(bends)
        return reach**2 * doubt


def sections_of(curves: Floats, y: Ints, normal: int, leaks: Mapping[int, ClassLeak]) -> list[Section]:
    """The sections of every cylinder's path, from curves of shape (cycles, POINTS) and their classes."""
    features = pieces(curves)
    sizes: dict[str | None, dict[float, list[int]]] = {}
    for name, leak in leaks.items():
        sizes.setdefault(leak.cylinder, {0.0: [normal]}).setdefault(leak.leak, []).append(name)
    means = np.zeros((y.max() + 1, features.shape[1]))
    for by_rate in sizes.values():
        for classes in by_rate.values():
            means[classes] = features[np.isin(y, classes)].mean(axis=0)
    scatter = scatter_of((features - means[y])[np.isin(y, [normal, *leaks])], curves)
    sections: list[Section] = []
    for by_rate in sizes.values():
        rates = sorted(by_rate)
        by_size = [by_rate[rate] for rate in rates]
        sections += _Path(np.array(rates), means[[each[0] for each in by_size]], by_size, scatter).sections()
    return sections
