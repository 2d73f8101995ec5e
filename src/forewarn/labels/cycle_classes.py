"""Which class each row and each cycle belongs to."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from forewarn_edge.grid import FAR_FUTURE, Ints

ClassNames = NDArray[np.str_]
UNLABELLED = ""


@dataclass(frozen=True)
class ClassTimeline:
    """The class in force from each of some steps until the next."""

    since: Ints
    names: ClassNames

    @classmethod
    def of(cls, steps: Ints, names: Iterable[str], periods: Iterable[tuple[int, int, str]] = ()) -> "ClassTimeline":
        """From the changes in a label column, overruled by periods: first step, step after, class."""
        classes = cls(np.append(-FAR_FUTURE, steps), np.array([UNLABELLED, *names]))
        for first, after, name in periods:
            since = np.union1d(classes.since, [first, after])
            classes = cls(since, np.where((first <= since) & (since < after), name, classes.at(since)))
        return classes

    def at(self, steps: Ints) -> ClassNames:
        return self.names[np.searchsorted(self.since, steps, side="right") - 1]

    def of_cycles(self, first: Ints, last: Ints) -> ClassNames:
        """A cycle in which the label changes has none. Its very ends may belong to its neighbours."""
        margin = (last - first) // 10
        early, late = self.at(first + margin), self.at(last - margin)
        return np.where(early == late, early, UNLABELLED)

    @property
    def span(self) -> tuple[int, int] | None:
        """The first labelled step, and the step after the last."""
        labelled = np.flatnonzero(self.names != UNLABELLED)
        return (
            (int(self.since[labelled[0]]), int(np.append(self.since, FAR_FUTURE)[labelled[-1] + 1]))
            if len(labelled)
            else None
        )
