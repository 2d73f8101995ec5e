"""All of a device's machines and models. Its only I/O is to keep its buffers across restarts."""

import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from forewarn_edge.agent.updates import Model, Release
from forewarn_edge.files import write_atomically
from forewarn_edge.kinds import scorer_class
from forewarn_edge.stream.buffer import StreamBuffer
from forewarn_edge.stream.scorer import WARNING, Event, StreamScorer

logger = logging.getLogger(__name__)


class ScoringEngine:
    """Takes records by machine, and gives the events of the release's models."""

    def __init__(self, allowance: float, live: bool, folder: Path | None = None, scores: bool = False) -> None:
        """Buffers are saved in `folder`. With `scores`, every row's score is an event too."""
        self.release = Release(0, [])
        self.counts: Counter[str] = Counter()
        self._allowance, self._live, self._folder, self._scores = allowance, live, folder, scores
        self._buffers: dict[str, StreamBuffer] = {}
        self._scorers: dict[str, StreamScorer[Any]] = {}

    def switch(self, release: Release) -> None:
        """Start using a release. Buffers and states carry on, so no reading is lost."""
        buffers: dict[str, StreamBuffer] = {}
        scorers = {model.name: self._scorer(model) for model in release.models}
        # A machine's newest model says how its readings are parsed.
        for model in sorted(release.models, key=_trained_at, reverse=True):
            machine = model.released.machine
            if machine not in buffers:
                buffers[machine] = self._buffer(model)
            scorers[model.name].prepare(model.bundle, buffers[machine])
        self.release, self._buffers, self._scorers = release, buffers, scorers

    def offer(self, machine: str, record: Any) -> None:
        if machine in self._buffers:
            self._buffers[machine].offer(record)
        else:
            self.counts["unwatched"] += 1

    def events(self, final: bool = False) -> Iterator[Event]:
        """Score what has come in. With `final`, nothing more will."""
        for machine, buffer in self._buffers.items():
            buffer.advance(final)
            for model in self.release.models:
                if model.released.machine == machine:
                    origin = {
                        "machine": machine,
                        "event": model.name,
                        "version": model.released.version,
                        "release": self.release.number,
                    }
                    for event in self._score(model, buffer, final):
                        self.counts["warnings"] += event["type"] == WARNING
                        yield event | origin
            buffer.fresh = 0

    @property
    def states(self) -> dict[str, str]:
        return {name: scorer.state for name, scorer in self._scorers.items()}

    def save_buffers(self) -> None:
        for machine, buffer in self._buffers.items():
            if self._folder:
                write_atomically(self._folder / f"{machine}.npz", buffer.save())

    def _score(self, model: Model, buffer: StreamBuffer, final: bool) -> Iterator[Event]:
        scorer = self._scorers[model.name]
        if model.bundle.metadata.input_schema.every != buffer.input_schema.every:
            yield from scorer.cannot_judge("it was trained with another `every` than the machine's newest model")
            return
        yield from scorer.score(model.bundle, buffer, final, self._scores)
        if buffer.is_silent and not final:
            yield from scorer.cannot_judge("no readings are coming")

    def _scorer(self, model: Model) -> StreamScorer[Any]:
        wanted, current = scorer_class(model.bundle.metadata.kind), self._scorers.get(model.name)
        return current if isinstance(current, wanted) else wanted()

    def _buffer(self, model: Model) -> StreamBuffer:
        machine, input_schema = model.released.machine, model.bundle.metadata.input_schema
        if machine in self._buffers and self._buffers[machine].input_schema.every == input_schema.every:
            self._buffers[machine].set_schema(input_schema)
            return self._buffers[machine]
        buffer = StreamBuffer(input_schema, self._allowance, self.counts, self._live)
        if self._folder and (path := self._folder / f"{machine}.npz").exists():
            try:
                buffer.restore(path.read_bytes())
            except Exception as error:  # NumPy raises many kinds of error for a damaged file
                logger.warning("%s is damaged, so %s starts without its past rows: %r", path, machine, error)
        return buffer


def _trained_at(model: Model) -> int:
    """The time of the last row in the bundle's self-test, in nanoseconds."""
    metadata = model.bundle.metadata
    return metadata.self_test.steps[-1] * metadata.input_schema.every
