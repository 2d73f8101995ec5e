"""A night as `forewarn run --json` prints it."""

from typing import Literal

from pydantic import BaseModel

from forewarn.drift.results import DriftStatus
from forewarn.evaluation.decision import Decision

MachineStatus = Literal["ok", "idle", "failed"]


class ItemSummary(BaseModel):
    """An open item, for programs. Times are ISO 8601, in UTC."""

    id: str
    machine: str | None
    """None if it concerns the whole plant."""
    kind: str
    since: str
    message: str
    advice: str
    acknowledged_by: str | None

    def __str__(self) -> str:
        acknowledged = f" Acknowledged by {self.acknowledged_by}." if self.acknowledged_by else ""
        sentences = f"{self.message} {self.advice}".strip()
        return f"[{self.id}] {self.machine or 'The plant'}, since {self.since}: {sentences}{acknowledged}"


class MachineSummary(BaseModel):
    """A machine's night, for programs."""

    status: MachineStatus
    new_rows: int
    problems: list[str]
    drift: dict[str, DriftStatus | list[str]]
    bad_readings: int
    notes: list[str]


class ModelSummary(BaseModel):
    """The night's decision on a model, for programs."""

    decision: Decision
    reason: str
    champion: int | None
    challenger: int | None


class Summary(BaseModel):
    """A night as `forewarn run --json` prints it."""

    snapshot: str | None
    report: str
    machines: dict[str, MachineSummary]
    models: dict[str, ModelSummary]
    release: int | None
    problems: list[str]
    """Those of the plant as a whole."""
    broken: bool
    """Whether a step that serves all machines failed."""
    open: list[ItemSummary] = []
    mail: list[str] = []
    """The files in the outbox, or the addresses that were sent to."""
    mail_error: str | None = None
    """Why mail, or a message to a webhook, did not get through."""

    @property
    def failed(self) -> bool:
        """Whether a step failed or a message did not get through. `forewarn run` then exits with 1."""
        machine_failed = any(machine.status == "failed" for machine in self.machines.values())
        return self.broken or machine_failed or self.mail_error is not None
