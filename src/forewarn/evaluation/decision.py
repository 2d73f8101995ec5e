"""The gate's decision on a model, and what training is told of earlier decisions."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Field

from forewarn.evaluation.metrics import ForecastMetrics, LastDayMetrics, WarningEpisode
from forewarn_edge.stored import StoredModel

Decision = Literal["promoted", "kept", "held", "awaiting_approval", "no_skill", "too_few_events", "unchanged"]


class GateResult(StoredModel):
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
    notes: list[str] = []
    last_day: LastDayMetrics | None = Field(default=None, alias="live")
    warnings: list[WarningEpisode] = []
    challenger: int | None = None
    bundle_sha256: str = ""
    """The hash of the challenger's bundle as it was judged. No other bundle is released under its number."""
    against: int | None = None
    """The champion that it was compared with."""
    inputs_hash: str = Field(default="", alias="fingerprint")
    labels_hash: str = Field(default="", alias="basis")
    """A digest of what there was to learn from, for kinds that do not learn from every new row."""


class TrainingContext(BaseModel):
    """What retraining is told of a model's past."""

    champion: int | None = None
    highest_version: int = 0
    """The highest version number in the history. A registry that was lost must not give out a number twice."""
    inputs_hash: str = ""
    labels_hash: str = ""
    faulty: list[str] = []


STRATEGIES = ("nightly", "frozen")
"""The champion of the night before, and the first champion kept for good."""


@dataclass(frozen=True)
class ReplayedNight:
    """One night, and what followed until the next."""

    time: int
    decision: Decision
    reason: str
    events: int
    caught: dict[str, int]
    false_warnings: dict[str, int]
