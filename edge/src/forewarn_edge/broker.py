"""Connecting to an MQTT broker, and Forewarn's topics on it."""

import os
import time
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from pydantic import BaseModel, ValidationError

PASSWORD = "FOREWARN_MQTT_PASSWORD"
READINGS, WARNINGS, STATUS = "forewarn/{}/readings", "forewarn/{}/warnings", "forewarn/devices/{}/status"


class Status(BaseModel):
    """What a device says of itself. The broker retains the last one, for the plant to read."""

    device: str
    time: float
    machines: list[str]
    release: int
    switches: list[tuple[float, int]]
    versions: dict[str, int]
    states: dict[str, str]
    connected: bool
    refusal: str | None
    counts: dict[str, int]
    warnings: list[tuple[str, str]] = []
    """The model and time of the last few."""

    @property
    def is_healthy(self) -> bool:
        return self.connected and bool(self.states) and not self.refusal and "cannot_judge" not in self.states.values()

    def __str__(self) -> str:
        blind = [model for model, state in self.states.items() if state == "cannot_judge"]
        warned = f", last warned at {self.warnings[-1][1][:16].replace('T', ' ')} UTC" if self.warnings else ""
        return f"{self.device} runs release {self.release}{warned}{f', and cannot judge {blind[0]}' if blind else ''}"


def connect(url: str, session: str = "") -> Client:
    """A client that connects, and reconnects, once its loop is started. `mqtts://` checks the certificate.

    With a `session`, the broker keeps messages for it while it is away.
    """
    address = urlsplit(url)
    if address.scheme not in ("mqtt", "mqtts") or not address.hostname:
        raise ValueError("a broker must look like mqtt://host:1883 or mqtts://user@host:8883")
    client = Client(CallbackAPIVersion.VERSION2, session, clean_session=not session)
    if address.scheme == "mqtts":
        client.tls_set()
    if address.username:
        client.username_pw_set(unquote(address.username), os.environ.get(PASSWORD))
    client.reconnect_delay_set(1, 15)
    client.connect_async(address.hostname, address.port or {"mqtt": 1883, "mqtts": 8883}[address.scheme])
    return client


def read_statuses(url: str, wait: float = 5) -> list[Status]:
    """Each device's last status. Raises ConnectionError."""
    client, payloads, heard = connect(url), {}, []

    def subscribe(*_: object) -> None:
        client.subscribe(STATUS.format("+"))

    def keep(_: Client, __: object, message: MQTTMessage) -> None:
        payloads[message.topic] = message.payload
        heard.append(time.monotonic())

    client.on_connect = subscribe
    client.on_subscribe = lambda *_: heard.append(time.monotonic())
    client.on_message = keep
    client.loop_start()
    deadline = time.monotonic() + wait
    while time.monotonic() < (heard[-1] + 0.3 if heard else deadline) <= deadline + 1:  # nothing marks the last one
        time.sleep(0.02)
    client.disconnect()
    client.loop_stop()
    if not heard:
        raise ConnectionError(f"{url} does not answer, or refuses the login")
    statuses = []
    for payload in payloads.values():
        with suppress(ValidationError):
            statuses.append(Status.model_validate_json(payload))
    return statuses
