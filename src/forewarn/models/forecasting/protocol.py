"""What every candidate is given, and what it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from forewarn.export.onnx_builder import Graph
from forewarn.labels.dataset import LabelledData
from forewarn_edge.features import Features
from forewarn_edge.grid import Floats, Ints

HALF_LIFE = 150
"""A row counts half as much once this many events have followed it. Few events: all count alike."""


@dataclass(frozen=True)
class TrainingData:
    """The past that a candidate may see. The test rows are not in it."""

    labelled: LabelledData
    train: slice
    validation: slice
    sensors: list[str]
    seed: int = 0

    @cached_property
    def examples(self) -> Ints:
        """The positions of the rows to learn from."""
        return np.flatnonzero(self.labelled.scored_mask[: self.train.stop])

    def recency(self, at: Ints) -> Floats:
        later = len(self._events) - np.searchsorted(self._events, self.labelled.rows.steps[at])
        return np.maximum(0.5 ** (later / HALF_LIFE), 0.15)

    @cached_property
    def _events(self) -> Ints:
        return self.labelled[self.train].events

    def sample(self, size: int, random: np.random.Generator) -> Ints:
        """At most `size` negative examples and a third as many positive ones, the recent ones likelier."""
        drawn = []
        for label, most in [(0, size), (1, size // 3)]:
            rows = self.examples[self.labelled.y[self.examples] == label]
            arrival = random.exponential(size=len(rows)) / self.recency(rows)
            drawn.append(rows[np.argpartition(arrival, most)[:most]] if len(rows) > most else rows)
        return np.sort(np.concatenate(drawn))


@dataclass(frozen=True)
class ModelGraph:
    """A trained candidate: a graph from its inputs to the mean and variance of a raw score."""

    inputs: Features
    graph: Graph
    mean: str
    variance: str
    parameters: Mapping[str, object]
    losses: dict[str, list[float]] = field(default_factory=dict)
    ahead: str | None = None
    leads: list[int] = field(default_factory=list)


Candidate = Callable[[TrainingData], ModelGraph]
