"""What an alert can carry besides its text. Times are in nanoseconds since 1970."""

from pydantic import BaseModel


class Trend(BaseModel):
    """A quantity over time, with a band around it. The email and the pages chart it."""

    label: str
    band: str
    """The names of the line and of the band."""
    times: list[int]
    values: list[float]
    low: list[float]
    high: list[float]


class AlertDetails(BaseModel):
    """When an alert's cause began, what to do about it, and how it has developed."""

    since: int
    advice: str = ""
    trend: Trend | None = None
