"""What every candidate is given, and what it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from forewarn.models.graph import Graph
from forewarn.truth import Truth
from forewarn_edge.features import Inputs
from forewarn_edge.grid import Floats, Ints

HALF_LIFE = 150
"""A row counts half as much once this many events have followed it. Few events: all count alike."""


@dataclass(frozen=True)
class Lesson:
    """The past that a candidate may see. The test rows are not in it."""

    truth: Truth
    train: slice
    validation: slice
    sensors: list[str]
    seed: int = 0

    @cached_property
    def examples(self) -> Ints:
        """The positions of the rows to learn from."""
        return np.flatnonzero(self.truth.judged[: self.train.stop])

    def recency(self, at: Ints) -> Floats:
        later = len(self._events) - np.searchsorted(self._events, self.truth.rows.steps[at])
        return np.maximum(0.5 ** (later / HALF_LIFE), 0.15)

    @cached_property
    def _events(self) -> Ints:
        return self.truth[self.train].events

    def sample(self, size: int, random: np.random.Generator) -> Ints:
        """At most `size` negative examples and a third as many positive ones, the recent ones likelier."""
        drawn = []
        for label, most in [(0, size), (1, size // 3)]:
            rows = self.examples[self.truth.y[self.examples] == label]
            arrival = random.exponential(size=len(rows)) / self.recency(rows)
            drawn.append(rows[np.argpartition(arrival, most)[:most]] if len(rows) > most else rows)
        return np.sort(np.concatenate(drawn))


@dataclass(frozen=True)
class Fitted:
    """A trained candidate: a graph from its inputs to the mean and variance of a raw score."""

    inputs: Inputs
    graph: Graph
    mean: str
    variance: str
    parameters: Mapping[str, object]
    losses: dict[str, list[float]] = field(default_factory=dict)
    ahead: str | None = None
    leads: list[int] = field(default_factory=list)


Candidate = Callable[[Lesson], Fitted]
