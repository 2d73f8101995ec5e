"""A night as people are told of it."""

from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Literal

from forewarn.drift.results import Drift, Finding
from forewarn.evaluation.decision import GateResult
from forewarn.reporting.model_card import ModelCard
from forewarn_edge.broker import Status


@dataclass
class ModelReport:
    name: str
    gate_result: GateResult
    champion: int | None
    challenger: int | None
    last_decision: GateResult | None
    """The last decision that was not `unchanged`."""
    model_card: ModelCard | None = None
    charts: list[str] = field(default_factory=list)
    """Relative to the folder of all reports."""

    @property
    def todo(self) -> list[str]:
        todo = [f"{self.name}: {alert}" for alert in self.gate_result.alerts]
        if self.gate_result.decision == "awaiting_approval":
            todo.append(f"Review version {self.challenger} of {self.name}, then run `forewarn promote {self.name}`.")
        return todo


@dataclass
class MachineReport:
    name: str
    status: Literal["ok", "idle", "failed"]
    new_rows: int
    newest: int | None
    bad_readings: int
    problems: list[str]
    notes: list[str]
    drift: Drift
    new_findings: list[Finding]
    silent: bool
    """It sent nothing, and no stop was planned."""
    models: list[ModelReport]
    timeline: str | None = None
    devices: list[Status] = field(default_factory=list)

    @property
    def standing_findings(self) -> list[Finding]:
        return [finding for finding in self.drift.findings if finding not in self.new_findings]

    @property
    def todo(self) -> list[str]:
        todo = [item for model in self.models for item in model.todo]
        if self.status == "failed":
            todo.append(f"Mend what stopped {self.name}; the next night picks up from there.")
        elif self.problems:
            todo.append(f"Mend or remove the files of {self.name} that were set aside, or adjust its config.")
        elif self.silent:
            todo.append(f"Check the export of {self.name}. A planned stop can be listed under `idle`.")
        if faulty := [finding.sensor for finding in self.new_findings if finding.is_fault]:
            todo.append(f"Have {_listed(faulty)} on {self.name} checked.")
        if changed := [finding.sensor for finding in self.new_findings if not finding.is_fault]:
            todo.append(f"If the change in {_listed(changed)} is expected, run `forewarn accept {self.name}`.")
        return todo

    @property
    def is_quiet(self) -> bool:
        return not self.todo and all(model.gate_result.decision not in ("promoted", "held") for model in self.models)


@dataclass
class NightlyReport:
    plant: str
    date: str
    zone: tzinfo
    simulated: bool
    snapshot: str | None
    release: int | None
    problems: list[str]
    broken: bool
    machines: list[MachineReport]
    report: str
    """The page's path in the folder of all reports."""
    public_url: str | None

    @property
    def todo(self) -> list[str]:
        return [*self.problems, *(item for machine in self.machines for item in machine.todo)]

    @property
    def is_quiet(self) -> bool:
        return not self.problems and all(machine.is_quiet for machine in self.machines)

    @property
    def headline(self) -> str:
        promoted = sum(
            model.gate_result.decision == "promoted" for machine in self.machines for model in machine.models
        )
        news = f", {promoted} model{'s' * (promoted > 1)} promoted" if promoted else ""
        if failed := [machine.name for machine in self.machines if machine.status == "failed"]:
            return f"Action needed: {failed[0] if len(failed) == 1 else f'{len(failed)} machines'} failed{news}"
        if count := len(self.todo):
            return f"Action needed: {count} thing{'s' * (count > 1)} to look at{news}"
        return f"Nothing to do{news}"

    @property
    def subject(self) -> str:
        return f"{self.headline} - {self.plant}{' (simulated)' * self.simulated}, {self.date}"


def _listed(sensors: list[str]) -> str:
    more = f" and {len(sensors) - 3} more" if len(sensors) > 3 else ""
    return ", ".join(f"`{sensor}`" for sensor in sensors[:3]) + more
