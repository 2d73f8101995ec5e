"""What the plant page, and each model's page, are filled in with."""

from collections import defaultdict
from datetime import UTC, datetime
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from forewarn import CONFIG
from forewarn.commands.feedback import recent_warnings
from forewarn.commands.status import next_night, status
from forewarn.errors import ForewarnError
from forewarn.evaluation.decision import GateResult
from forewarn.plant import Plant
from forewarn.registry.decision_log import DecisionLog, LogEntry
from forewarn.registry.mlflow_registry import Registry
from forewarn.release.channel import versions_in
from forewarn.reporting.machine_problems import SENSOR_KINDS
from forewarn.reporting.open_items import OpenItem
from forewarn.reporting.pages import backtest_page_of, chart_paths, drift_page_of
from forewarn.reporting.periods import ShownPeriod
from forewarn.reporting.record_panels import ENTRIES, RecordPanels
from forewarn.reporting.registry_reader import RegistryReader
from forewarn.reporting.state import ReportState
from forewarn.stores import channel_of, history_of
from forewarn.times import DAY, SECOND, nanoseconds, to_timestamp_ns

MISSED_NIGHTS, MISSED_EVENTS = 3, 15
"""The last so many missed events, from so many nights, are listed."""


def open_plant(folder: Path) -> Plant:
    """The plant in a folder. Its config is parsed again only when it has changed, since a large one takes a second."""
    path = folder / CONFIG
    return _open_plant(folder, path.read_bytes() if path.exists() else b"")


def plant_page_context(plant: Plant, is_paused: bool = False) -> dict[str, Any]:
    """The open items, the next night, and each machine with its devices and models. Troubled machines come first."""
    current, items = status(plant, ask_broker=False), defaultdict(list)
    report, machines = current.reported.report, {}
    for item in current.items:
        items[item.machine].append(item)
    troubled = [name for name in items if name and name in plant.config.machines]
    for name in dict.fromkeys([*troubled, *plant.config.machines]):
        drift_page = drift_page_of(name, report)
        histories = [history_of(plant, model.name) for model in plant.config.models_of(name)]
        machines[name] = {
            "status": current.reported.machine(name).status,
            "newest": current.reported.machine(name).newest,
            "open_items": items[name] + items[None],
            "drift_page": drift_page if (plant.reports / drift_page).exists() else None,
            "devices": current.fleet.at(name),
            "models": [_model_row(history.folder, history.model, history.stamp) for history in histories],
        }
    now = datetime.now(UTC)
    night = next_night(plant, now)
    return {
        "status": current,
        "machines": machines,
        "released": _released_versions(plant),
        "sensor_queries": {item.id: _sensor_query(plant, current.reported, item) for item in current.items},
        "warning_queries": {item.id: _warning_query(plant, item) for item in current.items},
        "charts": chart_paths(plant.reports, report, current.items),
        "next_night": None if is_paused else (to_timestamp_ns(night, UTC), nanoseconds(night - now)),
    }


def model_page_context(plant: Plant, model: str) -> dict[str, Any]:
    """A model's history, recent warnings and lineage. A version that the registry cannot give has no lineage."""
    spec = plant.config.model(model)
    history, registry = history_of(plant, model), RegistryReader(plant, patience=15)
    entries, last_night = history.entries[-ENTRIES:], history.last_night
    budget = spec.detector.training_settings.get("false_warnings_per_day")
    versions, released = {}, _released_versions(plant)
    for role, number in [("champion", history.champion), ("challenger", history.challenger)]:
        if number:
            versions[role] = number, registry.read(f"version {number} of {model}", partial(_tags, model, number))
    return {
        "history": history,
        "released": "unknown" if released is None else released.get(model),
        "open_items": [item for item in status(plant, ask_broker=False).items if item.model == model],
        "versions": versions,
        "warnings": recent_warnings(plant, model),
        "warned_by": last_night and _judged_version(last_night),
        "missed": _missed_events(entries),
        "record": RecordPanels(entries, plant.config.zone, budget).all(),
        "backtest": page if (plant.reports / (page := backtest_page_of(model))).exists() else None,
        "machine": spec.machine_name,
        "shows_seconds": spec.machine.step < 60 * SECOND,
    }


@lru_cache(maxsize=1)
def _open_plant(folder: Path, _config: bytes) -> Plant:
    return Plant.open(folder)


def _missed_events(entries: list[LogEntry]) -> list[tuple[int, int | None]]:
    """The times of the last missed events, newest first, each with the version that missed it."""
    results = [entry.gate_result for entry in entries if entry.gate_result.last_day][-MISSED_NIGHTS:]
    missed = {time: _judged_version(each) for each in results if each.last_day for time in each.last_day.missed}
    return sorted(missed.items(), reverse=True)[:MISSED_EVENTS]


def _judged_version(result: GateResult) -> int | None:
    """The version whose last day a night reports. On a first champion's night, that is the challenger."""
    return result.against or result.challenger


def _released_versions(plant: Plant) -> dict[str, int] | None:
    """The version of each model that devices are offered. None if the releases cannot be read."""
    try:
        return versions_in(channel_of(plant).latest())
    except (ForewarnError, OSError):
        return None


def _sensor_query(plant: Plant, reported: ReportState, item: OpenItem) -> str:
    """For a link to an item's sensor, from well before the trouble began."""
    newest = reported.machine(item.machine or "").newest
    if item.kind not in SENSOR_KINDS or newest is None or item.machine not in plant.config.machines:
        return ""
    end = newest + plant.config.machine(item.machine).step
    period = ShownPeriod(item.since - max(newest - item.since, DAY), end, plant.config.zone)
    return f"?{urlencode({'sensor': item.subject})}&{period.query}"


def _warning_query(plant: Plant, item: OpenItem) -> str:
    """For a link to the newest warning that an item is about, if there is one."""
    try:
        night = history_of(plant, item.model).last_night if item.model in plant.config.models else None
    except ForewarnError:  # a damaged history has an item of its own
        return ""
    if night is None or item.kind not in night.alerts_by_topic:
        return ""
    starts = [warning.start for warning in night.warnings if warning.is_open]
    return f"?version={_judged_version(night)}&at={max(starts)}" if starts else ""


def _tags(model: str, number: int, registry: Registry) -> dict[str, str]:
    return dict(registry.version(model, number).tags)


@lru_cache(maxsize=10_000)
def _model_row(folder: Path, model: str, _stamp: object) -> dict[str, Any]:
    """A model's champion and the last thing that was decided about it. It is kept until the history changes."""
    history = DecisionLog(folder, model)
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
            "is_damaged": False,
        }
    except ForewarnError:
        return {"name": history.model, "last": None, "is_damaged": True}
