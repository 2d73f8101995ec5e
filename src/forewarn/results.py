"""What the steps of a night find. The results are small and plain, so that tasks can pass them as JSON."""

from typing import Self

from pydantic import BaseModel

from forewarn.drift.results import Drift
from forewarn.evaluation.decision import GateResult, TrainingContext
from forewarn.summary import Summary


class Problem(BaseModel):
    """Something that needs a person. Its step returns it on every night, for as long as it lasts."""

    step: str
    """The step that found it. If that step runs and does not return it, it is mended."""
    machine: str | None = None
    """None if it concerns the whole plant."""
    kind: str
    subject: str = ""
    """The file, model or service. With `machine` and `kind`, it identifies the problem from night to night."""
    message: str
    """What is wrong, in whole sentences."""
    advice: str = ""
    """What to do, unless the message already says so."""
    since: int | None = None
    """When it began, in nanoseconds since 1970, if the step knows."""
    once: bool = False
    """Whether it is a single event, such as rows being overwritten. It is then returned on one night only."""

    def __str__(self) -> str:
        return f"{self.message} {self.advice}".strip()


class Failure(BaseModel):
    """A step that did not finish, for one machine, one model, or the whole plant."""

    step: str
    subject: str
    message: str

    def __str__(self) -> str:
        place = f" of {self.subject}" if self.subject else ""
        return f"The {self.step} step{place} failed: {self.message}"


class IngestResult(BaseModel):
    """What was copied from a machine's sources."""

    files: int = 0


class ValidationResult(BaseModel):
    """A machine's clean table. Files, bad readings, changes and notes count from the last report."""

    rows: int
    newest: int | None
    """The time of the newest row, in nanoseconds since 1970."""
    serial: int
    """The serial number of the last file that was read."""
    files: int = 0
    bad_readings: int = 0
    changes: list[str] = []
    """How many stored rows were removed or overwritten, and why, where that needs no action. The email says so."""
    notes: list[str] = []


class RunState(BaseModel):
    """All that is known of a night so far. Each step returns a new one, with only its own results."""

    until: int | None = None
    ingested: dict[str, IngestResult] = {}
    validated: dict[str, ValidationResult] = {}
    snapshot: str | None = None
    training_contexts: dict[str, TrainingContext] = {}
    models_to_train: list[str] = []
    drifts: dict[str, Drift] = {}
    gate_results: dict[str, GateResult] = {}
    release: int | None = None
    """The number of the release that devices should run."""
    problems: list[Problem] = []
    failures: list[Failure] = []
    ended: list[tuple[str, str]] = []
    """Each step and subject whose Airflow task has returned a result or a failure."""
    summary: Summary | None = None

    def add(self, other: "RunState") -> Self:
        """Add the results of another step to these."""
        self.ingested |= other.ingested
        self.validated |= other.validated
        self.training_contexts |= other.training_contexts
        self.models_to_train += other.models_to_train
        self.drifts |= other.drifts
        self.gate_results |= other.gate_results
        self.problems += other.problems
        self.failures += other.failures
        self.ended += other.ended
        self.snapshot = other.snapshot or self.snapshot
        self.release = other.release or self.release
        self.summary = other.summary or self.summary
        return self

    def has_failed(self, step: str) -> bool:
        """Whether a step has failed tonight."""
        return any(failure.step == step for failure in self.failures)

    def problems_of(self, machine: str | None) -> list[str]:
        """The problems of a machine, or of the whole plant, as sentences."""
        return [str(problem) for problem in self.problems if problem.machine == machine]
