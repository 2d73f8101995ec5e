"""Building blocks of simulated signals."""

import numpy as np
from scipy.signal import lfilter

from forewarn_edge.grid import Floats


def wander(random: np.random.Generator, count: int, memory: float, deviation: float) -> Floats:
    """Noise that remembers its past for about `memory` steps."""
    keep = np.exp(-1 / memory)
    return lfilter([deviation * np.sqrt(1 - keep**2)], [1, -keep], random.normal(size=count))


def lag(values: Floats, steps: float) -> Floats:
    """A first-order lag, such as a mass warming up."""
    keep = np.exp(-1 / steps)
    return lfilter([1 - keep], [1, -keep], values - values[0]) + values[0]
