"""What each step of a night does, and how it fails. A step imports its libraries when it runs."""

import logging
from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING

from forewarn.config import Config
from forewarn.errors import ForewarnError
from forewarn.outcomes import Failure, Night
from forewarn.pipeline.steps import INTAKE, STEPS, TRAINING, Step
from forewarn.plant import Plant

if TYPE_CHECKING:
    from forewarn.store.snapshot import Snapshot

logger = logging.getLogger(__name__)


def ingest(plant: Plant, night: Night, machine: str) -> Night:
    from forewarn.pipeline.ingest import ingest

    return Night(arrivals={machine: ingest(plant, machine)})


def validate(plant: Plant, night: Night, machine: str) -> Night:
    from forewarn.pipeline.told import Told
    from forewarn.pipeline.validate import validate

    return Night(intakes={machine: validate(plant, machine, Told.of(plant).machine(machine).serial)})


def snapshot(plant: Plant, night: Night, _: str) -> Night:
    from forewarn.pipeline.gate import brief
    from forewarn.pipeline.snapshot import take_snapshot

    briefs = {name: brief(plant, model) for name, model in plant.config.models.items()}
    return Night(snapshot=take_snapshot(plant), briefs=briefs)


def drift(plant: Plant, night: Night, machine: str) -> Night:
    from forewarn.pipeline.drift import check_drift

    data = _data(plant, night, machine)
    return Night(drifts={machine: check_drift(plant, machine, data)} if data else {})


def retrain(plant: Plant, night: Night, name: str) -> Night:
    from forewarn.pipeline.records import registry_of
    from forewarn.pipeline.retrain import retrain

    model = plant.config.model(name)
    data = _data(plant, night, model.machine_name)
    return Night(rulings={name: retrain(model, data, night.briefs[name], lambda: registry_of(plant))} if data else {})


def gate(plant: Plant, night: Night, _: str) -> Night:
    from forewarn.pipeline.gate import gate

    gate(plant, night)
    return Night()


def release(plant: Plant, night: Night, _: str) -> Night:
    from forewarn.pipeline.prune import prune
    from forewarn.pipeline.release import release

    published = release(plant)
    prune(plant)
    return Night(release=published)


def email(plant: Plant, night: Night, _: str) -> Night:
    from forewarn.pipeline.report import report

    return Night(summary=report(plant, night))


WORK = {work.__name__: work for work in (ingest, validate, snapshot, drift, retrain, gate, release, email)}
"""Each is given the plant, what the steps that it needs have found, and a machine or model if it runs for each."""


def run_night(
    plant: Plant,
    until: int | None = None,
    steps: Iterable[Step] = STEPS,
    on_start: Callable[[str, str], None] = lambda step, subject: None,
) -> Night:
    """Run the steps in this process. One that fails is noted, and the others go on."""
    night = Night(until=until)
    with plant.lock("night"):
        for step in steps:
            for subject in step.subjects(plant.config):
                on_start(step.name, subject)
                try:
                    night |= WORK[step.name](plant, night, subject)
                except Exception as error:
                    if not isinstance(error, ForewarnError):
                        logger.exception("%s %s failed", step.name, subject)
                    night |= failure(step, subject, error)
    return night


def current_snapshot(plant: Plant, on_start: Callable[[str, str], None]) -> "Snapshot":
    """Take in whatever is new first, so that a study needs no night before it."""
    from forewarn.pipeline.snapshot import open_snapshot

    return open_snapshot(plant, run_night(plant, steps=INTAKE, on_start=on_start).snapshot)


def failure(step: Step, subject: str, error: Exception) -> Night:
    message = str(error) if isinstance(error, ForewarnError) else f"{type(error).__name__}: {error}"
    return Night(failures=[Failure(step=step.name, subject=subject, message=message[:1000])])


def with_lost_tasks(night: Night, steps: Collection[str], config: Config) -> Night:
    """A task that was killed could not say so. Count silence as failure."""
    ended, lost = (set(night.ended), ForewarnError("It was stopped before it finished, perhaps for lack of memory."))
    for step in STEPS:
        was_due = step.name in steps and (step is not TRAINING or night.snapshot)
        for subject in step.subjects(config) if was_due else []:
            if (step.name, subject) not in ended:
                night |= failure(step, subject, lost)
    return night


def _data(plant: Plant, night: Night, machine: str) -> "Snapshot | None":
    """Tonight's snapshot, if it holds anything of the machine. If not, an earlier step has said why."""
    from forewarn.pipeline.snapshot import open_snapshot

    data = open_snapshot(plant, night.snapshot, night.until) if night.snapshot else None
    return data if data and data.contents(machine).rows else None
