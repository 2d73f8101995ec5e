"""Reading the registry and the history."""

from datetime import datetime
from typing import Any

from forewarn.commands.feedback import recent_warnings
from forewarn.plant import Plant
from forewarn.registry.decision_log import LogEntry
from forewarn.release.channel import versions_in
from forewarn.reporting.devices import fleet_of
from forewarn.reporting.state import ReportState
from forewarn.stores import channel_of, history_of, known_drift, registry_of


def overview(plant: Plant) -> dict[str, dict[str, Any]]:
    """Each model's champion, challenger, last decision and versions."""
    histories = [history_of(plant, name) for name in plant.config.models]
    registry = registry_of(plant) if any(history.challenger for history in histories) else None
    devices = fleet_of(plant)[0].devices
    return {
        history.model: {
            "champion": history.champion,
            "challenger": history.challenger,
            "decision": history.last_decision and history.last_decision.decision,
            "reason": history.last_decision and history.last_decision.reason,
            "devices": {
                name: each.versions[history.model] for name, each in devices.items() if history.model in each.versions
            },
            "versions": registry.describe(history.model) if registry and history.challenger else [],
        }
        for history in histories
    }


def entries(plant: Plant, model: str | None = None) -> list[LogEntry]:
    """Oldest first."""
    names = [plant.config.model(model).name] if model else plant.config.models
    return sorted((entry for name in names for entry in history_of(plant, name).entries), key=lambda entry: entry.time)


def champions_at(plant: Plant, model: str | None, time: datetime) -> list[LogEntry]:
    """For each model that had a champion at a time, the entry that made it so."""
    crowned: dict[str, LogEntry] = {}
    for entry in entries(plant, model):
        if entry.time <= time and entry.gate_result.decision == "promoted":
            crowned[entry.model] = entry
    return list(crowned.values())


def on_devices(plant: Plant, model: str, time: datetime) -> dict[str, int]:
    """The version of a model that each of its machine's devices was running at a time."""
    fleet, channel = fleet_of(plant, refresh=False)[0], channel_of(plant)
    machine, releases = plant.config.model(model).machine_name, fleet.running_at(time.timestamp())
    versions = {
        name: versions_in(channel.manifest(f"{number:06}.json")).get(model) for name, number in releases.items()
    }
    return {name: version for name, version in versions.items() if version and machine in fleet.devices[name].machines}


def at_a_glance(plant: Plant) -> dict[str, Any]:
    reported, devices = ReportState.of(plant), fleet_of(plant, refresh=False)[0].devices.values()
    machines = [
        {
            "name": name,
            "status": reported.machine(name).status,
            "drift": known_drift(plant, name),
            "devices": [device for device in devices if name in device.machines],
            "models": [history_of(plant, model.name) for model in plant.config.models_of(name)],
        }
        for name in plant.config.machines
    ]
    return {"reported": reported, "machines": machines}


def in_depth(plant: Plant, model: str) -> dict[str, Any]:
    history = history_of(plant, plant.config.model(model).name)
    roles = {"champion": history.champion, "challenger": history.challenger}
    versions = {role: registry_of(plant).version(model, number) for role, number in roles.items() if number}
    return {"history": history, "versions": versions, "warnings": recent_warnings(plant, model)}
