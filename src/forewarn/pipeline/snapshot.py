"""The third step: version the clean data of all machines."""

from contextlib import ExitStack
from pathlib import Path

from forewarn.errors import ForewarnError
from forewarn.plant import CONFIG, Plant
from forewarn.store import versions
from forewarn.store.snapshot import Snapshot
from forewarn_edge.grid import NEVER


def take_snapshot(plant: Plant) -> str:
    with ExitStack() as locks:
        for name in ["snapshot", *(f"machine {name}" for name in sorted(plant.config.machines))]:
            locks.enter_context(plant.lock(name))
        return versions.take_snapshot(plant.repository, plant.config.remote, (plant.root / CONFIG).read_bytes())


def open_snapshot(plant: Plant, snapshot: str | None = None, until: int | None = None) -> Snapshot:
    """A snapshot by its id, or the newest."""
    snapshot = snapshot or versions.newest(plant.repository)
    if snapshot is None:
        raise ForewarnError("This plant has no data yet. Run `forewarn run` first.")
    return Snapshot(plant.remote, snapshot, NEVER if until is None else until)


def clean_folder(plant: Plant, machine: str) -> Path:
    return plant.repository / versions.DATA / machine


def commit(plant: Plant, message: str) -> None:
    """Put the history, and what else has changed since the snapshot, into git."""
    with plant.lock("snapshot"):
        versions.commit(plant.repository, message)
