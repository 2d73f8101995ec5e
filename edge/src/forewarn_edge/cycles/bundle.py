"""A bundle that names each cycle's class, and places and sizes its leak."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from forewarn_edge.cycles.leaks import AirCost, ClassLeak, LeakEstimates
from forewarn_edge.cycles.segmentation import POINTS, Cycles, CycleSegmenter, Signal, UnitConversion
from forewarn_edge.grid import Floats, Ints, SensorFrame
from forewarn_edge.metadata import BundleMetadata, SelfTestVectors
from forewarn_edge.running import running
from forewarn_edge.runtime import Runtime

UNKNOWN = "unknown"


def count_column(column: str) -> str:
    """The name, in an exported table, of the count of cycles that a column marks."""
    return f"cycle:{column}"


class CycleMetadata(BundleMetadata):
    """How to cut a machine's cycles, and how to read the classifier's outputs."""

    kind: Literal["cycles"] = "cycles"
    segmenter: CycleSegmenter = Field(alias="cutter")
    units: UnitConversion = Field(alias="meters")
    signal: Signal
    classes: list[str]
    normal: str | None = None
    learned_until_step: dict[str, int] = Field(default={}, alias="learned_until")
    """By class, the step of the last cycle that training or validation saw."""
    leaks: dict[str, ClassLeak] = {}
    """By class. Empty unless the graph sizes leaks."""
    cost: AirCost | None = None
    """Given with `leaks`, so that a device can price them."""


@dataclass(frozen=True)
class CyclePredictions:
    """The class of each of some cycles."""

    classes: NDArray[np.str_]
    probability: Floats
    """Of the class. For `unknown` it grows from one half with the distance from all classes."""
    leaks: LeakEstimates | None = None
    """With these, the class of a leak is the nearest trained size in its cylinder."""

    @property
    def columns(self) -> dict[str, Any]:
        """The predictions under the names that `forewarn score`, MLflow's model and a device's events give them."""
        return {"class": self.classes, "probability": self.probability, **(self.leaks.columns if self.leaks else {})}


class CycleBundle:
    """A loaded cycle classifier.

    Its graph gives each class's `probabilities`, and a `novelty` that passes 1 when a cycle is like none.
    One that sizes leaks also gives, for each class, the leak's `rate` if the cycle is of that class, and its `margin`.
    """

    def __init__(self, onnx: bytes) -> None:
        self.onnx = onnx
        self._run = Runtime(onnx)
        self.metadata = CycleMetadata.model_validate_json(self._run.metadata)

    @property
    def sensors(self) -> list[str]:
        rule = self.metadata.running_when
        return list(dict.fromkeys([*self.metadata.segmenter.spans, *([rule.sensor] if rule else [])]))

    @property
    def columns(self) -> list[str]:
        column = self.metadata.segmenter.column
        return [*self.sensors, count_column(column)] if column else self.sensors

    def cut(self, rows: SensorFrame, after: int | None = None) -> Cycles:
        """The whole cycles during which the machine runs. A stream passes the step on which its last cycle began."""
        segmenter, is_running = self.metadata.segmenter, running(rows, self.metadata.running_when)
        masked = {name: np.where(is_running, rows.sensors[name], np.nan) for name in segmenter.spans}
        return segmenter.cut(replace(rows, sensors={**rows.sensors, **masked}), after)

    def score_table(self, rows: SensorFrame) -> tuple[Ints, dict[str, Any]]:
        """The step on which each cycle begins, and its predictions."""
        if column := self.metadata.segmenter.column:
            rows = replace(rows, sensors={**rows.sensors, column: rows.sensors[count_column(column)]})
        cycles = self.cut(rows)
        return cycles.first, self.classify(cycles).columns

    def run_self_test(self, self_test: SelfTestVectors) -> Floats:
        outputs = self._run(np.array(self_test.inputs[self.metadata.signal], np.float32).reshape(-1, POINTS))
        return np.append(outputs["probabilities"], outputs["novelty"])

    def classify(self, cycles: Cycles) -> CyclePredictions:
        """The most probable class of each cycle, or `unknown`, and its leak."""
        if len(cycles.first) == 0:
            classes, none = np.empty(0, str), np.empty(0, np.float32)
            return CyclePredictions(classes, none, self._leaks(classes, none, none) if self.metadata.leaks else None)
        outputs = self._run(cycles.signal(self.metadata.signal, self.metadata.units))
        probabilities, novelty = outputs["probabilities"], outputs["novelty"]
        best = probabilities.argmax(axis=1)
        classes = np.where(novelty > 1, UNKNOWN, np.array(self.metadata.classes)[best])
        probability = np.where(novelty > 1, novelty / (1 + novelty), probabilities.max(axis=1))
        if not self.metadata.leaks:
            return CyclePredictions(classes, probability)
        rate, margin = (outputs[name][np.arange(len(best)), best] for name in ("rate", "margin"))
        return CyclePredictions(classes, probability, self._leaks(classes, rate, margin))

    def _leaks(self, classes: NDArray[np.str_], rate: Floats, margin: Floats) -> LeakEstimates:
        leaks = self.metadata.leaks
        is_leak = np.isin(classes, list(leaks))
        cylinder = np.array([leaks[name].cylinder if name in leaks else None for name in classes.tolist()], object)
        rate = np.where(is_leak | (classes == self.metadata.normal), np.maximum(rate, 0), np.nan)
        return LeakEstimates(is_leak, cylinder, rate, np.maximum(rate - margin, 0), rate + margin)
