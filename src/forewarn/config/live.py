"""A machine's `live` block."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from forewarn.config.values import ConfigSection, ListOrOne, Url, Zone
from forewarn_edge.live import Live

Code = Annotated[str, BeforeValidator(lambda value: str(value).lower() if isinstance(value, bool) else value)]
"""A value in a message. YAML reads `true` as a boolean, and JSON often has one."""


class LiveSource(ConfigSection, Live):
    """Where a device finds the machine's readings."""

    quality: dict[str, ListOrOne[Code]] = {}
    where: dict[str, Code] = {}
    timezone: Zone | None = None
    opcua: Url | None = Field(None, pattern=r"^opc\.tcp://[^/]")

    def released(self, timezone: str) -> Live:
        """As a release holds it. `timezone` applies unless it has its own."""
        return Live.model_validate(self.model_dump() | {"timezone": self.timezone or timezone})
