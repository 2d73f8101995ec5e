"""What is remembered of a machine's drift from one night to the next."""

from typing import Literal

from forewarn.clock import DAY
from forewarn.files import Stored
from forewarn.outcomes import Drift
from forewarn_edge.grid import NEVER


class Memory(Stored):
    format: Literal[1] = 1
    normal_since: int = -NEVER
    """Creep is measured from here."""
    fingerprint: str = ""
    newest: int = -NEVER
    drift: Drift = Drift(verdict="too_little_data")

    def accept(self) -> None:
        """Take what has been found as normal: its days join the reference, and widen only their own thresholds."""
        if self.drift.findings:
            self.normal_since = max(finding.found for finding in self.drift.findings) + DAY // 2
        self.drift = Drift(verdict="stable")
