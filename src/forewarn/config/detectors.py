"""The things to warn about. A detector's `kind` is its label rule."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from forewarn.config.values import Many, Section, Span, code_key

Candidate = Literal["trees", "aldnet", "aldnet_windows", "lstm", "lstm_paper"]


class Detector(Section):
    promotion: Literal["auto", "manual"] = "auto"

    @property
    def sensors(self) -> list[str]:
        """The sensors that its rule reads."""
        return []

    @property
    def marks(self) -> list[str]:
        """The columns that hold its answers. They are never sensors."""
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
    seed: int = Field(0, ge=0, lt=2**31)


class BlowOff(Forecaster):
    kind: Literal["blow_off"]
    bov: str = "BOV"
    igv: str = "IGV"
    rule: Literal["paper", "any_open"] = "paper"
    power: float | None = Field(None, gt=0)
    """The kilowatts that go to waste while the valve is fully open."""
    horizon: Span = 5
    candidates: Many[Candidate] = Field(["aldnet", "aldnet_windows", "trees"], min_length=1)

    @property
    def sensors(self) -> list[str]:
        return [self.bov, self.igv] if self.rule == "paper" else [self.bov]


class FaultCodes(Forecaster):
    kind: Literal["fault_codes"]
    column: str | None = None
    codes: dict[str, Many[str]] = Field(min_length=1)
    """For each model, the codes pooled in it. Written as a list: `[2509, {tension: [2557, 2558]}]`."""
    horizon: Span = 10
    candidates: Many[Candidate] = Field(["lstm", "trees"], min_length=1)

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


class CycleLeak(Detector):
    kind: Literal["cycle_leak"]

    @model_validator(mode="after")
    def _todo(self) -> Self:
        return self


AnyDetector = Annotated[BlowOff | FaultCodes, Field(discriminator="kind")]
