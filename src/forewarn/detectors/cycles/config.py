"""The config of the kind `cycle_leak`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from forewarn.config import Machine
from forewarn.config.candidates import CustomCandidate, candidate_reader, custom_candidates
from forewarn.config.detectors import Detector
from forewarn.config.values import ConfigSection, Duration, ListOrOne, Period
from forewarn_edge.cycles.segmentation import Signal

BUILT_IN = ("pieces_lda", "sae_svm")
Candidates = Annotated[list[str | CustomCandidate], candidate_reader(BUILT_IN), Field(min_length=1)]


class LabelledPeriod(Period):
    """A period in which every cycle is of one class."""

    name: str = Field(alias="class")


class Leak(ConfigSection):
    """The leak that a class stands for."""

    cylinder: str | None = None
    leak: float = Field(0, ge=0)
    """In standard litres a minute."""


class CycleLeak(Detector):
    """Finds, places and sizes a leak from the shape of each machine cycle."""

    implementation = "forewarn.detectors.cycles.kind:CycleClassification"

    kind: Literal["cycle_leak"]
    flow: str | None = None
    pressure: str | None = None
    cycle: str | None = None
    period: Duration | None = None
    label: str | None = None
    labels: ListOrOne[LabelledPeriod] = []
    healthy: ListOrOne[Period] = []
    flow_unit: Literal["L/min", "L/s", "m3/min", "m3/h", "cfm"] = "L/min"
    pressure_unit: Literal["bar", "mbar", "Pa", "kPa", "MPa", "psi"] = "bar"
    pressure_reference: Literal["gauge", "absolute"] = "gauge"
    signal: Literal["auto", "flow", "pressure", "exergy"] = "auto"
    candidates: Candidates = list(BUILT_IN)
    classes: dict[str, Leak] = {}
    kwh_per_m3: float = Field(0.11, gt=0)
    hours_per_year: float = Field(6000, gt=0, le=8784)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not self.signals:
            needed = {"auto": "`flow` or `pressure`", "exergy": "`flow` and `pressure`"}
            raise ValueError(f"needs {needed.get(self.signal, f'`{self.signal}`')}")
        if not (self.cycle or self.period):
            raise ValueError("needs a `cycle` column, or a rough `period` to find cycles by")
        if not (self.label or self.labels or self.healthy):
            raise ValueError("needs a `label` column, `labels` as time ranges, or a `healthy` range")
        return self

    @property
    def signals(self) -> list[Signal]:
        """The signals to choose from, with the ones that need one sensor first."""
        usable: dict[Signal, object] = {
            "flow": self.flow,
            "pressure": self.pressure,
            "exergy": self.flow and self.pressure,
        }
        return [signal for signal, given in usable.items() if given and self.signal in ("auto", signal)]

    @property
    def sensors(self) -> list[str]:
        return [name for name in (self.flow, self.pressure) if name]

    @property
    def label_columns(self) -> list[str]:
        return [name for name in (self.cycle, self.label) if name]

    @property
    def optional_label_columns(self) -> list[str]:
        return [self.label] if self.label else []

    @property
    def custom_candidates(self) -> list[CustomCandidate]:
        return custom_candidates(self.candidates)

    def check_against(self, machine: Machine) -> None:
        if self.period and machine.steps(self.period) < 10:
            raise ValueError("has under 10 steps to a `period`. Lower `every`")
