"""What a drift check found."""

from typing import Literal

from pydantic import BaseModel, Field

from forewarn_edge.stored import StoredModel

DriftStatus = Literal["stable", "changed", "sensor_fault", "too_little_data"]

Symptom = Literal["dead", "stuck", "rescaled", "out_of_step", "shifted", "creeping"]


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


class Drift(StoredModel):
    verdict: DriftStatus
    findings: list[Finding] = []
    blocking_sensors: list[str] = Field(default=[], alias="holding")
    """The faulty sensors that hold promotions tonight."""
    report: str | None = None
