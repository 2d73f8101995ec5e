"""What a drift check found. Times are in nanoseconds since 1970."""

from typing import Literal

from pydantic import BaseModel, Field

from forewarn_edge.stored import StoredRecord

DriftStatus = Literal["stable", "changed", "sensor_fault", "too_little_data"]

Symptom = Literal["dead", "stuck", "rescaled", "out_of_step", "shifted", "creeping"]


class Trace(BaseModel):
    """A sensor's readings around the start of a finding, in equal slices of time. None means no reading."""

    start: int
    end: int
    low: list[float | None]
    high: list[float | None]
    expected: list[float | None] = []
    """What the other sensors say that it should read, if it follows them."""
    normal: tuple[float, float] | None = None
    """The range that held 98% of its readings before."""


class Finding(BaseModel):
    """Something unusual about one sensor."""

    sensor: str
    symptom: Symptom
    sentence: str
    found: int
    """The machine's newest row on the night that this was first seen."""
    since: int | None = None
    """When it began, going by the readings."""
    stuck_at: float | None = None
    trace: Trace | None = None

    @property
    def start(self) -> int:
        """When it began or, if that is not known, when it was found."""
        return self.found if self.since is None else self.since

    @property
    def is_fault(self) -> bool:
        """Whether the sensor is to blame, and not the machine."""
        return self.symptom not in ("shifted", "creeping")

    @property
    def is_outage(self) -> bool:
        """Whether the sensor has stopped measuring."""
        return self.symptom in ("dead", "stuck")


class SensorCheck(BaseModel):
    """One sensor's last day against its reference days."""

    sensor: str
    usual: float
    today: float
    """Both are medians."""


class Drift(StoredRecord):
    """The result of one machine's drift check."""

    verdict: DriftStatus
    findings: list[Finding] = []
    blocking_sensors: list[str] = Field(default=[], alias="holding")
    """The faulty sensors that hold promotions tonight."""
    report: str | None = None
    """Evidently's page on the findings, relative to the folder of all reports."""
    checks: list[SensorCheck] = []
    set_points: list[str] = []
    """The columns that were taken for identifiers or set points. Their changes are not drift."""
    stopped_since: int | None = None
    """If the machine hardly ran in its last day: the last time that it did."""
    stopped_days: int = 0
    """The days since then on which it sent rows."""
