"""Running the steps of a night, and recording those that fail."""

import errno
import logging
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from importlib import import_module
from typing import TYPE_CHECKING

from forewarn.config import Config
from forewarn.errors import ForewarnError
from forewarn.pipeline.graph import EMAIL, INTAKE, STEPS, Step
from forewarn.plant import Plant
from forewarn.results import Failure, RunState

if TYPE_CHECKING:
    from forewarn.data.store.snapshot import Snapshot

logger = logging.getLogger(__name__)
StepRunner = Callable[[Step, Plant, RunState, str], RunState]
_ADVICE = {
    errno.ENOSPC: "Free some disk space, or lower `keep`.",
    errno.EDQUOT: "Free some disk space, or lower `keep`.",
    errno.EROFS: "Make the plant's folder writable.",
    errno.EACCES: "Give Forewarn's user access to it.",
}


def run_step(step: Step, plant: Plant, night: RunState, subject: str) -> RunState:
    """Run one step for one machine or model, and return only what that step found.

    A step's module is imported here, so that a task loads only the libraries that it needs.
    """
    return import_module(f"forewarn.pipeline.steps.{step.name}").run(plant, night, subject)


def try_step(step: Step, plant: Plant, night: RunState, subject: str) -> RunState:
    """Like `run_step`, but an error is returned as a failure."""
    try:
        return run_step(step, plant, night, subject)
    except Exception as error:
        if not isinstance(error, ForewarnError) and getattr(error, "errno", None) not in _ADVICE:
            logger.exception("%s %s failed", step.name, subject)
        return failure(step, subject, error)


def run_night(
    plant: Plant,
    until: int | None = None,
    steps: Sequence[Step] = STEPS,
    on_start: Callable[[str, str], None] = lambda step, subject: None,
    runner: StepRunner = try_step,
    machines: Collection[str] | None = None,
) -> RunState:
    """Run the steps one after another. If one fails, the others go on. `machines` limits the steps for each machine."""
    night = RunState(until=until)
    with ExitStack() as stack:
        try:
            stack.enter_context(plant.lock("night"))
        except OSError as error:  # nothing can be written, but people must still be told
            night.add(failure(steps[0], "", error))
            steps = [EMAIL] if EMAIL in steps else []
        for step in steps:
            for subject in subjects(step, plant.config, night):
                if machines is not None and step.each == "machines" and subject not in machines:
                    continue
                on_start(step.name, subject)
                night.add(runner(step, plant, night, subject))
    return night


def subjects(step: Step, config: Config, night: RunState) -> list[str]:
    """The machines or models that a step runs for tonight. A step for the whole plant has one empty subject."""
    if step.each is None:
        return [""]
    return list(config.machines) if step.each == "machines" else night.models_to_train


def current_snapshot(plant: Plant, on_start: Callable[[str, str], None]) -> "Snapshot":
    """Take in whatever is new, and return the snapshot. A command that calls this needs no night before it."""
    from forewarn.stores import open_snapshot

    return open_snapshot(plant, run_night(plant, steps=INTAKE, on_start=on_start).snapshot)


def failure(step: Step, subject: str, error: Exception) -> RunState:
    """The result of a step that raised an error."""
    return RunState(failures=[Failure(step=step.name, subject=subject, message=describe(error)[:1000])])


def describe(error: Exception) -> str:
    """An error as a message for users, with the way out where one is known."""
    if isinstance(error, ForewarnError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory. Raise `every`, limit `history`, or `ignore` some sensors."
    if isinstance(error, OSError) and error.errno and (error.errno in _ADVICE or error.filename):
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror}. {_ADVICE.get(error.errno, '')}".strip()
    return f"{type(error).__name__}: {error}"
