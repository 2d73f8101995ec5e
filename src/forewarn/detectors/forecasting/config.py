"""The config of the kinds `blow_off` and `fault_codes`."""

import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from forewarn.config import Machine, ModelSpec
from forewarn.config.candidates import CustomCandidate, candidate_reader, custom_candidates
from forewarn.config.detectors import Detector
from forewarn.config.values import ConfigSection, ListOrOne, Span
from forewarn_edge.cleaning import code_key
from forewarn_edge.forecasting.trade_off import WarningBudget

MAX_HORIZON = 10_000
THRESHOLD, BLEND = "threshold", "blend"
"""The candidates that are not `learners`: one reads a single sensor, and the other mixes two learners."""
BUILT_IN = (THRESHOLD, "aldnet", "trees", "aldnet_windows", "lstm", "lstm_paper", BLEND)
Candidates = Annotated[list[str | CustomCandidate], candidate_reader(BUILT_IN), Field(min_length=1)]


class Correlation(ConfigSection):
    """The filter that drops a sensor which follows another."""

    threshold: float = Field(0.95, gt=0, le=1)
    keep: ListOrOne[str] = []


class Forecaster(Detector):
    """A detector that warns ahead of events."""

    implementation = "forewarn.detectors.forecasting.kind:Forecasting"

    candidates: Candidates
    horizon: Span
    merge_within: Span | None = None
    min_lead: Span = 1
    false_warnings_per_day: float = Field(2, gt=0)
    false_warning_time: float = Field(0.2, gt=0, le=0.5)
    min_events: int = Field(10, ge=3)
    correlation: Correlation = Correlation()

    @model_validator(mode="after")
    def _blendable(self) -> Self:
        learners = {str(candidate) for candidate in self.candidates} - {THRESHOLD, BLEND}
        if BLEND in self.candidates and len(learners) < 2:
            raise ValueError("needs two other `candidates` for `blend` to mix, besides `threshold`")
        return self

    @property
    def budget(self) -> WarningBudget:
        """The most false warning that its models may give."""
        return WarningBudget(per_day=self.false_warnings_per_day, time_share=self.false_warning_time)

    @property
    def custom_candidates(self) -> list[CustomCandidate]:
        return custom_candidates(self.candidates)

    def check_against(self, machine: Machine) -> None:
        if machine.steps(self.min_lead) > machine.steps(self.horizon):
            raise ValueError("has a `min_lead` longer than its `horizon`")
        if machine.steps(self.horizon) > MAX_HORIZON:
            raise ValueError(f"looks over {MAX_HORIZON:,} steps ahead. Raise `every`")

    def models(self, spec: ModelSpec[Any]) -> list[ModelSpec[Any]]:
        return [ForecastSpec(**vars(spec))]


class BlowOff(Forecaster):
    """Warns before a compressor vents air through its blow-off valve."""

    kind: Literal["blow_off"]
    bov: str = "BOV"
    igv: str = "IGV"
    rule: Literal["paper", "any_open"] = "paper"
    power: float | None = Field(None, gt=0)
    """The kilowatts that go to waste while the valve is fully open."""
    horizon: Span = 5
    candidates: Candidates = [THRESHOLD, "aldnet", "trees"]

    @property
    def sensors(self) -> list[str]:
        return [self.bov, self.igv] if self.rule == "paper" else [self.bov]


class FaultCodes(Forecaster):
    """Warns before a machine raises some alarm codes."""

    kind: Literal["fault_codes"]
    column: str | None = None
    codes: dict[str, ListOrOne[str]] = Field(min_length=1)
    """For each model, the codes pooled in it. Written as a list: `[2509, {tension: [2557, 2558]}]`."""
    horizon: Span = 10
    candidates: Candidates = [THRESHOLD, "lstm", "trees", BLEND]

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
    def label_columns(self) -> list[str]:
        return [self.column] if self.column else []

    @property
    def alarm_columns(self) -> list[str]:
        return self.label_columns

    @property
    def training_settings(self) -> dict[str, Any]:
        """Without `codes`, so that adding a code does not retrain the models of the others."""
        return {key: value for key, value in super().training_settings.items() if key != "codes"}

    def check_against(self, machine: Machine) -> None:
        if not (self.column or machine.events or machine.maintenance):
            raise ValueError("needs a `column` of codes, or the machine an `events` log")
        super().check_against(machine)

    def models(self, spec: ModelSpec[Any]) -> list[ModelSpec[Any]]:
        """One model for each code, or pool of codes."""
        return [
            ForecastSpec(f"{spec.name}.{pool}", spec.machine_name, spec.machine, self, spec.config, tuple(codes))
            for pool, codes in self.codes.items()
        ]


@dataclass(frozen=True)
class ForecastSpec(ModelSpec[Forecaster]):
    """A forecaster's model. Its spans are in steps of the machine's grid."""

    codes: tuple[str, ...] = ()
    """The alarm codes that it warns of, if any."""

    @property
    def horizon(self) -> int:
        return self.machine.steps(self.detector.horizon)

    @property
    def min_lead(self) -> int:
        return self.machine.steps(self.detector.min_lead)

    @property
    def merge_within(self) -> int:
        default = max(self.horizon, self.machine.steps(timedelta(minutes=2)))
        return self.machine.steps(self.detector.merge_within or default)

    @property
    def settings(self) -> dict[str, object]:
        return super().settings | {"codes": self.codes}
