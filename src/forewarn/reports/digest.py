"""A night as people are told of it."""

from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Literal

from pydantic import BaseModel

from forewarn.outcomes import Drift, Finding, Ruling
from forewarn_edge.broker import Status

DOSSIER = "dossier.json"


class Table(BaseModel):
    title: str
    header: list[str]
    rows: list[list[str]]
    on_card: bool = False


class Timeline(BaseModel):
    """A model's highest probability in each slice of its test period, and the events in it."""

    times: list[int]
    probability: list[float | None]
    threshold: float
    events: list[int]


class Dossier(BaseModel):
    """The tables of a version's report. It is stored with the version, beside its charts."""

    format: Literal[1] = 1
    candidate: str
    purpose: str
    result: str
    tables: list[Table] = []
    timeline: Timeline | None = None


@dataclass
class ModelNews:
    name: str
    ruling: Ruling
    champion: int | None
    challenger: int | None
    standing: Ruling | None
    """The last decision that was not `unchanged`."""
    dossier: Dossier | None = None
    charts: list[str] = field(default_factory=list)
    """Relative to the folder of all reports."""

    @property
    def todo(self) -> list[str]:
        todo = [f"{self.name}: {alert}" for alert in self.ruling.alerts]
        if self.ruling.decision == "awaiting_approval":
            todo.append(f"Review version {self.challenger} of {self.name}, then run `forewarn promote {self.name}`.")
        return todo


@dataclass
class MachineNews:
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
    models: list[ModelNews]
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
        return not self.todo and all(model.ruling.decision not in ("promoted", "held") for model in self.models)


@dataclass
class Digest:
    plant: str
    date: str
    zone: tzinfo
    simulated: bool
    snapshot: str | None
    release: int | None
    problems: list[str]
    broken: bool
    machines: list[MachineNews]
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
        promoted = sum(model.ruling.decision == "promoted" for machine in self.machines for model in machine.models)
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
