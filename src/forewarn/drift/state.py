"""What is remembered of a machine's drift from one night to the next."""

from typing import Literal

from pydantic import Field

from forewarn.documents import VersionedDocument
from forewarn.drift.results import Drift
from forewarn.times import DAY
from forewarn_edge.grid import FAR_FUTURE


class DriftState(VersionedDocument):
    format: Literal[1] = 1
    normal_since: int = -FAR_FUTURE
    """Creep is measured from here."""
    inputs_hash: str = Field(default="", alias="fingerprint")
    newest: int = -FAR_FUTURE
    drift: Drift = Drift(verdict="too_little_data")

    def accept(self) -> None:
        """Take what has been found as normal: its days join the reference, and widen only their own thresholds."""
        if self.drift.findings:
            self.normal_since = max(finding.found for finding in self.drift.findings) + DAY // 2
        self.drift = Drift(verdict="stable")
