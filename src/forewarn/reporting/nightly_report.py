"""A night as people read it. The email, the report page and the JSON are all made from this."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from pathlib import Path
from typing import Self
from urllib.parse import quote

from forewarn.drift.results import Drift, Finding
from forewarn.evaluation.alert_details import AlertDetails
from forewarn.evaluation.decision import GateResult
from forewarn.reporting.machine_problems import SENSOR_KINDS
from forewarn.reporting.model_card import ModelCard
from forewarn.reporting.open_items import OpenItem
from forewarn.summary import MachineStatus, MachineSummary, ModelSummary, Summary
from forewarn_edge.status import Status


@dataclass
class ModelReport:
    """A model's part of the report."""

    name: str
    gate_result: GateResult
    champion: int | None = None
    challenger: int | None = None
    last_decision: GateResult | None = None
    """The last decision that was not `unchanged`."""
    actions: list[str] = field(default_factory=list)
    """What was done to it outside the gate since the last report, as sentences."""
    alert_details: dict[str, AlertDetails] = field(default_factory=dict)
    """By topic, of the alerts that are open."""
    sensors: list[str] | None = None
    """The sensors that its champion reads, if they were looked up."""
    model_card: ModelCard | None = None
    charts: list[str] = field(default_factory=list)
    """Relative to the folder of all reports."""


@dataclass
class MachineReport:
    """A machine's part of the report."""

    name: str
    status: MachineStatus
    drift: Drift
    new_rows: int = 0
    newest: int | None = None
    bad_readings: int = 0
    problems: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    """How stored rows were removed or overwritten."""
    notes: list[str] = field(default_factory=list)
    drift_was_checked: bool = True
    models: list[ModelReport] = field(default_factory=list)
    devices: list[Status] = field(default_factory=list)
    timeline: str | None = None
    drift_page: str | None = None
    """Both are relative to the folder of all reports."""

    @property
    def has_changes(self) -> bool:
        """Whether stored rows or a champion have changed."""
        return bool(self.changes) or any(
            each.actions or each.gate_result.decision == "promoted" for each in self.models
        )

    @property
    def drift_sentence(self) -> str:
        """What the drift check came to, or why it could not be made."""
        drift = self.drift
        if not self.drift_was_checked:
            return "Its sensors were not checked tonight."
        if drift.findings:
            return f"{_counted(len(drift.findings), 'sensor')} did not look normal."
        if self.status == "idle" and not self.new_rows:
            return "There was nothing new to check."
        if drift.stopped_since is not None:
            return "It hardly ran in its last day, so its sensors were not checked."
        if drift.verdict == "too_little_data":
            return "There were too few days, or cycles, to check it for drift."
        return "Its sensors look normal."

    def readers_of(self, sensor: str) -> list[str] | None:
        """The models whose champions read a sensor, or None if that is not known for all of them."""
        champions = [model for model in self.models if model.champion]
        if any(model.sensors is None for model in champions):
            return None
        # A signal that is derived from a sensor ends in its name, such as `peak flow`.
        return [
            model.name for model in champions if any(f" {sensor}".endswith(f" {name}") for name in model.sensors or [])
        ]


