"""Where a plant keeps its history, its registry and what it knows of drift."""

from pathlib import Path

from forewarn.drift.memory import Memory
from forewarn.outcomes import Drift
from forewarn.plant import Plant
from forewarn.registry.history import History
from forewarn.registry.versions import Registry


def history_of(plant: Plant, model: str) -> History:
    return History(plant.repository / "history", model)


def registry_of(plant: Plant) -> Registry:
    if not plant.config.registry:
        plant.prepare()
    return Registry(plant.store / "registry", plant.config.registry)


def drift_path(plant: Plant, machine: str) -> Path:
    return plant.repository / "drift" / f"{machine}.json"


def known_drift(plant: Plant, machine: str) -> Drift:
    return Memory.load(drift_path(plant, machine)).drift
