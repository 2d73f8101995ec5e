"""Splitting labelled cycles by class and time."""

import numpy as np

from forewarn.labels.cycle_classes import ClassNames
from forewarn_edge.grid import Ints


def split_by_class(names: ClassNames) -> tuple[Ints, Ints, Ints]:
    """The positions for train, validation and test: each class in time order, about 70%, 15% and 15%.

    Neighbouring cycles are near copies, so a class that was recorded in several blocks is cut only between them.
    """
    blocks = np.cumsum(np.append(True, names[1:] != names[:-1]))
    parts: list[list[Ints]] = [[], [], []]
    for name in np.unique(names):
        cycles = np.flatnonzero(names == name)
        borders = np.flatnonzero(np.diff(blocks[cycles])) + 1
        cuts = np.round(len(cycles) * np.array([0.7, 0.85])).astype(int)
        if len(borders) >= 2:
            late = 1 + np.abs(borders[1:] - cuts[1]).argmin()
            whole = borders[[np.abs(borders[:late] - cuts[0]).argmin(), late]]
            cuts = whole if whole[0] >= len(cycles) / 4 and np.diff([*whole, len(cycles)]).min() >= 2 else cuts
        for part, some in zip(parts, np.split(cycles, cuts), strict=True):
            part.append(some)
    train, validation, test = (np.sort(np.concatenate(part)) for part in parts)
    return train, validation, test
