"""A bundle is one ONNX file: a model, with a card in its metadata that says how to feed and read it."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from forewarn_edge import policy
from forewarn_edge.card import Card, Reference
from forewarn_edge.features import Blend, Inputs, Sequences, chunks
from forewarn_edge.grid import Flags, Floats, Ints, Rows
from forewarn_edge.runtime import Runtime

_ROWS_AT_ONCE = 6400


class ForecastCard(Card):
    kind: Literal["forecast"] = "forecast"
    inputs: Inputs
    horizon: int
    leads: list[int] = []
    """The steps ahead that the output `ahead` has a column for."""
    threshold: float = 0.5
    learned_until: int = 0
    """The time of the last row that training or validation saw."""
    typical: dict[str, float] = {}
    """Each sensor's median in training."""


@dataclass(frozen=True)
class Scores:
    """One entry per row. Rows in which the machine is not running have NaN, and no warning."""

    probability: Floats
    uncertainty: Floats
    """The standard deviation of the probability, over dropout passes or members of an ensemble."""
    warning: Flags
    ahead: Floats

    def __getitem__(self, part: slice) -> Self:
        return replace(self, **{name: values[part] for name, values in vars(self).items()})


class Bundle:
    def __init__(self, onnx: bytes) -> None:
        self.onnx = onnx
        self._run = Runtime(onnx)
        self.card = ForecastCard.model_validate_json(self._run.card)

    @property
    def sensors(self) -> list[str]:
        rule = self.card.running_when
        return list(dict.fromkeys([*self.card.inputs.sensors, *([rule.sensor] if rule else [])]))

    @property
    def context(self) -> int:
        """How many earlier steps a row's score and warning depend on."""
        return self.card.inputs.context + 2 * self.card.wiring.stale_after + self.card.horizon

    def score(self, rows: Rows, part: slice = slice(None)) -> Scores:
        """Score a part of the rows, with those before it as their past."""
        card = self.card
        start, stop, _ = part.indices(len(rows))
        first = rows.position(rows.steps[start] - self.context) if start < stop else start
        rows = replace(rows[first:stop], stale_after=card.wiring.stale_after)
        at = np.flatnonzero(policy.running(rows, card.running_when))
        at = at[at >= start - first - card.horizon]
        probability, uncertainty = np.full((2, len(rows)), np.nan, np.float32)
        ahead = np.full((len(rows), len(card.leads)), np.nan, np.float32)
        for run, recent, places in chunks(rows, at, card.inputs.context, _ROWS_AT_ONCE):
            outputs = self.outputs(recent, places)
            probability[at[run]], uncertainty[at[run]] = outputs["probability"], outputs["uncertainty"]
            ahead[at[run]] = outputs.get("ahead", np.nan)
        warning = policy.warn(rows, probability, card.threshold, card.horizon)
        return Scores(probability, uncertainty, warning, ahead)[start - first :]

    def rehearse(self, reference: Reference) -> Floats:
        sensors = {name: np.array(values, np.float32) for name, values in reference.inputs.items()}
        scores = self.score(
            Rows(np.array(reference.steps), sensors, self.card.wiring.every, self.card.wiring.stale_after)
        )
        return np.append(scores.probability, scores.uncertainty)

    def outputs(self, rows: Rows, at: Ints) -> dict[str, Floats]:
        inputs = self.card.inputs
        if isinstance(inputs, Blend):
            return self._run.run(inputs.feed(rows, at))
        if isinstance(inputs, Sequences):
            blocks, places = inputs.blocks(rows, at)
            return {name: values[places] for name, values in self._run(blocks, batch=8).items()}
        return self._run(inputs.matrix(rows, at))
