"""The third step: version the clean data of all machines."""

from forewarn import CONFIG
from forewarn.data.store import dvc_repository as versions
from forewarn.data.store.snapshot import Snapshot
from forewarn.pipeline.steps.gate import training_context
from forewarn.plant import Plant
from forewarn.results import RunState
from forewarn.stores import open_snapshot


def run(plant: Plant, night: RunState, _: str) -> RunState:
    """Take the snapshot, and gather what each model's training must know of the plant."""
    contexts = {name: training_context(plant, model) for name, model in plant.config.models.items()}
    return RunState(snapshot=take_snapshot(plant), training_contexts=contexts)


def tonights_snapshot(plant: Plant, night: RunState, machine: str) -> Snapshot | None:
    """The night's snapshot, if it has rows of the machine. If it has none, an earlier step has said why."""
    snapshot = open_snapshot(plant, night.snapshot, night.until) if night.snapshot else None
    return snapshot if snapshot and snapshot.contents(machine).rows else None


def take_snapshot(plant: Plant) -> str:
    with plant.lock("snapshot"), plant.using_clean_data(alone=True):
        last = versions.newest(plant.repository)
        current = last if last and Snapshot(plant.remote, last).matches(plant.repository / versions.DATA) else None
        return versions.take_snapshot(
            plant.repository, plant.config.remote, (plant.root / CONFIG).read_bytes(), current
        )
