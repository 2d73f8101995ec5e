"""Where a plant keeps each thing: its archive, snapshots, history, registry, releases and drift state."""

from functools import lru_cache
from pathlib import Path

from forewarn.data.store import dvc_repository
from forewarn.data.store.archive import LEDGER_COPY, Archive
from forewarn.data.store.remote import copy_missing
from forewarn.data.store.renames import Renames
from forewarn.data.store.snapshot import Snapshot
from forewarn.drift.results import Drift
from forewarn.drift.state import DriftState
from forewarn.errors import ForewarnError
from forewarn.plant import Plant
from forewarn.registry.decision_log import DecisionLog
from forewarn.registry.mlflow_registry import Registry
from forewarn.release.channel import Channel
from forewarn.release.keys import Keys
from forewarn.release.publisher import Publisher
from forewarn_edge.grid import FAR_FUTURE
from forewarn_edge.manifest import sha256_of

_snapshot = lru_cache(maxsize=2)(Snapshot)  # its list of files is read once, not for each machine


def archive_of(plant: Plant, machine: str) -> Archive:
    """A machine's ledger and archived files."""
    ledger = plant.repository / "ledgers" / f"{machine}.json"
    return Archive(ledger, f"{plant.remote}/originals/{machine}", plant.store / "cache" / machine)


def clean_folder(plant: Plant, machine: str) -> Path:
    """The folder of a machine's clean table, from which snapshots are taken."""
    return plant.repository / dvc_repository.DATA / machine


def open_snapshot(plant: Plant, snapshot: str | None = None, until: int | None = None) -> Snapshot:
    """A snapshot by its id, or the newest."""
    snapshot = snapshot or dvc_repository.newest_snapshot(plant.repository)
    if snapshot is None:
        raise ForewarnError("This plant has no data yet. Run `forewarn run` first.")
    former_names = tuple(Renames.load(renames_path(plant)).former_names)
    return _snapshot(plant.remote, snapshot, FAR_FUTURE if until is None else until, former_names)


def renames_path(plant: Plant) -> Path:
    """The file of the machines' former names."""
    return plant.repository / "renames.json"


def follow_remote(plant: Plant) -> None:
    """Start using the config's `remote`. If it has changed, the archive and the snapshots are copied there first."""
    if dvc_repository.configured_remote(plant.repository) == plant.remote:
        return
    with plant.lock("snapshot"):
        before = dvc_repository.configured_remote(plant.repository)
        if before and before != plant.remote:
            try:
                for folder in ("originals", "files"):
                    copy_missing(f"{before}/{folder}", f"{plant.remote}/{folder}", plant.store)
            except Exception as error:  # each storage raises its own
                raise ForewarnError(
                    f"`remote` has changed, but {before} could not be copied to {plant.remote}: {error}. If the old "
                    f"one is gone for good, delete {plant.repository / '.dvc' / 'config'} and run again."
                ) from error
            for last_uploaded in plant.store.glob(f"cache/*/{LEDGER_COPY}"):
                last_uploaded.unlink()
        dvc_repository.configure_remote(plant.repository, plant.remote)


def commit(plant: Plant, message: str) -> None:
    """Put the history, and what else has changed since the snapshot, into git."""
    with plant.lock("snapshot"):
        dvc_repository.commit(plant.repository, message)


def history_of(plant: Plant, model: str) -> DecisionLog:
    """A model's history of decisions."""
    return DecisionLog(plant.repository / "history", model)


def registry_of(plant: Plant) -> Registry:
    """The MLflow server that the config names, or else the plant's own registry."""
    if not plant.config.registry:
        plant.prepare()
    return Registry(plant.store / "registry", plant.config.registry)


def channel_of(plant: Plant) -> Channel:
    """Where devices pull releases from."""
    return Channel(plant.config.releases, plant.root)


def keys_of(plant: Plant) -> Keys:
    """The keys that sign releases."""
    return Keys(plant.store / "keys")


def publisher_of(plant: Plant) -> Publisher:
    """What the plant has released, and the means to release more."""
    return Publisher(channel_of(plant), keys_of(plant), plant.repository / "releases.json")


def bundle_of(plant: Plant, model: str, version: int, publisher: Publisher | None = None) -> bytes:
    """A version's bundle, from the releases or else the registry. No other bundle than the one judged is returned."""
    publisher = publisher or publisher_of(plant)
    sha256 = history_of(plant, model).sha256_of(version) or publisher.sha256_of(model, version)
    if sha256 and (released := publisher.channel.bundle(sha256)):
        return released
    onnx = registry_of(plant).bundle(model, version)
    if sha256 and sha256_of(onnx) != sha256:
        raise ForewarnError(f"Version {version} of {model} in the registry is not the bundle that the gate judged.")
    return onnx


def drift_path(plant: Plant, machine: str) -> Path:
    """The file of a machine's drift state."""
    return plant.repository / "drift" / f"{machine}.json"


def known_drift(plant: Plant, machine: str) -> Drift:
    """What the last drift check of a machine found."""
    return DriftState.load(drift_path(plant, machine)).drift
