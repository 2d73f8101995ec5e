"""What the last report covered. Anything since is news, even if the night that found it then crashed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from forewarn.documents import VersionedDocument
from forewarn.plant import Plant


class MachineReportState(BaseModel):
    status: str = ""
    rows: int = 0
    serial: int = 0
    findings: list[str] = []


class ReportState(VersionedDocument):
    format: Literal[1] = 1
    date: str = ""
    state: str = ""
    """A digest of the plant as it was reported."""
    report: str = ""
    snapshot: str | None = None
    """The snapshot that was reported on. Rows that change after it are counted in the next report."""
    machines: dict[str, MachineReportState] = {}
    entries: dict[str, int] = {}
    """The length of each model's history."""

    @staticmethod
    def path(plant: Plant) -> Path:
        return plant.repository / "told.json"

    @classmethod
    def of(cls, plant: Plant) -> Self:
        return cls.load(cls.path(plant))

    def machine(self, name: str) -> MachineReportState:
        return self.machines.get(name, MachineReportState())

    def rename(self, machines: Mapping[str, str], models: Mapping[str, str]) -> None:
        """Move what is known of machines and models to their new names. Both are given as old name to new name."""
        for old, new in machines.items():
            self.machines[new] = self.machines.pop(old, MachineReportState())
        for old, new in models.items():
            self.entries[new] = self.entries.pop(old, 0)
