"""A night as `forewarn run --json` prints it."""

from typing import Literal

from pydantic import BaseModel

from forewarn.drift.results import DriftStatus
from forewarn.evaluation.decision import Decision


class MachineSummary(BaseModel):
    status: Literal["ok", "idle", "failed"]
    new_rows: int
    problems: list[str]
    drift: dict[str, DriftStatus | list[str]]
    bad_readings: int
    notes: list[str]


class ModelSummary(BaseModel):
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
    mail: list[str] = []
    """The files in the outbox, or the addresses that were sent to."""
    mail_error: str | None = None

    @property
    def failed(self) -> bool:
        return self.broken or any(machine.status == "failed" for machine in self.machines.values())
