"""The agent on a broker. One thread scores; the broker's and the updater's threads only hand it things."""

import json
import logging
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable
from logging.handlers import RotatingFileHandler
from pathlib import Path
from queue import Empty, Queue

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from forewarn_edge.agent.device import Device
from forewarn_edge.agent.engine import ScoringEngine
from forewarn_edge.agent.monitoring import serve
from forewarn_edge.agent.outbox import Outbox
from forewarn_edge.agent.updates import Release, Updater
from forewarn_edge.broker import READINGS, STATUS, WARNINGS, Status, connect
from forewarn_edge.manifest import ReleaseRejected
from forewarn_edge.stream.scorer import WARNING, Event

logger = logging.getLogger(__name__)
MESSAGE_BYTES = 2**20
REPORT_SECONDS = 30
_BATCH = 2000


class Agent:
    """The long-running agent: it receives readings, scores them, publishes warnings and pulls releases."""

    def __init__(self, home: Path, device: Device, broker: str, scores: bool = False) -> None:
        self.stopping = threading.Event()
        self._device, self._updater = device, Updater(home, device)
        self._engine, self._outbox = (
            ScoringEngine(device.allowance, True, home / "feeds", scores),
            Outbox(home / "spool.db"),
        )
        self._log = RotatingFileHandler(home / "warnings.jsonl", maxBytes=20 * 2**20, backupCount=2, encoding="utf-8")
        # When this is full, the broker's thread waits, and the broker holds the rest.
        self._inbox: Queue[MQTTMessage | Release] = Queue(10 * _BATCH)
        self._refusal: str | None = None
        self._warnings: deque[tuple[str, str]] = deque(maxlen=50)
        self._client = connect(broker, session=f"forewarn-{device.name}")
        self._client.on_connect = self._subscribe
        self._subscribed = False
        self._client.on_subscribe = lambda *_: setattr(self, "_subscribed", True)
        self._client.on_message = lambda _, __, message: self._inbox.put(message)
        self._status = self._describe()

    def run(self) -> None:
        """Work until `stopping` is set, then finish what has been received."""
        server = serve(self._device.listen, lambda: self._status)
        if release := self._attempt(self._updater.current) or self._attempt(self._updater.pull):
            self._engine.switch(release)
        threading.Thread(target=self._poll, daemon=True).start()
        self._client.loop_start()
        due = 0.0
        while not self.stopping.is_set():
            before = self._status
            self._work()
            if time.monotonic() > due or (before.release, before.refusal, before.states) != (
                self._status.release,
                self._status.refusal,
                self._status.states,
            ):
                due = time.monotonic() + (REPORT_SECONDS if self._report() else 1)
        self._client.disconnect()
        while not self._inbox.empty():
            self._work()
        self._client.loop_stop()
        self._work(final=True)
        self._report()
        server.shutdown()

    def _work(self, final: bool = False) -> None:
        for taken in range(_BATCH):
            try:
                item = self._inbox.get(block=taken == 0, timeout=0.1)
            except Empty:
                break
            if isinstance(item, Release):
                logger.info("Switched to release %s.", item.number)
                self._engine.switch(item)
            else:
                self._read(item)
        for event in self._engine.events(final):
            self._tell(event)
        self._with_disk(lambda: self._outbox.send(self._client))
        self._status = self._describe()

    def _read(self, message: MQTTMessage) -> None:
        try:
            records = json.loads(message.payload if len(message.payload) <= MESSAGE_BYTES else b"")
        except (ValueError, RecursionError):
            self._engine.counts["malformed"] += 1
            return
        for record in records if isinstance(records, list) else [records]:
            self._engine.offer(message.topic.split("/")[1], record)

    def _tell(self, event: Event) -> None:
        line, topic = json.dumps(event), WARNINGS.format(event["machine"])
        self._log.emit(logging.makeLogRecord({"msg": line}))
        if event["type"] == WARNING:
            self._warnings.append((event["event"], event["time"]))
        if event["type"] not in ("score", "cycle") and not self._with_disk(
            lambda: self._engine.counts.update(dropped=self._outbox.add(topic, line))
        ):
            self._client.publish(topic, line, qos=1)

    def _report(self) -> bool:
        self._with_disk(self._engine.save_buffers)
        return not self._client.publish(
            STATUS.format(self._device.name), self._status.model_dump_json(), retain=True
        ).rc

    def _with_disk(self, work: Callable[[], object]) -> bool:
        """A full disk must not stop the warnings."""
        try:
            work()
        except (OSError, sqlite3.Error) as error:
            logger.error("The disk cannot be written: %s", error)
            return False
        return True

    def _subscribe(self, client: Client, _: object, __: object, reason: ReasonCode, ___: object) -> None:
        if reason.is_failure:
            logger.error("The broker refused the connection: %s", reason)
        else:
            client.subscribe([(READINGS.format(machine), 1) for machine in self._device.machines])

    def _poll(self) -> None:
        while not self.stopping.is_set():
            release, installed = self._attempt(self._updater.pull), self._updater.installed
            if release is None and installed and installed.manifest.number != self._engine.release.number:
                release = self._attempt(self._updater.current)  # it could not be loaded before
            if release:
                self._inbox.put(release)
            self.stopping.wait(self._device.poll)

    def _attempt(self, get: Callable[[], Release | None]) -> Release | None:
        try:
            release, self._refusal = get(), None
        except (ReleaseRejected, OSError) as error:
            if self._refusal != str(error):
                logger.warning("Release refused: %s", error)
            release, self._refusal = None, str(error)
        return release

    def _describe(self) -> Status:
        installed, release = self._updater.installed, self._engine.release
        return Status(
            device=self._device.name,
            time=time.time(),
            machines=self._device.machines,
            release=release.number,
            switches=installed.switches if installed else [],
            versions={model.name: model.released.version for model in release.models},
            states=self._engine.states,
            connected=self._subscribed and self._client.is_connected(),
            refusal=self._refusal,
            counts=self._engine.counts,
            warnings=list(self._warnings),
        )
