"""Where a plant keeps its history, its registry and what it knows of drift."""

from functools import lru_cache
from pathlib import Path

from forewarn.data.store import dvc_repository as versions
from forewarn.data.store.archive import Archive
from forewarn.data.store.snapshot import Snapshot
from forewarn.drift.results import Drift
from forewarn.drift.state import DriftState
from forewarn.errors import ForewarnError
from forewarn.plant import Plant
from forewarn.registry.decision_log import DecisionLog
from forewarn.registry.mlflow_registry import Registry
from forewarn.release.channel import Channel
from forewarn.release.keys import Keys
from forewarn_edge.grid import FAR_FUTURE


def history_of(plant: Plant, model: str) -> DecisionLog:
    return DecisionLog(plant.repository / "history", model)


def registry_of(plant: Plant) -> Registry:
    if not plant.config.registry:
        plant.prepare()
    return Registry(plant.store / "registry", plant.config.registry)


def drift_path(plant: Plant, machine: str) -> Path:
    return plant.repository / "drift" / f"{machine}.json"


def known_drift(plant: Plant, machine: str) -> Drift:
    return DriftState.load(drift_path(plant, machine)).drift


def channel_of(plant: Plant) -> Channel:
    return Channel(plant.config.releases, plant.root)


def keys_of(plant: Plant) -> Keys:
    return Keys(plant.store / "keys")


def archive_of(plant: Plant, machine: str) -> Archive:
    ledger = plant.repository / "ledgers" / f"{machine}.json"
    return Archive(ledger, f"{plant.remote}/originals/{machine}", plant.store / "cache" / machine)


_snapshot = lru_cache(maxsize=1)(Snapshot)  # its list of files is read once, not for each machine


def open_snapshot(plant: Plant, snapshot: str | None = None, until: int | None = None) -> Snapshot:
    """A snapshot by its id, or the newest."""
    snapshot = snapshot or versions.newest(plant.repository)
    if snapshot is None:
        raise ForewarnError("This plant has no data yet. Run `forewarn run` first.")
    return _snapshot(plant.remote, snapshot, FAR_FUTURE if until is None else until)


def clean_folder(plant: Plant, machine: str) -> Path:
    return plant.repository / versions.DATA / machine


def commit(plant: Plant, message: str) -> None:
    """Put the history, and what else has changed since the snapshot, into git."""
    with plant.lock("snapshot"):
        versions.commit(plant.repository, message)


def bundle_of(plant: Plant, model: str, version: int) -> bytes:
    """The bundle of a version."""
    return registry_of(plant).bundle(model, version)
