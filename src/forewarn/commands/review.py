"""Reading the registry and the history."""

from datetime import datetime
from typing import Any

from forewarn.plant import Plant
from forewarn.registry.decision_log import LogEntry
from forewarn.release.channel import versions_in
from forewarn.reporting.devices import fleet_of
from forewarn.stores import channel_of, history_of, registry_of


def overview(plant: Plant) -> dict[str, dict[str, Any]]:
    """Each model's champion, challenger, last decision and versions."""
    histories = [history_of(plant, name) for name in plant.config.models]
    registry = registry_of(plant) if any(history.challenger for history in histories) else None
    fleet = fleet_of(plant)[0]
    return {
        history.model: {
            "champion": history.champion,
            "challenger": history.challenger,
            "decision": history.last_decision and history.last_decision.decision,
            "reason": history.last_decision and history.last_decision.reason,
            "devices": fleet.versions_of(history.model),
            "versions": registry.describe(history.model) if registry and history.challenger else [],
        }
        for history in histories
    }


def entries(plant: Plant, model: str | None = None) -> list[LogEntry]:
    """The history of one model, or of all, oldest first."""
    names = [plant.config.model(model).name] if model else plant.config.models
    return sorted((entry for name in names for entry in history_of(plant, name).entries), key=lambda entry: entry.time)


def champions_at(plant: Plant, model: str | None, time: datetime) -> list[LogEntry]:
    """For each model that had a champion at a time, the entry that made it so."""
    promotions: dict[str, LogEntry] = {}
    for entry in entries(plant, model):
        if entry.time > time:
            break
        earlier = promotions.get(entry.model)
        if entry.champion is None:
            promotions.pop(entry.model, None)
        elif earlier is None or earlier.champion != entry.champion or entry.gate_result.decision == "promoted":
            promotions[entry.model] = entry
    return list(promotions.values())


def on_devices(plant: Plant, model: str, time: datetime) -> dict[str, int]:
    """The version of a model that each of its machine's devices was running at a time."""
    fleet, channel = fleet_of(plant, refresh=False)[0], channel_of(plant)
    machine, releases = plant.config.model(model).machine_name, fleet.running_at(time.timestamp())
    versions = {
        name: versions_in(channel.manifest(f"{number:06}.json")).get(model) for name, number in releases.items()
    }
    return {name: version for name, version in versions.items() if version and machine in fleet.ever[name].machines}
