"""The snapshot step: version the clean data of all machines."""

import logging
import shutil
from contextlib import suppress
from shlex import quote

from forewarn import CONFIG
from forewarn.data.store import dvc_repository
from forewarn.data.store.remote import mend_snapshot_listing, push_missing
from forewarn.data.store.snapshot import Snapshot
from forewarn.errors import ForewarnError
from forewarn.pipeline.steps.gate import training_context
from forewarn.plant import Plant
from forewarn.reporting.state import ReportState
from forewarn.results import Problem, RunState
from forewarn.stores import archive_of, follow_remote, open_snapshot

logger = logging.getLogger(__name__)


def run(plant: Plant, night: RunState, _: str) -> RunState:
    """Take the snapshot, and gather what each model's training must know of the plant."""
    problems = _machines_that_left(plant)
    snapshot = take_snapshot(plant)
    models = {} if night.has_failed("registry") else plant.config.models
    contexts = {name: training_context(plant, model) for name, model in models.items()}
    return RunState(snapshot=snapshot, training_contexts=contexts, models_to_train=list(models), problems=problems)


def tonights_snapshot(plant: Plant, night: RunState, machine: str) -> Snapshot | None:
    """The night's snapshot, if it has rows of the machine. If it has none, an earlier step has said why."""
    snapshot = open_snapshot(plant, night.snapshot, night.until) if night.snapshot else None
    return snapshot if snapshot and snapshot.contents(machine).rows else None


def take_snapshot(plant: Plant) -> str:
    """Version the clean tables of the config's machines, and return the snapshot's id."""
    follow_remote(plant)
    folder = plant.repository / dvc_repository.DATA
    with plant.lock("snapshot"), plant.using_clean_data(alone=True):
        for path in folder.glob("*/"):
            if path.name not in plant.config.machines:
                shutil.rmtree(path)  # it is built again from the archive if the machine comes back
        last = dvc_repository.newest_snapshot(plant.repository)
        if last:
            mend_snapshot_listing(plant.repository, plant.remote, last)
        current = last if last and Snapshot(plant.remote, last).matches(folder) else None
        snapshot = dvc_repository.take_snapshot(plant.repository, (plant.root / CONFIG).read_bytes(), current)
        for name in push_missing(plant.repository, plant.remote, snapshot):
            logger.warning("%s was missing or cut short in %s, and was pushed again.", name, plant.remote)
        return snapshot


def _machines_that_left(plant: Plant) -> list[Problem]:
    """The machines that had rows at the last report, and are no longer in the config."""
    problems = []
    with suppress(ForewarnError):  # there is no earlier snapshot, or it is damaged
        earlier = open_snapshot(plant, ReportState.of(plant).snapshot)
        for name in sorted({file.partition("/")[0] for file in earlier.files} - plant.config.machines.keys()):
            if (rows := earlier.contents(name).rows) and archive_of(plant, name).ledger.versions:
                message = (
                    f"{name} is no longer in the config, so its {rows:,} rows are not used. They stay in the archive."
                )
                advice = f"If it has a new name, run `forewarn rename {quote(name)} NEW`."
                problems.append(
                    Problem(
                        step="snapshot", kind="machine_left", subject=name, message=message, advice=advice, once=True
                    )
                )
    return problems
