"""The figures that describe how a model did."""

from pydantic import BaseModel

from forewarn.times import SECOND, format_duration


class ForecastMetrics(BaseModel):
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
        """Every figure that is a single number, by name."""
        figures = {name: value for name, value in self if not isinstance(value, tuple)}
        return figures | {"false_per_day": self.false_per_day}

    def __str__(self) -> str:
        lead = f", typically {format_duration(int(self.lead * SECOND))} ahead," if self.caught else ""
        return f"caught {self.caught} of {self.events} events{lead} with {self.false_per_day:.1f} false warnings a day"


class ClassificationMetrics(BaseModel):
    """How a cycle classifier did."""

    cycles: int
    accuracy: float
    precision: float
    recall: float
    f1: float

    def __str__(self) -> str:
        return f"named {self.accuracy:.1%} of {self.cycles:,} held-out cycles rightly"


class WarningEpisode(BaseModel):
    """One unbroken warning: its first and last row in nanoseconds, and the scores and top sensors at its start."""

    start: int
    end: int
    probability: float | None = None
    uncertainty: float = 0
    sensors: list[str]
    score: float | None = None
    """For a kind that gives no probability: the highest score, where 1 is the threshold."""
    explanation: str = ""
    is_open: bool = False
    """Whether an open item is about it. `forewarn accept` then takes it as normal."""


class LastDayMetrics(BaseModel):
    """A champion's last day, with the means of its scores."""

    events: int
    missed: list[int]
    """The time of each missed event, in nanoseconds."""
    false_warnings: int
    probability: float
    uncertainty: float

    def __str__(self) -> str:
        caught = f"caught {self.events - len(self.missed)} of {self.events} events" if self.events else "met no event"
        warnings = "1 false warning" if self.false_warnings == 1 else f"{self.false_warnings or 'no'} false warnings"
        return f"{caught} and gave {warnings}"
