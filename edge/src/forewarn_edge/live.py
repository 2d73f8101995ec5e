"""A machine's `live` block: where a device finds its readings. It travels in the signed release."""

import re
from typing import Literal, Self

from pydantic import BaseModel, Field, field_validator, model_validator

SENSOR = "{sensor}"
"""In a topic or a path, this stands for any sensor's name."""
ARRIVAL = "arrival"
"""As `time`, this says that a reading counts from when it reaches the device."""
_MQTT_KEYS = ("topic", "topics", "name", "value", "paths", "quality", "where", "time_format")
_OPCUA_KEYS = ("nodes", "security", "server_certificate")
_NODE_ID = re.compile(r"(ns=\d+;|nsu=[^;]+;)?(i=\d+|[sgb]=.+)")


class Live(BaseModel, frozen=True):
    """MQTT topics with paths into their JSON, or the nodes of an OPC UA server."""

    topic: str | None = None
    topics: dict[str, str] = {}
    """By sensor, for topics that follow no pattern."""
    time: str | None = None
    name: str | None = None
    value: str | None = None
    paths: dict[str, str] = {}
    """By sensor, for a message that has several in places that follow no pattern."""
    quality: dict[str, list[str]] = {}
    """The values that mean a good reading, by path."""
    where: dict[str, str] = {}
    time_format: str | None = None
    timezone: str | None = None
    on_change: bool | None = None
    """Whether a value stands until the next one. By default it does for OPC UA, and for a `long` source."""

    opcua: str | None = Field(None, pattern=r"^opc\.tcp://[^/]")
    nodes: dict[str, str] = {}
    security: Literal["Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss"] | None = None
    server_certificate: str | None = None
    """Its SHA-256 fingerprint."""

    @property
    def holds(self) -> bool | None:
        """Whether values hold. None if that is as in the plant's files."""
        return True if self.opcua and self.on_change is None else self.on_change

    @field_validator("server_certificate")
    @classmethod
    def _is_fingerprint(cls, given: str | None) -> str | None:
        if given and not re.fullmatch("[0-9a-f]{64}", given := given.replace(":", "").lower()):
            raise ValueError("must be a SHA-256 fingerprint of 64 hex digits. `forewarn-edge check` prints it")
        return given

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for key in _MQTT_KEYS if self.opcua else _OPCUA_KEYS:
            if getattr(self, key):
                raise ValueError(f"has `{key}`, which {'is not for' if self.opcua else 'needs'} `opcua`")
        if self.opcua:
            self._check_opcua(self.opcua)
        else:
            self._check_mqtt()
        return self

    def _check_opcua(self, url: str) -> None:
        if not self.nodes:
            raise ValueError('needs `nodes`, such as {pressure: "ns=2;s=Line1.Pressure"}')
        for node in self.nodes.values():
            if not _NODE_ID.fullmatch(node):
                raise ValueError(f"has `{node}`, which is no node id. Write one like ns=2;s=Line1.Pressure")
        if self.time not in (None, ARRIVAL):
            raise ValueError(f"has a `time`, which for `opcua` can only be `{ARRIVAL}`")
        if not self.security and ("@" in url or self.server_certificate):
            raise ValueError("has a login or a certificate, so it needs `security`, such as Basic256Sha256")

    def _check_mqtt(self) -> None:
        for topic in [*self.topics.values(), *([] if self.topic is None else [self.topic])]:
            _check_topic(topic)
        if len(set(self.topics.values())) < len(self.topics):
            raise ValueError("has one topic for two sensors. Name it under `topic`, and their places under `paths`")
        if self.paths and (self.value or self.name or self.topics or SENSOR in (self.topic or "")):
            raise ValueError(f"has `paths`, which names the sensors, so `value`, `name`, `topics` and {SENSOR} cannot")
        for path in filter(None, [self.time, self.name, self.value, *self.paths.values(), *self.quality, *self.where]):
            if "" in split_path(path) or any("{" in key and key != SENSOR for key in split_path(path)):
                raise ValueError(f"has `{path}`, which is no path. Write one like data.values[0] or data.{SENSOR}.v")


def split_path(path: str) -> tuple[str, ...]:
    """The keys and indices of a path such as `data.values[0]`, `$.data.v` or `data["a.b"]`."""
    parts = re.finditer(r"""\[(\d+)\]|\[["'](.*?)["']\]|(?:^|\.)([^.\[]*)""", path.removeprefix("$").removeprefix("."))
    return tuple(part[part.lastindex or 0] for part in parts if part.end() > 0)


def _check_topic(topic: str) -> None:
    levels = topic.split("/")
    if not topic or topic.count(SENSOR) > 1 or "{" in topic.replace(SENSOR, ""):
        raise ValueError(f"has `{topic}`, which is no topic. It may hold {SENSOR} once, and no other braces")
    if any(level not in ("+", "#") and re.search("[+#\0]", level) for level in levels) or "#" in levels[:-1]:
        raise ValueError(f"has `{topic}`, which is no topic. A + or # must be a whole level, and # the last")
