"""The gate's decision on a model, and what training is told of earlier decisions."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Field

from forewarn.evaluation.alert_details import AlertDetails
from forewarn.evaluation.metrics import ForecastMetrics, LastDayMetrics, WarningEpisode
from forewarn_edge.stored import StoredRecord

Decision = Literal["promoted", "kept", "held", "awaiting_approval", "no_skill", "too_few_events", "unchanged"]
LOST_SKILL = "lost_skill"
BROKEN_CANDIDATES = "broken_candidates"
"""The topics of the alerts that a champion no longer works, and that a user's own candidate does not."""


class ChampionRevision(BaseModel):
    """A new version with the champion's weights and today's settings."""

    version: int
    bundle_sha256: str
    reason: str


class GateResult(StoredRecord):
    """What the evidence says about one model, before holds and approvals."""

    decision: Decision
    reason: str
    metrics: dict[str, ForecastMetrics] = Field(default={}, alias="records")
    """Of the challenger, the champion and the baselines, on the same rows."""
    gained: list[int] = []
    lost: list[int] = []
    """The times of the events that only the challenger caught, and that only the champion did."""
    alerts: list[str] = []
    """What needs a person."""
    alerts_by_topic: dict[str, str] = {}
    """The alerts that stay from night to night, until a night has the evidence to close them. Empty text if it has."""
    alert_details: dict[str, AlertDetails] = {}
    """By topic, for alerts that were found tonight."""
    notes: list[str] = []
    last_day: LastDayMetrics | None = Field(default=None, alias="live")
    last_day_figures: dict[str, float] = {}
    """The champion's last day in any kind's own terms, such as `hours in warning`. The page charts each by night."""
    warnings: list[WarningEpisode] = []
    challenger: int | None = None
    bundle_sha256: str = ""
    """The hash of the challenger's bundle as it was judged. No other bundle is released under its number."""
    against: int | None = None
    """The champion that it was compared with."""
    inputs_hash: str = Field(default="", alias="fingerprint")
    labels_hash: str = Field(default="", alias="basis")
    """A hash of what there was to learn from, for kinds that do not learn from every new row."""
    held_for: list[str] = []
    """The faulty sensors that held the promotion."""
    revision: ChampionRevision | None = None
    """It takes the champion's place, unless the challenger does."""
    if_promoted: "GateResult | None" = None
    """For a first champion: this result with its notes on the last day, which only count once it is promoted."""

    def open_alert(self, topic: str, message: str) -> None:
        """Add an alert that later results repeat, until one of them closes or replaces it."""
        self.alerts_by_topic[topic] = message
        self.alerts.append(message)

    def set_alert(self, topic: str, message: str) -> None:
        """Open an alert or, if the message is empty, close it."""
        if message:
            self.open_alert(topic, message)
        else:
            self.close_alert(topic)

    def close_alert(self, topic: str) -> None:
        """Record that tonight's evidence shows nothing wrong with a topic."""
        self.alerts = [alert for alert in self.alerts if alert != self.alerts_by_topic.get(topic)]
        self.alerts_by_topic[topic] = ""


class TrainingContext(BaseModel):
    """What retraining needs to know of a model's past."""

    champion: int | None = None
    highest_version: int = 0
    """The highest version number in the history. A registry that was lost must not give out a number twice."""
    inputs_hash: str = ""
    labels_hash: str = ""
    faulty: list[str] = []
    doubtful_since: int | None = None
    """The start of the earliest open drift finding, apart from those on the `faulty` sensors."""
    open_alerts: dict[str, str] = {}
    """By topic, the lasting alerts of the last night."""
    last_alerts: list[str] = []
    """All the alerts of the last night. They still hold if nothing is new."""


STRATEGIES = ("nightly", "frozen")
"""The champion of the night before, and the first champion kept for good."""


@dataclass(frozen=True)
class ReplayedNight:
    """One night, and what followed until the next."""

    time: int
    """In nanoseconds."""
    decision: Decision
    reason: str
    events: int
    caught: dict[str, int]
    false_warnings: dict[str, int]
