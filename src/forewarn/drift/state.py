"""What is remembered of a machine's drift from one night to the next. Times are in nanoseconds since 1970."""

from collections.abc import Collection
from typing import Literal

from pydantic import BaseModel, Field, field_serializer

from forewarn.documents import VersionedDocument
from forewarn.drift.results import Drift, Finding
from forewarn.times import DAY
from forewarn_edge.grid import FAR_FUTURE

PROMOTION_HOLD = 5 * DAY
"""How long a sensor fault holds promotions. After that, models are trained without the sensor."""


class PastFault(BaseModel):
    """A fault that was mended. Its readings are kept out of the reference, or they would hide the next one."""

    sensor: str
    since: int
    until: int


class DriftState(VersionedDocument):
    """A machine's last drift check, and what the next one must know. Format 2 only adds to format 1."""

    format: Literal[1, 2] = 2
    normal_since: int = -FAR_FUTURE
    """Creep is measured from here."""
    inputs_hash: str = Field(default="", alias="fingerprint")
    newest: int = -FAR_FUTURE
    """The time of the newest row that was judged."""
    drift: Drift = Drift(verdict="too_little_data")
    unconfirmed: list[Finding] = []
    """Changes that may be just one job, or one unusual day. They are reported if they last."""
    accepted_outages: list[Finding] = []
    """Dead or stuck sensors that a person has accepted. They are watched again once they recover."""
    accepted_changes: list[str] = []
    """Sensors that were taken as normal while another finding still holds the reference where it was."""
    past_faults: list[PastFault] = []

    @field_serializer("format")
    def _written_as_newest(self, _: int) -> int:
        return 2

    def accept(self, sensors: Collection[str] = ()) -> list[Finding]:
        """Take the findings of some sensors, or of all, as normal. Returns them."""
        accepted = [finding for finding in self.drift.findings if not sensors or finding.sensor in sensors]
        self._take_as_normal(accepted)
        return accepted

    def _take_as_normal(self, findings: list[Finding]) -> None:
        """Their days join the reference, and widen only their own sensors' thresholds."""
        if not findings:
            return
        self.normal_since = max(self.normal_since, *(finding.found + DAY // 2 for finding in findings))
        self.accepted_outages += [each.model_copy(update={"trace": None}) for each in findings if each.is_outage]
        self.accepted_changes += [finding.sensor for finding in findings if not finding.is_outage]
        self.unconfirmed = []
        others = [finding for finding in self.drift.findings if finding not in findings]
        stable = Drift(verdict="stable", checks=self.drift.checks, set_points=self.drift.set_points)
        self.drift = self._verdict(others, stable)

    def _verdict(self, findings: list[Finding], otherwise: Drift) -> Drift:
        """`otherwise`, with the findings and what follows from them."""
        if not findings:
            return otherwise
        faults = [finding for finding in findings if finding.is_fault]
        return otherwise.model_copy(
            update={
                "verdict": "sensor_fault" if faults else "changed",
                "findings": findings,
                "blocking_sensors": [fault.sensor for fault in faults if self.newest - fault.found < PROMOTION_HOLD],
            }
        )
