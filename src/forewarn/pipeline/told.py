"""What the last report covered. Anything since is news, even if the night that found it then crashed."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from forewarn.files import Stored
from forewarn.plant import Plant


class MachineTold(BaseModel):
    status: str = ""
    rows: int = 0
    serial: int = 0
    findings: list[str] = []


class Told(Stored):
    format: Literal[1] = 1
    date: str = ""
    state: str = ""
    """A digest of the plant as it was reported."""
    report: str = ""
    machines: dict[str, MachineTold] = {}
    entries: dict[str, int] = {}
    """The length of each model's history."""

    @staticmethod
    def path(plant: Plant) -> Path:
        return plant.repository / "told.json"

    @classmethod
    def of(cls, plant: Plant) -> Self:
        return cls.load(cls.path(plant))

    def machine(self, name: str) -> MachineTold:
        return self.machines.get(name, MachineTold())
