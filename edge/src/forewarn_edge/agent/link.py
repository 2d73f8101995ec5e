"""The device's session at the broker: readings in, and warnings and its status out.

The device subscribes to its own status. What comes back there, and what does not, shows two faults that MQTT itself
never reports: another device with the same name, and a queue that overflowed while the device was away.
"""

import logging
import secrets
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import islice

from paho.mqtt.client import Client
from paho.mqtt.enums import MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from pydantic import ValidationError

from forewarn_edge.agent.device import Device, new_id
from forewarn_edge.agent.inbox import Inbox, Message, Overflow
from forewarn_edge.agent.problems import Problems
from forewarn_edge.agent.spool import Spool
from forewarn_edge.agent.subscriber import RETRY_SECONDS, Subscriber
from forewarn_edge.broker import STATUS, STATUS_LIFETIME, TIMEOUT, connect
from forewarn_edge.read_ahead import ReadAheadClient
from forewarn_edge.status import Status

logger = logging.getLogger(__name__)
REPORT_SECONDS = 30
_IN_FLIGHT = 10
_NOT_NEWS = {"time", "counts", "warnings", "last_losses"}


class BrokerLink(Subscriber):
    """A subscriber that also publishes. A warning leaves the spool only when the broker has accepted it."""

    def __init__(
        self,
        device: Device,
        inbox: Inbox,
        problems: Problems,
        spool: Spool,
        status: Callable[[], Status],
        subscribed: Collection[str],
    ) -> None:
        super().__init__(device.broker or "", inbox, problems, subscribed)
        self.device = device
        """It is replaced if it turns out to share its name."""
        self._spool, self._status = spool, status
        self._run_id, self._serial = secrets.token_hex(4), 0
        self._reported, self._reported_at = {"": ""}, 0.0
        self._probe: int | None = None
        self._has_echo = self._has_reported = False
        self._in_flight: dict[int, tuple[str, int | None]] = {}
        """By the client's number for it, each message's topic and its number in the spool."""
        self._accepted: list[int] = []
        self._refused: dict[str, float] = {}
        """When to try each refused topic again."""

    @property
    def is_connected(self) -> bool:
        return super().is_connected and self._has_reported and not self._refused

    def say_goodbye(self) -> None:
        """After it has stopped, publish the last warnings and the last status, if the broker can be reached."""
        with suppress(ConnectionError):
            self._publish_briefly(with_warnings=True)

    def _topics(self) -> frozenset[str]:
        return self.wanted | {self._status_topic}

    @property
    def _status_topic(self) -> str:
        return STATUS.format(self.device.full_name)

    def _connect(self) -> ReadAheadClient:
        """First send a status from outside the session. If that is not in the session's queue, the queue was full."""
        is_sent = self._publish_briefly(with_warnings=False)
        self._probe = self._serial if is_sent and self._status_topic in self.subscribed else None
        client = self._publisher(self.device.client_id)
        self._has_echo = self._has_reported = False
        self._reported_at = 0
        return client

    def _publisher(self, session: str = "") -> ReadAheadClient:
        client = connect(self._url, session)
        client.on_publish, self._in_flight = self._on_publish, {}
        return client

    def _publish_briefly(self, with_warnings: bool) -> bool:
        """Publish through a connection of its own. Returns whether the broker has accepted the status."""
        client, deadline = self._publisher(), time.monotonic() + TIMEOUT
        self._publish_status(client)
        while self._in_flight and time.monotonic() < deadline and not client.loop(0.05):
            if with_warnings:
                self._publish_warnings(client)
        client.disconnect()
        return not self._in_flight and self._status_topic not in self._refused

    def _send(self, client: Client) -> None:
        super()._send(client)
        self._publish_warnings(client)
        since = time.monotonic() - self._reported_at
        period = RETRY_SECONDS if self._refused else REPORT_SECONDS if self._has_echo else 5
        if not self._reported_at or since > period or (since > 0.25 and self._news() != self._reported):
            self._publish_status(client)

    def _news(self) -> dict[str, str]:
        return self._status().model_dump(exclude=_NOT_NEWS)

    def _publish_status(self, client: Client) -> None:
        self._serial, self._reported, self._reported_at = self._serial + 1, self._news(), time.monotonic()
        own = {"device": self.device.full_name, "id": self.device.id, "run": self._run_id, "serial": self._serial}
        properties = None
        if client.protocol == MQTTProtocolVersion.MQTTv5:
            properties = Properties(PacketTypes.PUBLISH)
            properties.MessageExpiryInterval = STATUS_LIFETIME
        payload = self._status().model_copy(update=own).model_dump_json()
        self._in_flight[client.publish(self._status_topic, payload, 1, True, properties).mid] = self._status_topic, None

    def _publish_warnings(self, client: Client) -> None:
        accepted, self._accepted = self._accepted, []
        self._spool.remove(accepted)
        if not self._spool or any(number for _, number in self._in_flight.values()):
            return
        now = time.monotonic()
        due = (each for each in self._spool.waiting() if self._refused.get(each[1][0], 0) < now)
        for number, (topic, payload) in islice(due, _IN_FLIGHT):
            self._in_flight[client.publish(topic, payload, qos=1).mid] = topic, number

    def _on_publish(self, _: Client, __: object, mid: int, reason: ReasonCode, ___: object) -> None:
        topic, number = self._in_flight.pop(mid)
        if reason.is_failure:
            self._refused[topic] = time.monotonic() + RETRY_SECONDS
        else:
            self._refused.pop(topic, None)
            self._accepted += [number] if number else []
            self._has_reported = True
        message = f"The broker refuses messages to {topic}: {reason}. Check its access rules."
        self._problems.report(topic, message if reason.is_failure else None)

    def _on_message(self, message: Message) -> None:
        if not (message.topic.startswith("forewarn/devices/") and message.topic.endswith("/status")):
            super()._on_message(message)
        elif message.topic == self._status_topic and not message.is_retained:
            with suppress(ValidationError):
                self._on_status(Status.model_validate_json(message.payload))

    def _on_status(self, status: Status) -> None:
        if status.run != self._run_id:
            if self._has_echo:  # what came before may be from this device's last run
                self._on_namesake(status)
        elif status.serial >= (self._probe or 0):
            if self._probe is not None and status.serial > self._probe:
                logger.warning("The broker did not keep all messages while this device was away.")
                self._inbox.put(Overflow())
            self._probe, self._has_echo = None, True

    def _on_namesake(self, other: Status) -> None:
        """The device that was enrolled later gives way. A copy of another's folder needs a new id as well."""
        if self.device.id < other.id:
            self._reported_at = 0  # so that the other notices at once
            return
        if self.device.id == other.id or self.device.has_namesake:
            self.device = self.device.model_copy(update={"id": new_id()})
            self.subscribed, self._must_reconnect = frozenset(), True
        self.device = self.device.model_copy(update={"has_namesake": True})
        self._reported_at, self._has_echo = 0, False
        logger.warning("Another device is called %s, so this one is now %s.", other.device, self.device.full_name)
