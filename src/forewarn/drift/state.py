"""What is remembered of a machine's drift from one night to the next. Times are in nanoseconds since 1970."""

from typing import Literal

from pydantic import BaseModel, Field, field_serializer

from forewarn.documents import VersionedDocument
from forewarn.drift.results import Drift, Finding
from forewarn.times import DAY
from forewarn_edge.grid import FAR_FUTURE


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
    past_faults: list[PastFault] = []

    @field_serializer("format")
    def _written_as_newest(self, _: int) -> int:
        return 2

    def accept(self) -> None:
        """Take what has been found as normal: its days join the reference, and widen only their own thresholds."""
        findings = self.drift.findings
        if findings:
            self.normal_since = max(finding.found for finding in findings) + DAY // 2
        self.accepted_outages += [each.model_copy(update={"trace": None}) for each in findings if each.is_outage]
        self.unconfirmed = []
        self.drift = Drift(verdict="stable", checks=self.drift.checks, set_points=self.drift.set_points)
