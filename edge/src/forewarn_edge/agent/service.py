"""The long-running agent. One thread scores; the others only hand it things, or take things away."""

import json
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from queue import SimpleQueue

from forewarn_edge import __version__
from forewarn_edge.agent.device import Device
from forewarn_edge.agent.engine import ScoringEngine, origin_of
from forewarn_edge.agent.inbox import Inbox
from forewarn_edge.agent.intake import Intake
from forewarn_edge.agent.journal import AgentState, EventLog
from forewarn_edge.agent.link import BrokerLink
from forewarn_edge.agent.monitoring import serve
from forewarn_edge.agent.notifier import Notifier
from forewarn_edge.agent.problems import Problems
from forewarn_edge.agent.recorder import Recorder
from forewarn_edge.agent.spool import Spool
from forewarn_edge.agent.updates import Release, Updater
from forewarn_edge.broker import WARNINGS
from forewarn_edge.files import UNFINISHED
from forewarn_edge.manifest import ReleaseRejected
from forewarn_edge.status import LOSSES, Status
from forewarn_edge.stream.scorer import WARNING, Event, cannot_judge_event

logger = logging.getLogger(__name__)
SAVE_SECONDS = 30


class Agent:
    """It receives readings, scores them, publishes warnings and pulls releases."""

    def __init__(self, home: Path, device: Device, scores: bool = False) -> None:
        self.stopping = threading.Event()
        self._home, self._device, self._updater = home, device, Updater(home, device)
        self._problems, self._inbox = problems, inbox = Problems(), Inbox()
        self._earlier = self._saved = earlier = AgentState.load(home)
        self._engine = ScoringEngine(device.allowance, True, home / "feeds", scores, device.machines)
        self._log, self._spool = EventLog(home, problems), Spool(home / "spool.db", problems)
        self._notifier = Notifier(home, device.webhooks, problems, earlier.unsettled)
        self._recorder = Recorder(home, device.record, device.record_every, problems) if device.record else None
        self._link = (
            BrokerLink(device, inbox, problems, self._spool, lambda: self._status, earlier.topics)
            if device.broker
            else None
        )
        listener = self._recorder.add if self._recorder else None
        self._intake = Intake(home, self._engine, inbox, problems, self._link, listener)
        self._releases: SimpleQueue[Release] = SimpleQueue()
        self._refusal: str | None = None
        self._announced = earlier.models
        self._warnings: deque[tuple[str, str]] = deque(maxlen=50)
        self._saved_at = time.monotonic()
        self._status: Status = self._describe()

    def run(self) -> None:
        """Work until `stopping` is set, then finish what has been received."""
        server = serve(self._device.listen, lambda: self._status)
        for path in self._home.rglob(f".*{UNFINISHED}"):
            with self._problems.writing("folder"):
                path.unlink(missing_ok=True)
        self._switch(self._attempt(self._updater.current) or self._attempt(self._updater.pull) or Release(0, []))
        self._status = self._describe()
        threading.Thread(target=self._poll, daemon=True).start()
        for worker in filter(None, [self._link, self._recorder, self._notifier if self._device.webhooks else None]):
            worker.start()
        while not self.stopping.is_set():
            self._work()
        self._intake.stop()
        while self._inbox:
            self._work()
        self._work(final=True)
        if self._link:
            self._link.say_goodbye()
        for worker in filter(None, [self._recorder, self._notifier]):
            worker.stop()
        server.shutdown()

    def _work(self, final: bool = False) -> None:
        if not (self._releases.empty() or self.stopping.is_set()):
            self._switch(self._releases.get())
            logger.info("Switched to release %s.", self._engine.release.number)
        self._intake.take()
        for event in self._engine.events(final, is_behind=bool(self._inbox)):
            self._publish(event)
        if self._recorder and (unrecorded := self._recorder.flush()):
            self._engine.counts["unrecorded"] += unrecorded
        self._status = self._describe()
        self._save(everything=final or time.monotonic() - self._saved_at > SAVE_SECONDS)

    def _switch(self, release: Release) -> None:
        """Use a release. A model that has left gets a last event, or subscribers would keep its last warning."""
        self._engine.switch(release)
        self._intake.follow_release()
        models = {model.name: (model.released.machine, model.released.version) for model in release.models}
        for name, (machine, version) in self._announced.items():
            if name not in models:
                reason = "it has left the release" if release.number else "no release can be used"
                self._publish(cannot_judge_event(reason) | origin_of(machine, name, version, release.number))
        self._announced = models

    def _publish(self, event: Event) -> None:
        self._log.write(line := json.dumps(event))
        if event["type"] == WARNING:
            self._warnings.append((event["event"], event["time"]))
        if event["type"] not in ("score", "cycle"):
            dropped = self._spool.add(WARNINGS.format(event["machine"]), line) if self._link else 0
            if dropped := dropped + self._notifier.add(event):
                self._engine.counts["dropped"] += dropped

    def _save(self, everything: bool) -> None:
        """Write what a restart needs. Counts and rows change all the time, so they wait for `everything`."""
        if self._link and self._link.device != self._device:
            self._device = self._link.device
            with self._problems.writing("settings"):
                self._device.save(self._home)
        losses = self._status if everything else self._saved
        state = AgentState(
            lost=losses.lost,
            last_losses=losses.last_losses,
            topics=sorted(self._link.subscribed) if self._link else [],
            models=self._announced,
            unsettled=sorted(self._notifier.unsettled) if self._device.webhooks else [],
        )
        if everything or state != self._saved:
            self._saved = state
            with self._problems.writing("state"):
                state.save(self._home)
        if everything:
            self._saved_at = time.monotonic()
            with self._problems.writing("recent rows"):
                self._engine.save_buffers()
            for each in (self._log, self._spool, self._notifier):
                each.mend()

    def _poll(self) -> None:
        while not self.stopping.is_set():
            release, installed = self._attempt(self._updater.pull), self._updater.installed
            if release is None and installed and installed.manifest.number != self._engine.release.number:
                release = self._attempt(self._updater.current)  # it could not be loaded before
            if release:
                self._releases.put(release)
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
        installed, engine, earlier = self._updater.installed, self._engine, self._earlier
        return Status(
            device=self._device.full_name,
            time=time.time(),
            machines=self._device.machines,
            release=engine.release.number,
            switches=installed.switches if installed else [],
            versions={model.name: model.released.version for model in engine.release.models},
            states=engine.states,
            connected=self._intake.is_connected,
            refusal=self._refusal,
            counts=engine.counts,
            warnings=list(self._warnings),
            agent=__version__,
            id=self._device.id,
            problems=self._problems.now,
            lost={cause: total for cause in LOSSES if (total := earlier.lost.get(cause, 0) + engine.counts[cause])},
            last_losses=earlier.last_losses | engine.last_losses,
        )
