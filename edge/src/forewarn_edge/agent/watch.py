"""All of a device's machines and models. It does no I/O but keeping its feeds across restarts."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from forewarn_edge.agent.feed import Feed
from forewarn_edge.agent.updates import Model, Release
from forewarn_edge.agent.watchers import Event, Watcher
from forewarn_edge.bundle import Bundle
from forewarn_edge.files import write_atomically


class Watch:
    def __init__(self, allowance: float, live: bool, memory: Path | None = None, scores: bool = False) -> None:
        """With `scores`, every row's score is an event too."""
        self.release = Release(0, [])
        self.counts: Counter[str] = Counter()
        self._allowance, self._live, self._memory, self._scores = allowance, live, memory, scores
        self._feeds: dict[str, Feed] = {}
        self._watchers: dict[str, Watcher] = {}

    def switch(self, release: Release) -> None:
        """Feeds carry on, so no reading and no past is lost."""
        self.release = release
        feeds: dict[str, Feed] = {}
        self._watchers = {model.name: self._watchers.get(model.name) or Watcher() for model in release.models}
        for model in sorted(
            release.models, key=lambda model: -model.bundle.card.reference.steps[-1] * model.bundle.card.wiring.every
        ):
            machine = model.released.machine
            feeds[machine] = feed = feeds.get(machine) or self._feed(model)
            if isinstance(bundle := model.bundle, Bundle):
                feed.keep = max(feed.keep, bundle.context + 1)
                feed.assume({name: values[-1] for name, values in bundle.card.reference.inputs.items()})
            else:
                feed.keep = max(feed.keep, 6 * bundle.card.cutter.length)
                feed.counters = {*feed.counters, feed.reader.key(bundle.card.cutter.column or "")}
        self._feeds = feeds

    def offer(self, machine: str, record: Any) -> None:
        if machine in self._feeds:
            self._feeds[machine].offer(record)
        else:
            self.counts["unwatched"] += 1

    def events(self, final: bool = False) -> Iterator[Event]:
        """Score what has come in. With `final`, nothing more will."""
        for machine, feed in self._feeds.items():
            feed.advance(final)
            for model in self.release.models:
                if model.released.machine == machine:
                    origin = {
                        "machine": machine,
                        "event": model.name,
                        "version": model.released.version,
                        "release": self.release.number,
                    }
                    watcher = self._watchers[model.name]
                    if model.bundle.card.wiring.every == feed.wiring.every:
                        events = watcher.watch(model.bundle, feed, final, self._scores)
                    else:
                        events = watcher.give_up("it was trained with another `every` than the machine's newest model")
                    for event in events:
                        self.counts["warnings"] += event["type"] == "warning"
                        yield event | origin
            feed.fresh = 0

    @property
    def states(self) -> dict[str, str]:
        return {name: watcher.state for name, watcher in self._watchers.items()}

    def remember(self) -> None:
        for machine, feed in self._feeds.items():
            if self._memory:
                write_atomically(self._memory / f"{machine}.npz", feed.save())

    def _feed(self, model: Model) -> Feed:
        machine, wiring = model.released.machine, model.bundle.card.wiring
        if machine in self._feeds and self._feeds[machine].wiring.every == wiring.every:
            self._feeds[machine].rewire(wiring)
            return self._feeds[machine]
        feed = Feed(wiring, self._allowance, self.counts, self._live)
        if self._memory and (path := self._memory / f"{machine}.npz").exists():
            with suppress(Exception):  # a damaged memory only costs the past
                feed.restore(path.read_bytes())
        return feed
