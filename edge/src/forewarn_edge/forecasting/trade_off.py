"""What a bundle records about the choice of its threshold, so that the plant can choose again without training."""

from pydantic import BaseModel


class WarningBudget(BaseModel, frozen=True):
    """The most false warning that a model may give."""

    per_day: float
    """False warnings per 24 running hours."""
    time_share: float
    """The share of time in warning, while no event is within the horizon."""


class TradeOff(BaseModel):
    """Events caught and false warnings at each of many thresholds, from the loosest to one that never warns.

    The counts may be weighted, so they need not be whole numbers.
    """

    events: float
    running_days: float
    false_if_always_on: float
    """The false warnings that a warning which never ends would count as."""
    thresholds: list[float]
    caught: list[float]
    false_warnings: list[float]
    time_share: list[float]
    """As in `WarningBudget`."""
    chance: list[float]
    """The share of events that these warnings would catch if events came at random."""
