"""Reading the registry and the history."""

from datetime import datetime
from typing import Any

from forewarn.pipeline.gate import history_of, registry_of
from forewarn.plant import Plant
from forewarn.registry.history import Entry


def overview(plant: Plant) -> dict[str, dict[str, Any]]:
    """Each model's champion, challenger, last decision and versions."""
    histories = [history_of(plant, name) for name in plant.config.models]
    registry = registry_of(plant) if any(history.challenger for history in histories) else None
    return {
        history.model: {
            "champion": history.champion,
            "challenger": history.challenger,
            "decision": history.standing and history.standing.decision,
            "reason": history.standing and history.standing.reason,
            "versions": registry.describe(history.model) if registry and history.challenger else [],
        }
        for history in histories
    }


def entries(plant: Plant, model: str | None = None) -> list[Entry]:
    """Oldest first."""
    names = [plant.config.model(model).name] if model else plant.config.models
    return sorted((entry for name in names for entry in history_of(plant, name).entries), key=lambda entry: entry.time)


def reigning(plant: Plant, model: str | None, time: datetime) -> list[Entry]:
    """For each model that had a champion at a time, the entry that made it so."""
    crowned: dict[str, Entry] = {}
    for entry in entries(plant, model):
        if entry.time <= time and entry.ruling.decision == "promoted":
            crowned[entry.model] = entry
    return list(crowned.values())
