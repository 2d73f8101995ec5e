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
from forewarn.pipeline.graph import Step
from forewarn.pipeline.runner import failure, try_step
from forewarn.plant import Plant
from forewarn.results import RunState
from forewarn.telemetry import disable_telemetry
from forewarn.times import format_duration, nanoseconds

TRIES = 3
"""As many as Airflow gives a task. A file that has killed two tries is set aside by the third."""
_LONGEST_WAIT = 20 * 86_400
"""In seconds. The system call takes no more."""


class StepWorker(AbstractContextManager["StepWorker"]):
    """A `StepRunner` for one night. One child runs all the steps, and is replaced if it dies."""

    def __init__(self) -> None:
        self._child: tuple[BaseProcess, Connection] | None = None

    def __call__(self, step: Step, plant: Plant, night: RunState, subject: str) -> RunState:
        limit = plant.config.time_limit
        for _ in range(TRIES):
            self._child = self._child or _start(plant, night)
            connection = self._child[1]
            try:
                connection.send((step, subject))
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

    def __exit__(self, *_: object) -> None:
        self._stop(patience=10)

    def _stop(self, patience: float) -> None:
        if self._child:
            (process, connection), self._child = self._child, None
            connection.close()
            process.join(patience)
            process.kill()
            process.join()


def _start(plant: Plant, night: RunState) -> tuple[BaseProcess, Connection]:
    context = get_context("spawn")
    ours, theirs = context.Pipe()
    with theirs:
        process = context.Process(target=_serve, args=(theirs, plant, night))
        process.start()
    return process, ours


def _serve(connection: Connection, plant: Plant, night: RunState) -> None:
    """The child: run each step that is asked for. It keeps its own copy of the night, so only results are sent."""
    disable_telemetry()
    tune_gc()
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what libraries print must not mix with `--json`
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            step, subject = connection.recv()
            result = try_step(step, plant, night, subject)
            connection.send(result)
            night.add(result)


def _exit_with_parent() -> None:
    """The parent holds the night's lock, so the child must not go on without it."""
    if parent := parent_process():
        parent.join()
        os._exit(1)