@dataclass
class NightlyReport:
    """The report on the whole plant, or on some of its machines."""

    plant: str
    date: str
    zone: tzinfo
    report: str
    """The page's path in the folder of all reports."""
    folder: Path | None
    """The folder of all reports, or None if tonight's could not be written."""
    machines: list[MachineReport]
    items: list[OpenItem] = field(default_factory=list)
    new_ids: Collection[str] = ()
    reminder_ids: Collection[str] = ()
    ended: list[OpenItem] = field(default_factory=list)
    charts: dict[str, bytes] = field(default_factory=dict)
    """The chart of each finding, as PNG, by the id of its item."""
    simulated: bool = False
    snapshot: str | None = None
    release: int | None = None
    problems: list[str] = field(default_factory=list)
    broken: bool = False
    public_url: str | None = None

    @property
    def name(self) -> str:
        """The date, and a hash that tells the reports of one day apart."""
        return self.report.partition("/")[0]

    @property
    def has_changes(self) -> bool:
        """Whether `when: on_change` sends it."""
        announces = any(item.id in self.new_ids or item.id in self.reminder_ids for item in self.items)
        return announces or bool(self.ended) or any(machine.has_changes for machine in self.machines)

    @property
    def headline(self) -> str:
        """One line that says whether anything needs a person."""
        parts = [headline_of(self.items, [machine.name for machine in self.machines if machine.status == "failed"])]
        models = [model for machine in self.machines for model in machine.models]
        if promoted := sum(model.gate_result.decision == "promoted" for model in models):
            parts.append(f"{_counted(promoted, 'model')} promoted")
        if self.ended:
            parts.append(f"{_counted(len(self.ended), 'item')} ended")
        return ", ".join(parts)

    @property
    def subject(self) -> str:
        """The email's subject."""
        plant = f"{self.plant} (simulated)" if self.simulated else self.plant
        return f"{self.headline} - {plant}, {self.date}"

    def machine(self, name: str | None) -> MachineReport | None:
        """A machine's part, if the report has one."""
        return next((machine for machine in self.machines if machine.name == name), None)

    def finding_of(self, item: OpenItem) -> Finding | None:
        """The drift finding behind an item, if there is one."""
        machine = self.machine(item.machine) if item.kind in SENSOR_KINDS else None
        findings = machine.drift.findings if machine else []
        return next((finding for finding in findings if finding.sensor == item.subject), None)

    def link(self, page: str) -> str:
        """The address of a page: under `public_url`, or else on the plant's disk."""
        root = self.public_url or (self.folder.as_uri() if self.folder else "")
        return f"{root}/{quote(page)}"

    def about(self, names: Collection[str]) -> Self:
        """The same report, on some of the machines only."""
        return replace(
            self,
            machines=[machine for machine in self.machines if machine.name in names],
            items=[item for item in self.items if item.machine in names or _stops_all_checks(item)],
            ended=[item for item in self.ended if item.machine in names or _stops_all_checks(item)],
            problems=[],
        )

    def summary(self) -> Summary:
        """The report as `run --json` prints it."""
        return Summary(
            snapshot=self.snapshot,
            report=f"reports/{self.report}",
            machines={machine.name: _machine_summary(machine) for machine in self.machines},
            models={model.name: _model_summary(model) for machine in self.machines for model in machine.models},
            release=self.release,
            problems=self.problems,
            broken=self.broken,
            open=[item.summary() for item in self.items],
        )


def headline_of(items: list[OpenItem], failed_machines: Collection[str] = ()) -> str:
    """What a list of open items comes to. It is "Nothing to do" only if the list is empty."""
    urgent = [item for item in items if not item.acknowledgement]
    if not urgent:
        return f"In hand: {_counted(len(items), 'acknowledged item')} still open" if items else "Nothing to do"
    if failed := sorted({item.machine for item in urgent if item.machine and item.machine in failed_machines}):
        first = f"{failed[0]} failed" if len(failed) == 1 else f"{len(failed)} machines failed"
        others = sum(item.machine not in failed for item in urgent)
    else:
        first = f"{urgent[0].title} on {urgent[0].machine}" if urgent[0].machine else urgent[0].title
        others = len(urgent) - 1
    return f"Action needed: {first} and {others} more" if others else f"Action needed: {first}"


def _stops_all_checks(item: OpenItem) -> bool:
    """A step that failed for the whole plant concerns the readers of every machine."""
    return item.machine is None and item.is_failure


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def _machine_summary(machine: MachineReport) -> MachineSummary:
    findings = machine.drift.findings
    return MachineSummary(
        status=machine.status,
        new_rows=machine.new_rows,
        problems=machine.problems,
        drift={"verdict": machine.drift.verdict, "sensors": [finding.sensor for finding in findings]},
        bad_readings=machine.bad_readings,
        notes=[*machine.changes, *machine.notes, *(finding.sentence for finding in findings)],
    )


def _model_summary(model: ModelReport) -> ModelSummary:
    result = model.gate_result
    return ModelSummary(
        decision=result.decision, reason=result.reason, champion=model.champion, challenger=model.challenger
    )
