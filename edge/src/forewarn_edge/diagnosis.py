"""A bundle that names each cycle's class."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from forewarn_edge.card import Card, Reference
from forewarn_edge.cycles import POINTS, Cutter, Cycles, Meters, Signal
from forewarn_edge.grid import Floats
from forewarn_edge.runtime import Runtime

UNKNOWN = "unknown"


class CycleCard(Card):
    kind: Literal["cycles"] = "cycles"
    cutter: Cutter
    meters: Meters
    signal: Signal
    classes: list[str]
    normal: str | None = None
    learned_until: dict[str, int] = {}
    """By class, the step of the last cycle that training or validation saw."""


@dataclass(frozen=True)
class Diagnoses:
    classes: NDArray[np.str_]
    probability: Floats
    """Of the class. For `unknown` it grows from one half with the distance from all classes."""


class Diagnoser:
    """The graph gives each class's `probabilities`, and a `novelty` that passes 1 when a cycle is like none."""

    def __init__(self, onnx: bytes) -> None:
        self.onnx = onnx
        self._run = Runtime(onnx)
        self.card = CycleCard.model_validate_json(self._run.card)

    @property
    def sensors(self) -> list[str]:
        rule = self.card.running_when
        return list(dict.fromkeys([*self.card.cutter.spans, *([rule.sensor] if rule else [])]))

    def rehearse(self, reference: Reference) -> Floats:
        outputs = self._run(np.array(reference.inputs[self.card.signal], np.float32).reshape(-1, POINTS))
        return np.append(outputs["probabilities"], outputs["novelty"])

    def diagnose(self, cycles: Cycles) -> Diagnoses:
        if len(cycles.first) == 0:
            return Diagnoses(np.empty(0, str), np.empty(0, np.float32))
        outputs = self._run(cycles.signal(self.card.signal, self.card.meters))
        probabilities, novelty = outputs["probabilities"], outputs["novelty"]
        return Diagnoses(
            np.where(novelty > 1, UNKNOWN, np.array(self.card.classes)[probabilities.argmax(axis=1)]),
            np.where(novelty > 1, novelty / (1 + novelty), probabilities.max(axis=1)),
        )
