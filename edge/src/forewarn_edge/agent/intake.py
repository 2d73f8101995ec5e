"""From the sources that a release names to the engine's buffers."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from forewarn_edge.agent.engine import ScoringEngine
from forewarn_edge.agent.inbox import Changes, Connected, Inbox, Message
from forewarn_edge.agent.problems import Problems
from forewarn_edge.agent.subscriber import Subscriber
from forewarn_edge.broker import READINGS
from forewarn_edge.stream.messages import MessageDecoder
from forewarn_edge.stream.parser import MALFORMED, Reading, RecordParser

if TYPE_CHECKING:
    from forewarn_edge.agent.opcua import OpcUaSource

Listener = Callable[[str, Reading, RecordParser], None]
"""It is given each reading, with its machine and the parser that has read it."""


class Intake:
    """Runs the sources of the engine's release, and gives the engine what they receive."""

    def __init__(
        self,
        home: Path,
        engine: ScoringEngine,
        inbox: Inbox,
        problems: Problems,
        subscriber: Subscriber | None,
        listener: Listener | None = None,
    ) -> None:
        self._home, self._engine, self._inbox, self._problems = home, engine, inbox, problems
        self._subscriber, self._listener = subscriber, listener
        self.decoders: dict[str, MessageDecoder] = {}
        self._servers: dict[str, OpcUaSource] = {}
        self._routes = lru_cache(maxsize=10_000)(self._routes_of)
        self._heard: set[str] = set()

    @property
    def is_connected(self) -> bool:
        """Whether every source is."""
        return bool(self._sources) and all(source.is_connected for source in self._sources)

    @property
    def _sources(self) -> list["OpcUaSource | Subscriber"]:
        return [*self._servers.values(), *filter(None, [self._subscriber])]

    def follow_release(self) -> None:
        """Listen where the engine's release says."""
        live, buffers = self._engine.release.live, self._engine.buffers
        self.decoders = {
            machine: MessageDecoder(live.get(machine), buffer.input_schema, READINGS.format(machine))
            for machine, buffer in buffers.items()
        }
        self._routes.cache_clear()
        if self._subscriber:
            self._subscriber.wanted = frozenset(t.filter for each in self.decoders.values() for t in each.topics)
        else:
            deaf = ", ".join(machine for machine, decoder in self.decoders.items() if decoder.topics)
            message = f"The readings of {deaf} come by MQTT, but it has no broker. Enrol it with --broker."
            self._problems.report("broker", message if deaf else None)
        for machine, buffer in buffers.items():
            server, wanted = self._servers.get(machine), (live.get(machine), buffer.input_schema)
            if server and (server.live, server.schema) != wanted:
                self._servers.pop(machine).stop()
            if machine not in self._servers and machine in live and live[machine].opcua:
                self._start_server(machine)

    def take(self) -> None:
        """Give the engine a batch of what has come. If nothing has, it waits a moment."""
        for item in self._inbox.take():
            if isinstance(item, Message):
                self._read(item)
            elif isinstance(item, Changes):
                self._read_changes(item)
            elif isinstance(item, Connected):
                self._note_connection(item)
            else:
                self._engine.counts["overflows"] += 1
        self._report_unheard()

    def stop(self) -> None:
        """Stop the sources. What they have received stays in the inbox."""
        self._inbox.close()
        for source in self._sources:
            source.stop()

    def _start_server(self, machine: str) -> None:
        from forewarn_edge.agent.opcua import OpcUaSource  # the extra `opcua`

        live, schema = self._engine.release.live[machine], self._engine.buffers[machine].input_schema
        self._servers[machine] = OpcUaSource(machine, live, schema, self._home, self._inbox, self._problems)
        self._servers[machine].start()

    def _routes_of(self, topic: str) -> list[tuple[str, str | None]]:
        """The machines that a topic is for, each with the sensor that it names."""
        routes = []
        for machine, decoder in self.decoders.items():
            sensors = [sensor for matches, sensor in (each.match(topic) for each in decoder.topics) if matches]
            routes += [(machine, sensor) for sensor in sensors[:1]]
        return routes

    def _read(self, message: Message) -> None:
        engine, routes = self._engine, self._routes(message.topic)
        if not routes:
            engine.counts["unwatched"] += 1
        for machine, sensor in routes:
            self._heard.add(machine)
            try:
                records = self.decoders[machine].records(sensor, message.payload, message.arrived)
            except MALFORMED as error:
                if sensor is None or engine.reads(machine, sensor):
                    engine.note_malformed(message.topic, error)
                else:  # a pattern may well match topics that carry no readings
                    engine.counts["unwatched"] += 1
                continue
            for record in records:
                if record is None:
                    engine.counts["other_machine"] += 1
                else:
                    self._offer(machine, record, message.is_retained)

    def _read_changes(self, changes: Changes) -> None:
        for is_initial, records in [(True, changes.initial), (False, changes.records)]:
            for record in records:
                self._offer(changes.machine, record, is_initial)
        self._engine.buffers[changes.machine].confirm(changes.server_time)

    def _note_connection(self, connected: Connected) -> None:
        if connected.has_missed_changes:
            self._engine.counts["interruptions"] += 1
        for machine, decoder in self.decoders.items():
            if machine == connected.machine or (connected.machine is None and decoder.topics):
                self._engine.buffers[machine].note_outage()

    def _offer(self, machine: str, record: dict[str, Any], is_initial: bool) -> None:
        if (reading := self._engine.offer(machine, record, is_initial)) and self._listener:
            self._listener(machine, reading, self._engine.buffers[machine].parser)

    def _report_unheard(self) -> None:
        """Mosquitto grants a subscription that its access rules forbid, and then sends nothing."""
        unheard = [
            topic.filter
            for machine, decoder in self.decoders.items()
            if machine not in self._heard and self._engine.buffers[machine].is_silent
            for topic in decoder.topics
        ]
        message = f"Nothing has come on {', '.join(unheard)}. Check the topic, and that the device may read it."
        self._problems.report("topics", message if unheard and self.is_connected else None)
