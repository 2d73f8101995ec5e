"""What every bundle says about itself, and about how its machine's readings are to be understood."""

import re
import unicodedata
from typing import Literal

from pydantic import BaseModel

from forewarn_edge.policy import Running

SWITCH = {"true": 1.0, "false": 0.0, "on": 1.0, "off": 0.0, "yes": 1.0, "no": 0.0}
LARGEST = 1e30
"""Anything beyond this is a logger's way of saying that it has no reading."""


def name_key(name: str) -> str:
    """What two spellings of one column have in common: `Motor Current` is `motor_current`."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name)).casefold()


class Wiring(BaseModel):
    """The part of a machine's config that a device needs, to read as the plant did."""

    every: int
    """Nanoseconds per step."""
    stale_after: int
    holds: bool = False
    """Whether a value stands until the next one."""
    timezone: str = "UTC"
    time: str = "timestamp"
    name: str = "name"
    value: str = "value"
    missing: list[str] = []
    ranges: dict[str, tuple[float | None, float | None]] = {}
    aliases: dict[str, str] = {}


class Reference(BaseModel):
    """Some inputs, and what the model made of them at the plant. A device must get the same."""

    steps: list[int] = []
    inputs: dict[str, list[float | None]] = {}
    outputs: list[float | None] = []


class Card(BaseModel):
    format: Literal[1] = 1
    model: str
    candidate: str
    wiring: Wiring
    running_when: Running | None = None
    reference: Reference = Reference()
