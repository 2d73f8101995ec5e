"""A device's settings, written once by `forewarn-edge enrol`."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, ValidationError

from forewarn_edge.files import write_atomically
from forewarn_edge.manifest import Hex

SETTINGS = "device.json"
Name = Annotated[str, Field(pattern=r"^\w[\w .-]*$")]
Url = Annotated[str, Field(pattern=r"^[^@]*$|^[a-z0-9]+://[^:@]*@[^@]*$")]
"""With no password in it."""


class DeviceError(Exception):
    """The device is not set up as it must be."""


class Device(BaseModel, extra="forbid"):
    """The settings in `device.json`."""

    format: Literal[1] = 1
    name: Name
    machines: list[Name] = Field(min_length=1)
    releases: Url
    keys: list[Hex] = Field(min_length=1)
    broker: Url | None = None
    listen: str = Field("127.0.0.1:9464", pattern=r"^.+:\d{1,5}$")
    """Where /metrics and /healthz answer."""
    poll: float = Field(60, gt=0)
    """Seconds between looks for a release."""
    allowance: float = Field(2, ge=0)
    """Seconds by which a reading may be later than the newest. A step is scored once they have passed."""

    @classmethod
    def load(cls, home: Path) -> Self:
        try:
            return cls.model_validate_json((home / SETTINGS).read_bytes())
        except FileNotFoundError:
            raise DeviceError(
                f"{home} is not enrolled. `forewarn enrol MACHINE` at the plant prints the command."
            ) from None
        except ValidationError as error:
            raise DeviceError(f"{home / SETTINGS}: {explain(error)}") from None

    def save(self, home: Path) -> None:
        write_atomically(home / SETTINGS, self.model_dump_json(indent=1).encode())


def explain(error: ValidationError) -> str:
    """A validation error as one line. The input is left out, since it may hold a password."""
    return "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
