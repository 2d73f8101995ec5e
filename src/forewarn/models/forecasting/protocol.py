"""What every forecasting candidate is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from forewarn.evaluation.split import Fold
from forewarn.export.onnx_builder import Graph
from forewarn.labels.dataset import LabelledData
from forewarn_edge.features import Features, RowFeatures, SequenceFeatures
from forewarn_edge.grid import Floats, Ints, Mask

LAST_CHANCE = 2
"""The weight of the last rows in which a warning still counts."""


@dataclass(frozen=True)
class TrainingData:
    """The past that a candidate may see. The test rows are not in it."""

    labelled: LabelledData
    folds: list[Fold]
    """A candidate trains one member for each, on the rows that the fold allows."""
    sensors: list[str]
    seed: int = 0

    @cached_property
    def examples(self) -> Ints:
        """The positions of the rows to learn from."""
        return np.flatnonzero(self.labelled.scored_mask)

    @property
    def member_seeds(self) -> range:
        """A seed for each fold."""
        return range(self.seed * len(self.folds), (self.seed + 1) * len(self.folds))

    def recency(self, positions: Ints) -> Floats:
        """The weight of some rows by their age."""
        return self.labelled.recency(self.labelled.rows.steps[positions])

    def is_run_up(self, positions: Ints) -> Mask:
        """Whether a warning in each of some rows would catch an event."""
        labelled, leads = self.labelled, self._leads(positions)
        return labelled.outside_event[positions] & (labelled.min_lead <= leads) & (leads <= labelled.horizon)

    def weights(self, positions: Ints) -> Floats:
        """The weight of some rows by their recency, and by whether they are the last chance to catch an event."""
        is_late = self._leads(positions) < self.labelled.min_lead + 0.4 * self.labelled.horizon
        return self.recency(positions) * np.where(self.is_run_up(positions) & is_late, LAST_CHANCE, 1)

    def sample(self, size: int, random: np.random.Generator) -> Ints:
        """At most `size` negative examples and a third as many positive ones, the recent ones likelier."""
        drawn = []
        for label, most in [(0, size), (1, size // 3)]:
            rows = self.examples[self.labelled.y[self.examples] == label]
            arrival = random.exponential(size=len(rows)) / self.recency(rows)
            drawn.append(rows[np.argpartition(arrival, most)[:most]] if len(rows) > most else rows)
        return np.sort(np.concatenate(drawn))

    def _leads(self, positions: Ints) -> Ints:
        return self.labelled.steps_to_onset(self.labelled.rows.steps[positions])


Member = Callable[[Graph], str]
"""A trained model. It adds itself to a graph, and returns probabilities of shape (rows, passes).

A model without dropout has one pass. One with an output for each step ahead has a third axis for these.
"""


@dataclass(frozen=True)
class ModelGraph:
    """A graph from a model's inputs to the mean and variance of a raw score. The strings name its tensors."""

    inputs: Features
    graph: Graph
    mean: str
    variance: str
    ahead: str | None = None
    leads: Sequence[int] = ()
    """The steps ahead that `ahead` has a column for."""
    by_member: str | None = None
    """Each member's raw score, of shape (rows, members)."""

    @classmethod
    def mean_of(
        cls, inputs: RowFeatures | SequenceFeatures, members: Sequence[Member], leads: Sequence[int] = ()
    ) -> Self:
        """The mean of some members, and the variance over all their passes.

        The mean is taken of logits. Raw scores crowd near 1, where one member's doubt would overrule all the others.
        """
        graph = Graph(inputs.shape)
        passes = [member(graph) for member in members]
        ahead = _mean_over_members(graph, passes)[0] if leads else None
        if leads:
            passes = [_whole_horizon(graph, each) for each in passes]
        mean, by_member = _mean_over_members(graph, passes)
        _, variance = graph.moments(graph.Concat(*passes, axis=1), axis=1)
        return cls(inputs, graph, mean, variance, ahead, leads, by_member)


def _whole_horizon(graph: Graph, passes: str) -> str:
    """Of the outputs for each step ahead, the last."""
    return graph.Gather(passes, -1, axis=2)


def _mean_over_members(graph: Graph, passes: Sequence[str]) -> tuple[str, str]:
    """The mean of all members, and that of each over its own passes."""
    by_member = graph.Concat(*(graph.ReduceMean(each, [1]) for each in passes), axis=1)
    return graph.Sigmoid(graph.ReduceMean(graph.logit(by_member), [1], keepdims=0)), by_member


@dataclass(frozen=True)
class Ensemble:
    """A trained candidate."""

    by_fold: list[ModelGraph]
    """For each fold, a model that learned nothing from its block."""
    final: ModelGraph
    """The model to ship."""
    parameters: Mapping[str, object]
    losses: dict[str, list[float]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        inputs: RowFeatures | SequenceFeatures,
        members: Sequence[Member],
        parameters: Mapping[str, object],
        losses: dict[str, list[float]] | None = None,
        leads: Sequence[int] = (),
    ) -> Self:
        """From one member for each fold. Their mean is shipped."""

        def without_leads(member: Member) -> Member:
            return (lambda graph: _whole_horizon(graph, member(graph))) if leads else member

        by_fold = [ModelGraph.mean_of(inputs, [without_leads(member)]) for member in members]
        final = ModelGraph.mean_of(inputs, members, leads)
        return cls(by_fold, final, {"members": len(members), **parameters}, losses or {})


Candidate = Callable[[TrainingData], Ensemble]
