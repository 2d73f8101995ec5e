"""A bundle is one ONNX file: a model, with metadata that says how to feed and read it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field

from forewarn_edge.features import Features, Tensors, chunks
from forewarn_edge.forecasting import warning_policy
from forewarn_edge.forecasting.trade_off import TradeOff, WarningBudget
from forewarn_edge.grid import Floats, Ints, Mask, SensorFrame
from forewarn_edge.metadata import BundleMetadata, SelfTestVectors
from forewarn_edge.running import running
from forewarn_edge.runtime import Runtime

_ROWS_AT_ONCE, _STEPS_AT_ONCE = 6400, 1600
_BLEND_ROWS_AT_ONCE = 2000
"""A blend's rows go through its graph in one run, and ONNX Runtime keeps the memory that this takes."""


class ForecastMetadata(BundleMetadata):
    """How to feed and read a forecaster. Its horizon and leads are in steps."""

    kind: Literal["forecast"] = "forecast"
    inputs: Features
    horizon: int
    leads: list[int] = []
    """The steps ahead that the output `ahead` has a column for."""
    threshold: float = 0.5
    budget: WarningBudget | None = None
    trade_off: TradeOff | None = None
    """What the threshold was chosen for, and from. A device needs neither."""
    learned_until_ns: int = Field(default=0, alias="learned_until")
    """The time of the last row that training or validation saw."""
    typical: dict[str, float] = {}
    """Each sensor's median in training."""


@dataclass(frozen=True)
class Scores:
    """One entry per row. Rows in which the machine is not running have NaN, and no warning."""

    probability: Floats
    uncertainty: Floats
    """The standard deviation of the probability, over dropout passes or members of an ensemble."""
    warning: Mask
    ahead: Floats
    """The probability of an event within each of the bundle's `leads`."""

    def __getitem__(self, part: slice) -> Self:
        return replace(self, **{name: values[part] for name, values in vars(self).items()})

    @property
    def columns(self) -> dict[str, Any]:
        """The scores as the columns of a table."""
        return {
            "probability": self.probability,
            "uncertainty": self.uncertainty,
            "warning": self.warning.astype(np.int8),
        }


class ForecastBundle:
    """A loaded forecaster, which turns rows into probabilities and warnings."""

    def __init__(self, onnx: bytes) -> None:
        self.onnx = onnx
        self._run = Runtime(onnx)
        self.metadata = ForecastMetadata.model_validate_json(self._run.metadata)

    @cached_property
    def sensors(self) -> list[str]:
        """The sensors that it reads, including the one that says whether the machine runs."""
        rule = self.metadata.running_when
        return list(dict.fromkeys([*self.metadata.inputs.sensors, *([rule.sensor] if rule else [])]))

    @cached_property
    def context(self) -> int:
        """How many earlier steps a row's score and warning depend on."""
        return self.metadata.inputs.context + 2 * self.metadata.input_schema.stale_after + self.metadata.horizon

    def score(self, rows: SensorFrame, part: slice = slice(None), after_clear: bool = False) -> Scores:
        """Score a part of the rows, with those before it as their past.

        The last of those are scored too, since a warning may carry over, unless the part comes `after_clear`.
        """
        metadata = self.metadata
        start, stop, _ = part.indices(len(rows))
        first = rows.position(rows.steps[start] - self.context) if start < stop else start
        rows, start = self._as_trained(rows[first:stop]), start - first
        earliest = start if after_clear else max(0, start - warning_policy.hold_steps(metadata.horizon))
        at = running(rows, metadata.running_when)[earliest:].nonzero()[0] + earliest
        table = np.full((2 + len(metadata.leads), len(rows)), np.nan, np.float32)
        probability, uncertainty, ahead = table[0], table[1], table[2:].T
        size = _BLEND_ROWS_AT_ONCE if metadata.inputs.kind == "blend" else _ROWS_AT_ONCE
        for run, recent, places in chunks(rows, at, metadata.inputs.context, size):
            outputs, scored = self.outputs(metadata.inputs.tensors(recent, places)), at[run]
            probability[scored], uncertainty[scored] = outputs["probability"], outputs["uncertainty"]
            if metadata.leads:
                ahead[scored] = outputs["ahead"]
        warning = warning_policy.warn(rows, probability, metadata.threshold, metadata.horizon)
        return Scores(probability[start:], uncertainty[start:], warning[start:], ahead[start:])

    def score_last(self, rows: SensorFrame) -> tuple[Any, Any]:
        """The probability and uncertainty of the last row alone, as 32-bit numbers, or NaN if it is not running."""
        rows = self._as_trained(rows[rows.position(rows.steps[-1] - self.context) :])
        if not running(rows, self.metadata.running_when)[-1]:
            return np.nan, np.nan
        outputs = self.outputs(self.metadata.inputs.tensors(rows, np.array([len(rows) - 1])))
        return outputs["probability"][0], outputs["uncertainty"][0]

    def _as_trained(self, rows: SensorFrame) -> SensorFrame:
        stale_after = self.metadata.input_schema.stale_after
        return rows if rows.stale_after == stale_after else replace(rows, stale_after=stale_after)

    @property
    def columns(self) -> list[str]:
        return self.sensors

    def score_table(self, rows: SensorFrame) -> tuple[Ints, dict[str, Any]]:
        """The rows in which the machine runs, and their scores."""
        scores = self.score(rows)
        scored = ~np.isnan(scores.probability)
        return rows.steps[scored], {name: values[scored] for name, values in scores.columns.items()}

    def run_self_test(self, self_test: SelfTestVectors) -> Floats:
        """The probabilities and then the uncertainties for the test inputs."""
        sensors = {name: np.array(values, np.float32) for name, values in self_test.inputs.items()}
        scores = self.score(
            SensorFrame(
                np.array(self_test.steps),
                sensors,
                self.metadata.input_schema.every,
                self.metadata.input_schema.stale_after,
            )
        )
        return np.append(scores.probability, scores.uncertainty)

    def outputs(self, tensors: Tensors) -> dict[str, Floats]:
        """The graph's outputs by name, with one entry for each row that the tensors were made for."""
        if "places" in tensors:
            blocks = tensors["inputs"]
            outputs = self._run(blocks, batch=max(1, _STEPS_AT_ONCE // blocks.shape[1]))
            return {name: values[tensors["places"]] for name, values in outputs.items()}
        return self._run(tensors["inputs"]) if "inputs" in tensors else self._run.run(tensors)
