"""What each step of a night has to tell. Outcomes are small and plain, so tasks can pass them as JSON."""

from typing import Literal

from pydantic import BaseModel

from forewarn.clock import SECOND, spell_duration

Decision = Literal["promoted", "kept", "held", "awaiting_approval", "no_skill", "too_few_events", "unchanged"]
Verdict = Literal["stable", "changed", "sensor_fault", "too_little_data"]
Symptom = Literal["dead", "stuck", "rescaled", "out_of_step", "shifted", "creeping"]


class Arrivals(BaseModel):
    files: int = 0
    problems: list[str] = []


class Intake(BaseModel):
    """A machine's clean data. Files, bad readings and notes count from the last report."""

    rows: int
    newest: int | None
    serial: int
    """Of the last file that was read."""
    files: int = 0
    bad_readings: int = 0
    problems: list[str] = []
    notes: list[str] = []


class Finding(BaseModel):
    """Something unusual about one sensor."""

    sensor: str
    symptom: Symptom
    sentence: str
    found: int
    """The machine's newest row on the night that this was first seen."""
    trend: list[float | None] = []
    """The sensor's median on each of the last days, oldest first."""

    @property
    def is_fault(self) -> bool:
        return self.symptom not in ("shifted", "creeping")


class Drift(BaseModel):
    verdict: Verdict
    findings: list[Finding] = []
    holding: list[str] = []
    """The faulty sensors that hold promotions tonight."""
    report: str | None = None


class Record(BaseModel):
    """How a forecaster did over a period. Intervals hold 90%; leads are in seconds."""

    events: int
    caught: int
    caught_interval: tuple[float, float]
    false_warnings: int
    false_interval: tuple[float, float]
    running_days: float
    lead: float
    lead_interval: tuple[float, float]
    time_in_warning: float
    chance: float
    """The share of events that as many random warnings would catch."""
    average_precision: float
    auroc: float
    accuracy: float
    precision: float
    recall: float
    f1: float

    @property
    def false_per_day(self) -> float:
        return self.false_warnings / self.running_days if self.running_days else 0

    @property
    def metrics(self) -> dict[str, float]:
        figures = {name: value for name, value in self if not isinstance(value, tuple)}
        return figures | {"false_per_day": self.false_per_day}

    def __str__(self) -> str:
        lead = f", typically {spell_duration(int(self.lead * SECOND))} ahead," if self.caught else ""
        return f"caught {self.caught} of {self.events} events{lead} with {self.false_per_day:.1f} false warnings a day"


class Accuracy(BaseModel):
    """How a cycle classifier did."""

    cycles: int
    accuracy: float
    precision: float
    recall: float
    f1: float

    def __str__(self) -> str:
        return f"named {self.accuracy:.1%} of {self.cycles:,} held-out cycles rightly"


class Warned(BaseModel):
    start: int
    end: int
    probability: float
    uncertainty: float
    sensors: list[str]


class Live(BaseModel):
    """A champion's last day, with the means of its scores."""

    events: int
    missed: list[int]
    false_warnings: int
    probability: float
    uncertainty: float

    def __str__(self) -> str:
        caught = f"caught {self.events - len(self.missed)} of {self.events} events" if self.events else "met no event"
        return f"{caught} and gave {self.false_warnings or 'no'} false warning{'s' * (self.false_warnings != 1)}"


class Ruling(BaseModel):
    """What the evidence says about one model, before holds and approvals."""

    decision: Decision
    reason: str
    records: dict[str, Record] = {}
    """Of the challenger, the champion and the baselines, on the same rows."""
    gained: list[int] = []
    lost: list[int] = []
    """The times of the events that only the challenger caught, and that only the champion did."""
    alerts: list[str] = []
    """What needs a person."""
    notes: list[str] = []
    live: Live | None = None
    warnings: list[Warned] = []
    challenger: int | None = None
    against: int | None = None
    """The champion that it was compared with."""
    fingerprint: str = ""
    basis: str = ""
    """A digest of what there was to learn from, for kinds that do not learn from every new row."""


class Brief(BaseModel):
    """What retraining is told of a model's past."""

    champion: int | None = None
    fingerprint: str = ""
    basis: str = ""
    faulty: list[str] = []


class Published(BaseModel):
    number: int | None
    problems: list[str] = []


class Failure(BaseModel):
    step: str
    subject: str
    message: str

    def __str__(self) -> str:
        return f"The {self.step} step{f' of {self.subject}' if self.subject else ''} failed: {self.message}"


class MachineSummary(BaseModel):
    status: Literal["ok", "idle", "failed"]
    new_rows: int
    problems: list[str]
    drift: dict[str, Verdict | list[str]]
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


class Night(BaseModel):
    """All that is known of tonight so far. Each step returns a night that holds only its own news."""

    until: int | None = None
    arrivals: dict[str, Arrivals] = {}
    intakes: dict[str, Intake] = {}
    snapshot: str | None = None
    briefs: dict[str, Brief] = {}
    drifts: dict[str, Drift] = {}
    rulings: dict[str, Ruling] = {}
    release: Published | None = None
    failures: list[Failure] = []
    ended: list[tuple[str, str]] = []
    """Each step and subject that has been heard from."""
    summary: Summary | None = None

    def problems_of(self, machine: str) -> list[str]:
        """The files that were set aside."""
        found = (self.arrivals.get(machine), self.intakes.get(machine))
        return [problem for outcome in found if outcome for problem in outcome.problems]

    def __or__(self, news: "Night") -> "Night":
        merged = {}
        for name, value in self:
            new = getattr(news, name)
            merged[name] = (
                value | new if isinstance(value, dict) else value + new if isinstance(value, list) else new or value
            )
        return Night.model_construct(**merged)
