"""Taking readings off an MQTT broker. One thread owns the connection, and does little else."""

import time
from collections.abc import Collection

from paho.mqtt.client import Client
from paho.mqtt.reasoncodes import ReasonCode

from forewarn_edge.agent.inbox import Connected, Inbox, Message
from forewarn_edge.agent.problems import Problems
from forewarn_edge.agent.worker import Worker
from forewarn_edge.broker import connect
from forewarn_edge.read_ahead import BATCH, ReadAheadClient

RETRY_SECONDS = 10
"""After the broker has refused a topic, it is asked again this much later."""
_TURN = 0.05


class Subscriber(Worker):
    """Stays subscribed to the `wanted` topics, and puts their messages in the inbox."""

    def __init__(self, url: str, inbox: Inbox, problems: Problems, subscribed: Collection[str] = ()) -> None:
        """`subscribed` are the topics that its session at the broker had when the agent last ran."""
        super().__init__("broker", problems)
        self.wanted: frozenset[str] = frozenset()
        self.subscribed = frozenset(subscribed)
        self._url, self._inbox = url, inbox
        self._granted: frozenset[str] | None = None
        self._asked: dict[int, list[str]] = {}
        self._ask_again, self._must_reconnect = 0.0, False

    @property
    def is_connected(self) -> bool:
        """Whether the broker has granted all that is wanted."""
        return self._granted == self._topics()

    def work(self) -> None:
        client = self._connect()
        reasons: list[ReasonCode] = []
        client.on_message = lambda _, __, each: self._on_message(
            Message(each.topic, bytes(each.payload), time.time_ns(), each.retain)
        )
        client.on_subscribe = self._on_subscribe
        client.on_disconnect = lambda _, __, flags, reason, ___: reasons.extend(
            [reason] if flags.is_disconnect_packet_from_server else []
        )
        self._problems.report("broker", None)
        self._inbox.put(Connected(None))
        self._granted, self._asked, self._ask_again, self._must_reconnect = frozenset(), {}, 0, False
        try:
            while not (self._stopping.is_set() or self._must_reconnect):
                self._send(client)
                if not self._receive(client):
                    raise ConnectionError(f"The connection to {self._url} was lost{''.join(f': {r}' for r in reasons)}")
            while self._take_backlog(client):  # the broker will not send a message with QoS 0 again
                pass
        finally:
            self._granted = None
            client.disconnect()

    def _connect(self) -> ReadAheadClient:
        return connect(self._url)

    def _topics(self) -> frozenset[str]:
        return self.wanted

    def _send(self, client: Client) -> None:
        """Bring the subscriptions up to date."""
        topics, granted = self._topics(), self._granted or frozenset()
        if stale := self.subscribed - topics:
            client.unsubscribe(list(stale))
            self.subscribed, self._granted = self.subscribed - stale, granted - stale
        if (new := list(topics - granted)) and not self._asked and time.monotonic() > self._ask_again:
            _, number = client.subscribe([(topic, 1) for topic in new])
            self._asked[number or 0] = new

    def _receive(self, client: ReadAheadClient) -> bool:
        """Take messages for a moment. Returns whether the connection still stands."""
        until = time.monotonic() + _TURN
        while time.monotonic() < until:
            if client.loop(_TURN):
                return False
            self._take_backlog(client)
        return True

    def _take_backlog(self, client: ReadAheadClient) -> bool:
        """Returns whether there may be more."""
        backlog, now = client.take_backlog(), time.time_ns()
        if is_flood := len(backlog) == BATCH:
            self._inbox.note_flood()
        for topic, payload, is_retained in backlog:
            self._on_message(Message(topic, payload, now, is_retained))
        return is_flood

    def _on_message(self, message: Message) -> None:
        self._inbox.put(message, len(message.payload))

    def _on_subscribe(self, _: Client, __: object, number: int, reasons: list[ReasonCode], ___: object) -> None:
        answers = dict(zip(self._asked.pop(number, []), reasons, strict=False))
        refused = {topic: reason for topic, reason in answers.items() if reason.is_failure}
        self._granted = (self._granted or frozenset()) | (answers.keys() - refused.keys())
        self.subscribed |= self._granted
        self._ask_again = time.monotonic() + RETRY_SECONDS if refused else 0
        causes = ", ".join(f"{topic} ({reason})" for topic, reason in sorted(refused.items()))
        self._problems.report("subscriptions", f"The broker refuses to send {causes}." if refused else None)
