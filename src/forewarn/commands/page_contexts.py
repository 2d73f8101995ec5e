"""What the plant page, and each model's page, are filled in with."""

from functools import partial
from typing import Any, Literal

from forewarn.commands.feedback import recent_warnings
from forewarn.commands.status import status
from forewarn.errors import ForewarnError
from forewarn.plant import Plant
from forewarn.registry.decision_log import DecisionLog
from forewarn.registry.mlflow_registry import Registry
from forewarn.release.channel import versions_in
from forewarn.reporting.pages import chart_paths, drift_page_of
from forewarn.reporting.registry_reader import RegistryReader
from forewarn.stores import channel_of, history_of
from forewarn.times import SECOND


def plant_page_context(plant: Plant) -> dict[str, Any]:
    """The open items, and each machine with its devices and models."""
    current = status(plant, ask_broker=False)
    report = current.reported.report
    machines = {}
    for name in plant.config.machines:
        drift_page = drift_page_of(name, report)
        machines[name] = {
            "status": current.reported.machine(name).status,
            "drift_page": drift_page if (plant.reports / drift_page).exists() else None,
            "devices": current.fleet.at(name),
            "models": [_model_row(history_of(plant, model.name)) for model in plant.config.models_of(name)],
        }
    return {"status": current, "machines": machines, "charts": chart_paths(plant.reports, report, current.items)}


def model_page_context(plant: Plant, model: str) -> dict[str, Any]:
    """A model's history, recent warnings and lineage. A version that the registry cannot give has no lineage."""
    history, registry = history_of(plant, plant.config.model(model).name), RegistryReader(plant, patience=15)
    versions = {}
    for role, number in [("champion", history.champion), ("challenger", history.challenger)]:
        if number:
            versions[role] = number, registry.read(f"version {number} of {model}", partial(_tags, model, number))
    return {
        "history": history,
        "released": _released_version(plant, model),
        "versions": versions,
        "warnings": recent_warnings(plant, model),
        "shows_seconds": plant.config.model(model).machine.step < 60 * SECOND,
    }


def _released_version(plant: Plant, model: str) -> int | Literal["unknown"] | None:
    """The version that devices are offered."""
    try:
        return versions_in(channel_of(plant).latest()).get(model)
    except (ForewarnError, OSError):
        return "unknown"


def _tags(model: str, number: int, registry: Registry) -> dict[str, str]:
    return dict(registry.version(model, number).tags)


def _model_row(history: DecisionLog) -> dict[str, Any]:
    """A model's champion and the last thing that was decided about it, by the gate or by a person."""
    try:
        decided = (
            each
            for each in reversed(history.entries)
            if each.action != "night" or each.gate_result.decision != "unchanged"
        )
        return {
            "name": history.model,
            "champion": history.champion,
            "last": next(decided, None),
            "is_paused": history.is_rolled_back,
        }
    except ForewarnError:  # a damaged history has an open item
        return {"name": history.model, "champion": None, "last": None, "is_paused": False}
