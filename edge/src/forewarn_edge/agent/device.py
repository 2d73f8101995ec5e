"""A device's settings, written once by `forewarn-edge enrol`."""

import re
import secrets
import time
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from forewarn_edge.files import write_atomically
from forewarn_edge.manifest import Hex
from forewarn_edge.webhooks import NAME

SETTINGS = "device.json"
Name = Annotated[str, Field(pattern=r"^\w[\w .-]*$")]


def _matching(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(advice)
        return text

    return AfterValidator(check)


Url = Annotated[
    str,
    _matching(
        "[^@]*|[a-z0-9]+://[^:@]*@[^@]*", "must have no password in it. A broker's goes in FOREWARN_MQTT_PASSWORD"
    ),
]
WebhookName = Annotated[
    str, _matching(NAME, "must be a name in small letters, such as `teams`. The URL goes in FOREWARN_WEBHOOK_TEAMS")
]


class DeviceError(Exception):
    """The device is not set up as it must be."""


class Device(BaseModel, extra="forbid"):
    """The settings in `device.json`."""

    format: Literal[1, 2] = 2
    name: Name
    id: str = Field("", pattern="^[0-9a-f]*$")
    """It tells devices of one name apart. Format 1 has none."""
    has_namesake: bool = False
    """Set by the agent, once it has met another device of its name."""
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
    webhooks: list[WebhookName] = []
    record: Url | None = None
    """The folder or bucket to which it records what it hears."""
    record_every: float = Field(3600, gt=0)
    """Seconds of readings in one recorded file."""

    @property
    def full_name(self) -> str:
        """The name that the plant knows it by."""
        return f"{self.name}-{self.id[-4:]}" if self.has_namesake else self.name

    @property
    def client_id(self) -> str:
        """The name of its session at the broker."""
        return f"forewarn-{self.name}-{self.id}" if self.id else f"forewarn-{self.name}"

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
        write_atomically(home / SETTINGS, self.model_copy(update={"format": 2}).model_dump_json(indent=1).encode())


def new_id() -> str:
    """An id that sorts after those made earlier."""
    return f"{int(time.time()):08x}{secrets.token_hex(4)}"


def explain(error: ValidationError) -> str:
    """A validation error as one line. The input is left out, since it may hold a password."""
    faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
    return "; ".join(faults).replace("Value error, ", "")
