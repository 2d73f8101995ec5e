"""What each step of a night does, and how it fails. A step imports its libraries when it runs."""

import logging
from collections.abc import Callable, Collection, Iterable
from importlib import import_module
from typing import TYPE_CHECKING

from forewarn.config import Config
from forewarn.errors import ForewarnError
from forewarn.pipeline.graph import INTAKE, STEPS, TRAINING, Step
from forewarn.plant import Plant
from forewarn.results import Failure, RunState

if TYPE_CHECKING:
    from forewarn.data.store.snapshot import Snapshot

logger = logging.getLogger(__name__)


def run_step(step: Step, plant: Plant, night: RunState, subject: str) -> RunState:
    """Run one step for one machine or model, and return only what that step found.

    A step's module is imported here, so that a task loads only the libraries that it needs.
    """
    return import_module(f"forewarn.pipeline.steps.{step.name}").run(plant, night, subject)


def run_night(
    plant: Plant,
    until: int | None = None,
    steps: Iterable[Step] = STEPS,
    on_start: Callable[[str, str], None] = lambda step, subject: None,
) -> RunState:
    """Run the steps in this process. One that fails is noted, and the others go on."""
    night = RunState(until=until)
    with plant.lock("night"):
        for step in steps:
            for subject in step.subjects(plant.config):
                on_start(step.name, subject)
                try:
                    night.add(run_step(step, plant, night, subject))
                except Exception as error:
                    if not isinstance(error, ForewarnError):
                        logger.exception("%s %s failed", step.name, subject)
                    night.add(failure(step, subject, error))
    return night


def current_snapshot(plant: Plant, on_start: Callable[[str, str], None]) -> "Snapshot":
    """Take in whatever is new first, so that a study needs no night before it."""
    from forewarn.stores import open_snapshot

    return open_snapshot(plant, run_night(plant, steps=INTAKE, on_start=on_start).snapshot)


def failure(step: Step, subject: str, error: Exception) -> RunState:
    message = str(error) if isinstance(error, ForewarnError) else f"{type(error).__name__}: {error}"
    return RunState(failures=[Failure(step=step.name, subject=subject, message=message[:1000])])


def with_lost_tasks(night: RunState, steps: Collection[str], config: Config) -> RunState:
    """A task that was killed could not say so. Count silence as failure."""
    ended, lost = (set(night.ended), ForewarnError("It was stopped before it finished, perhaps for lack of memory."))
    for step in STEPS:
        was_due = step.name in steps and (step is not TRAINING or night.snapshot)
        for subject in step.subjects(config) if was_due else []:
            if (step.name, subject) not in ended:
                night.add(failure(step, subject, lost))
    return night
