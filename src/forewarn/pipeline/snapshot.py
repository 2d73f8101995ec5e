"""The third step: version the clean data of all machines."""

from functools import lru_cache
from pathlib import Path

from forewarn import CONFIG
from forewarn.errors import ForewarnError
from forewarn.plant import Plant
from forewarn.store import versions
from forewarn.store.snapshot import Snapshot
from forewarn_edge.grid import NEVER

_snapshot = lru_cache(maxsize=1)(Snapshot)  # its list of files is read once, not for each machine


def take_snapshot(plant: Plant) -> str:
    with plant.lock("snapshot"), plant.using_clean_data(alone=True):
        last = versions.newest(plant.repository)
        current = last if last and Snapshot(plant.remote, last).matches(plant.repository / versions.DATA) else None
        return versions.take_snapshot(
            plant.repository, plant.config.remote, (plant.root / CONFIG).read_bytes(), current
        )


def open_snapshot(plant: Plant, snapshot: str | None = None, until: int | None = None) -> Snapshot:
    """A snapshot by its id, or the newest."""
    snapshot = snapshot or versions.newest(plant.repository)
    if snapshot is None:
        raise ForewarnError("This plant has no data yet. Run `forewarn run` first.")
    return _snapshot(plant.remote, snapshot, NEVER if until is None else until)


def clean_folder(plant: Plant, machine: str) -> Path:
    return plant.repository / versions.DATA / machine


def commit(plant: Plant, message: str) -> None:
    """Put the history, and what else has changed since the snapshot, into git."""
    with plant.lock("snapshot"):
        versions.commit(plant.repository, message)
