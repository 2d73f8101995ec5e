"""What the last report covered, and the open items.

Whatever happened since is in the next report, even if the night that found it crashed.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field

from forewarn.documents import VersionedDocument
from forewarn.plant import Plant
from forewarn.reporting.open_items import OpenItem


class MachineReportState(BaseModel):
    """A machine as it was last reported."""

    status: str = ""
    rows: int = 0
    serial: int = 0
    """The serial number of the last file that was read."""
    newest: int | None = None
    """The time of its newest row, in nanoseconds since 1970."""


class ReportState(VersionedDocument):
    """The plant as it was last reported. Format 1 has no items: its next night opens one for all that is wrong."""

    format: Literal[1, 2] = 2
    date: str = ""
    time: int | None = None
    """When the last report was made, in nanoseconds since 1970."""
    inputs_hash: str = Field(default="", alias="state")
    """A hash of all that the report was made from."""
    report: str = ""
    """The page's path in the folder of all reports."""
    snapshot: str | None = None
    """The snapshot that was reported on. Rows that change after it are counted in the next report."""
    machines: dict[str, MachineReportState] = {}
    entries: dict[str, int] = {}
    """The length of each model's history."""
    items: list[OpenItem] = []
    ended: list[OpenItem] = []
    """Items that ended after the last mail was written. The next one says so."""

    @staticmethod
    def path(plant: Plant) -> Path:
        """Where a plant stores it."""
        return plant.repository / "told.json"

    @classmethod
    def of(cls, plant: Plant) -> Self:
        """A plant's stored state, or an empty one."""
        return cls.load(cls.path(plant))

    def machine(self, name: str) -> MachineReportState:
        """A machine's state, or an empty one."""
        return self.machines.get(name, MachineReportState())

    def rename(self, machines: Mapping[str, str], models: Mapping[str, str]) -> None:
        """Move what is known of machines and models to their new names. Both are given as old name to new name."""
        self.machines |= {new: self.machines.pop(old) for old, new in machines.items() if old in self.machines}
        self.entries |= {new: self.entries.pop(old) for old, new in models.items() if old in self.entries}
        for item in [*self.items, *self.ended]:
            if item.model in models:
                _replace_name(item, item.model, models[item.model])
                item.subject = models[item.model] + item.subject.removeprefix(item.model)
            if item.machine is not None and item.machine in machines:
                _replace_name(item, item.machine, machines[item.machine])
                item.machine = machines[item.machine]


def _replace_name(item: OpenItem, old: str, new: str) -> None:
    """Keep an item's commands usable until the next night words it afresh."""
    whole_name = re.compile(rf"(?<![\w./-]){re.escape(old)}(?![\w/-]|\.\w)")
    item.message, item.advice = whole_name.sub(new, item.message), whole_name.sub(new, item.advice)
