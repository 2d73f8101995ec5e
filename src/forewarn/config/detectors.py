"""The things to warn about. A detector's `kind` is its label rule."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from forewarn.config.values import Duration, Many, Period, Section, Span, code_key
from forewarn_edge.cycles import Signal

Candidate = Literal["trees", "aldnet", "aldnet_windows", "lstm", "lstm_paper", "blend"]


class Detector(Section):
    promotion: Literal["auto", "manual"] = "auto"
    seed: int = Field(0, ge=0, lt=2**24)

    @property
    def sensors(self) -> list[str]:
        """The sensors that its rule reads."""
        return []

    @property
    def marks(self) -> list[str]:
        """The columns that hold its answers. They are never sensors."""
        return []

    @property
    def optional_marks(self) -> list[str]:
        """Those that a file may lack."""
        return []


class Correlation(Section):
    threshold: float = Field(0.95, gt=0, le=1)
    keep: Many[str] = []


class Forecaster(Detector):
    """A detector that warns ahead of events."""

    candidates: Many[Candidate] = Field(min_length=1)
    horizon: Span
    merge_within: Span | None = None
    min_lead: Span = 1
    false_warnings_per_day: float = Field(2, gt=0)
    min_events: int = Field(10, ge=3)
    correlation: Correlation = Correlation()

    @model_validator(mode="after")
    def _blendable(self) -> Self:
        if "blend" in self.candidates and len(set(self.candidates)) < 3:
            raise ValueError("needs two other `candidates` for `blend` to mix")
        return self


class BlowOff(Forecaster):
    kind: Literal["blow_off"]
    bov: str = "BOV"
    igv: str = "IGV"
    rule: Literal["paper", "any_open"] = "paper"
    power: float | None = Field(None, gt=0)
    """The kilowatts that go to waste while the valve is fully open."""
    horizon: Span = 5
    candidates: Many[Candidate] = Field(["aldnet", "trees"], min_length=1)

    @property
    def sensors(self) -> list[str]:
        return [self.bov, self.igv] if self.rule == "paper" else [self.bov]


class FaultCodes(Forecaster):
    kind: Literal["fault_codes"]
    column: str | None = None
    codes: dict[str, Many[str]] = Field(min_length=1)
    """For each model, the codes pooled in it. Written as a list: `[2509, {tension: [2557, 2558]}]`."""
    horizon: Span = 10
    candidates: Many[Candidate] = Field(["lstm", "trees", "blend"], min_length=1)

    @field_validator("codes", mode="before")
    @classmethod
    def _pools(cls, given: Any) -> dict[str, Any]:
        pools: dict[str, Any] = {}
        for entry in given if isinstance(given, list) else [given]:
            for name, codes in entry.items() if isinstance(entry, dict) else [(entry, str(entry))]:
                if code_key(str(name)) in map(code_key, pools):
                    raise ValueError(f"lists `{name}` twice")
                if not re.fullmatch(r"\w[\w .-]{0,63}", str(name)):
                    raise ValueError(f'`{name}` cannot name a model. Give it a name: {{jam: ["{name}"]}}')
                pools[str(name)] = codes
        return pools

    @property
    def marks(self) -> list[str]:
        return [self.column] if self.column else []


class LabelledPeriod(Period):
    name: str = Field(alias="class")


class Leak(Section):
    cylinder: str | None = None
    leak: float = Field(0, ge=0)
    """In standard litres a minute."""


class CycleLeak(Detector):
    kind: Literal["cycle_leak"]
    flow: str | None = None
    pressure: str | None = None
    cycle: str | None = None
    period: Duration | None = None
    label: str | None = None
    labels: Many[LabelledPeriod] = []
    healthy: Many[Period] = []
    flow_unit: Literal["L/min", "L/s", "m3/min", "m3/h", "cfm"] = "L/min"
    pressure_unit: Literal["bar", "mbar", "Pa", "kPa", "MPa", "psi"] = "bar"
    pressure_reference: Literal["gauge", "absolute"] = "gauge"
    signal: Literal["auto", "flow", "pressure", "exergy"] = "auto"
    candidates: Many[Literal["pieces_lda", "sae_svm"]] = Field(["pieces_lda", "sae_svm"], min_length=1)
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
        """Those to choose from, with the ones that need one sensor first."""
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
    def marks(self) -> list[str]:
        return [name for name in (self.cycle, self.label) if name]

    @property
    def optional_marks(self) -> list[str]:
        return [self.label] if self.label else []


AnyDetector = Annotated[BlowOff | FaultCodes | CycleLeak, Field(discriminator="kind")]
