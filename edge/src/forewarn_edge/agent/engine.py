"""All of a device's machines and models. Its only I/O is to keep its buffers across restarts."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from forewarn_edge.agent.updates import Model, Release
from forewarn_edge.files import write_atomically
from forewarn_edge.kinds import scorer_class
from forewarn_edge.metadata import InputSchema
from forewarn_edge.running import is_stopped
from forewarn_edge.stream.buffer import StreamBuffer
from forewarn_edge.stream.parser import MALFORMED, Reading
from forewarn_edge.stream.scorer import WARNING, Event, StreamScorer, iso_time
from forewarn_edge.stream.times import offset_in_words

logger = logging.getLogger(__name__)
_WITHOUT_MODEL = InputSchema(every=60 * 10**9, stale_after=10)


class ScoringEngine:
    """Takes records by machine, and gives the events of the release's models."""

    def __init__(
        self,
        allowance: float,
        live: bool,
        folder: Path | None = None,
        scores: bool = False,
        machines: Collection[str] = (),
    ) -> None:
        """Buffers are saved in `folder`. With `scores`, every row's score is an event too.

        The `machines` are read even while they have no model.
        """
        self.release = Release(0, [])
        self.counts: Counter[str] = Counter()
        self.last_losses: dict[str, str] = {}
        """By its key in `counts`, the last loss of each cause, in words."""
        self.buffers: dict[str, StreamBuffer] = {}
        self._allowance, self._live, self._folder, self._scores = allowance, live, folder, scores
        self._machines = machines
        self._models: dict[str, list[Model]] = {}
        self._scorers: dict[str, StreamScorer[Any]] = {}

    def switch(self, release: Release) -> None:
        """Start using a release. Buffers and states carry on, so no reading is lost."""
        models: dict[str, list[Model]] = {machine: [] for machine in self._machines}
        for model in release.models:
            models.setdefault(model.released.machine, []).append(model)
        self.release, self._models = release, models
        self._scorers = {model.name: self._scorer(model) for model in release.models}
        self.buffers = {machine: self._buffer(machine) for machine in models}
        for model in release.models:
            buffer = self.buffers[model.released.machine]
            for sensor, (low, high) in model.bundle.metadata.training_ranges.items():
                buffer.parser.cleaner(buffer.parser.key(sensor)).expect(low, high)
        for model in sorted(release.models, key=_trained_at, reverse=True):
            self._scorers[model.name].prepare(model.bundle, self.buffers[model.released.machine])

    def offer(self, machine: str, record: Any, is_initial: bool = False) -> Reading | None:
        """Give a machine's buffer a record. Returns its reading, unless it is malformed or of another machine."""
        if machine not in self.buffers:
            self.counts["unwatched"] += 1
            return None
        try:
            return self.buffers[machine].offer(record, is_initial)
        except MALFORMED as error:
            self.note_malformed(machine, error)
            return None

    def note_malformed(self, origin: str, error: Exception) -> None:
        """Count a message or record that cannot be read, and keep the reason."""
        if not self.counts["malformed"]:
            logger.warning("A message of %s cannot be read: %s. Others are only counted.", origin, error)
        self.counts["malformed"] += 1
        self.last_losses["malformed"] = f"{origin}: {error}"[:200]

    def reads(self, machine: str, sensor: str) -> bool:
        """Whether a sensor matters. Without a model, any may."""
        key, models = self.buffers[machine].parser.key, self._models[machine]
        return not models or any(key(sensor) in map(key, model.bundle.sensors) for model in models)

    def events(self, final: bool = False, is_behind: bool = False) -> Iterator[Event]:
        """Score what has come in. With `final`, nothing more will. With `is_behind`, more is waiting to be offered."""
        for machine, buffer in self.buffers.items():
            buffer.advance(final, is_behind)
            if buffer.gaps:
                self._count_gaps(machine, buffer)
            while buffer.mistimed:
                cause, (key, ahead) = buffer.mistimed.popitem()
                sensor = buffer.parser.spellings.get(key, key)
                self.last_losses[cause] = f"`{sensor}` of {machine}, {offset_in_words(-ahead / 1e9)} the others"[:200]
            for model in self._models[machine]:
                for event in self._score(model, buffer, final, is_silent=not (final or is_behind) and buffer.is_silent):
                    self.counts["warnings"] += event["type"] == WARNING
                    yield event | origin_of(machine, model.name, model.released.version, self.release.number)
            buffer.fresh = 0

    @property
    def states(self) -> dict[str, str]:
        """Each model's state."""
        return {name: scorer.state for name, scorer in self._scorers.items()}

    def save_buffers(self) -> None:
        """Write the recent rows to the folder."""
        for machine, buffer in self.buffers.items():
            if self._folder and self._models[machine]:
                write_atomically(self._folder / f"{machine}.npz", buffer.save())

    def _score(self, model: Model, buffer: StreamBuffer, final: bool, is_silent: bool) -> Iterator[Event]:
        scorer = self._scorers[model.name]
        if model.bundle.metadata.input_schema.every != buffer.input_schema.every:
            yield from scorer.cannot_judge("it was trained with another `every` than the machine's newest model")
            return
        yield from scorer.score(model.bundle, buffer, final, self._scores)
        if is_silent:
            yield from scorer.cannot_judge("no readings are coming")

    def _count_gaps(self, machine: str, buffer: StreamBuffer) -> None:
        """A machine that stood still before and after a gap was probably switched off, so that is no loss."""
        gaps, buffer.gaps = buffer.gaps, []
        if not (models := self._models[machine]):
            return
        rule, every = max(models, key=_trained_at).bundle.metadata.running_when, buffer.input_schema.every
        rows = buffer.rows([rule.sensor] if rule else [])
        stopped = is_stopped(rows, rule)
        for gap in gaps:
            if not (stopped[rows.position(gap.before)] and stopped[rows.position(gap.after)]):
                start, end = (iso_time(step, every)[:19].replace("T", " ") for step in (gap.before, gap.after))
                self.counts["missing"] += gap.rows
                self.last_losses["missing"] = f"{machine}, from {start} to {end} UTC"

    def _scorer(self, model: Model) -> StreamScorer[Any]:
        wanted, current = scorer_class(model.bundle.metadata.kind), self._scorers.get(model.name)
        return current if isinstance(current, wanted) else wanted()

    def _buffer(self, machine: str) -> StreamBuffer:
        """A machine's newest model says how its readings are cleaned, and its `live` block may add to that."""
        models, live, buffer = self._models[machine], self.release.live.get(machine), self.buffers.get(machine)
        schema = max(models, key=_trained_at).bundle.metadata.input_schema if models else _WITHOUT_MODEL
        if live and live.timezone:
            schema = schema.model_copy(update={"timezone": live.timezone})
        if is_new := buffer is None or buffer.input_schema.every != schema.every:
            buffer = StreamBuffer(schema, self._allowance, self.counts, self._live)
        assert buffer is not None
        buffer.set_schema(schema, live.holds if live else None)
        if is_new and models and self._folder and (path := self._folder / f"{machine}.npz").exists():
            try:
                buffer.restore(path.read_bytes())
            except Exception as error:  # NumPy raises many kinds of error for a damaged file
                logger.warning("%s is damaged, so %s starts without its past rows: %r", path, machine, error)
        return buffer


def origin_of(machine: str, model: str, version: int, release: int) -> Event:
    """The fields that every event has, to say where it comes from."""
    return {"machine": machine, "event": model, "version": version, "release": release}


def _trained_at(model: Model) -> int:
    """The time of the last row in the bundle's self-test, in nanoseconds."""
    metadata = model.bundle.metadata
    return metadata.self_test.steps[-1] * metadata.input_schema.every
