"""Running steps in a child process, so that a step that is killed or hangs cannot take the night with it."""

import os
import sys
import threading
from contextlib import AbstractContextManager, suppress
from multiprocessing import get_context, parent_process
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from forewarn.errors import ForewarnError
from forewarn.gc_tuning import tune_gc
from forewarn.parallel import cores
from forewarn.pipeline.graph import TRAINING, Step
from forewarn.pipeline.runner import failure, try_step
from forewarn.plant import Plant
from forewarn.results import RunState
from forewarn.telemetry import disable_telemetry
from forewarn.times import format_duration, nanoseconds

TRIES = 3
"""As many as Airflow gives a task. A file that has killed two tries is set aside by the third."""
_LONGEST_WAIT = 20 * 86_400
"""In seconds. The system call takes no more."""
_Child = tuple[BaseProcess, Connection]


class StepWorker(AbstractContextManager["StepWorker"]):
    """A `StepRunner` for one night. One child at a time runs the steps, and is replaced if it dies.

    With `trains`, a second child imports the libraries for training on a core that would be idle. If there are new
    files, it takes over at that step, and the memory of the steps before it is free again.
    """

    def __init__(self, trains: bool = False) -> None:
        self._child: _Child | None = None
        self._trainer: _Child | None = None
        self._may_warm_up = trains and cores() > 1

    def __call__(self, step: Step, plant: Plant, night: RunState, subject: str) -> RunState:
        if self._may_warm_up and plant.config.models:
            self._trainer, self._may_warm_up = _start(plant, warm=True), False
        if step is TRAINING and self._trainer:
            if any(each.files and plant.config.models_of(machine) for machine, each in night.ingested.items()):
                self._stop(patience=10)
            else:  # there is probably nothing to train, so it is not worth waiting for
                _end(self._trainer, patience=0)
                self._trainer = None
        return self._try(step, plant, night, subject)

    def __exit__(self, *_: object) -> None:
        _end(self._trainer, patience=0)
        self._stop(patience=10)

    def _try(self, step: Step, plant: Plant, night: RunState, subject: str) -> RunState:
        limit = plant.config.time_limit
        for _ in range(TRIES):
            is_new = self._child is None
            if is_new and step is TRAINING:
                self._child, self._trainer = self._trainer, None
            self._child = self._child or _start(plant)
            connection = self._child[1]
            try:
                connection.send((step, subject, night if is_new else None))
                if connection.poll(min(limit.total_seconds(), _LONGEST_WAIT)):
                    return connection.recv()
            except (EOFError, ConnectionError):
                self._stop(patience=0)
                continue
            self._stop(patience=0)
            cause = (
                f"It was stopped after {format_duration(nanoseconds(limit))}. If it needs longer, raise `time_limit`."
            )
            return failure(step, subject, ForewarnError(cause))
        cause = (
            f"It was killed {TRIES} times, perhaps for lack of memory. "
            "Give it more, raise `every`, limit `history`, or `ignore` some sensors."
        )
        return failure(step, subject, ForewarnError(cause))

    def _stop(self, patience: float) -> None:
        _end(self._child, patience)
        self._child = None


def _end(child: _Child | None, patience: float) -> None:
    if child:
        process, connection = child
        connection.close()
        process.join(patience)
        process.kill()
        process.join()


def _start(plant: Plant, warm: bool = False) -> _Child:
    context = get_context("spawn")
    ours, theirs = context.Pipe()
    with theirs:
        process = context.Process(target=_serve, args=(theirs, plant, warm))
        process.start()
    return process, ours


def _serve(connection: Connection, plant: Plant, warm: bool) -> None:
    """The child: run each step that is asked for. It is sent the night once, and keeps its copy up to date."""
    disable_telemetry()
    tune_gc()
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what libraries print must not mix with `--json`
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        if warm:
            from forewarn.pipeline.warm_up import warm_up

            warm_up(plant)
        night = RunState()
        while True:
            step, subject, so_far = connection.recv()
            night = so_far or night
            result = try_step(step, plant, night, subject)
            connection.send(result)
            night.add(result)


def _exit_with_parent() -> None:
    """The parent holds the night's lock, so the child must not go on without it."""
    if parent := parent_process():
        parent.join()
        os._exit(1)
