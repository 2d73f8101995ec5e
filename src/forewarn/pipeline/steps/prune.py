"""Deleting what has aged past `keep`. What was once released stays, with the report of its night."""

import logging
import math
import shutil
from datetime import UTC, datetime
from pathlib import Path

from forewarn.plant import Plant
from forewarn.registry.decision_log import DecisionLog
from forewarn.results import RunState
from forewarn.stores import history_of, registry_of
from forewarn.wording import counted

logger = logging.getLogger(__name__)


def run(plant: Plant, night: RunState, _: str) -> RunState:
    """Delete old reports, and old versions that never became the champion."""
    oldest = datetime.now(UTC) - plant.config.keep
    histories = [history_of(plant, model) for model in plant.config.models]
    versions = reports = 0
    if not night.has_failed("registry"):
        versions = sum(_prune_versions(plant, history, oldest) for history in histories)
    promotions = {
        f"{entry.time.astimezone(plant.config.zone):%Y-%m-%d}"
        for history in histories
        for entry in history.entries
        if entry.gate_result.decision == "promoted"
    }
    for path in [
        *plant.reports.glob("????-??-??-*"),
        *plant.reports.glob("drift/*/*"),
        *plant.reports.glob("outbox/*"),
        *plant.reports.glob("quality/*/????-??-??-*"),
    ]:
        written = datetime.fromtimestamp(path.stat().st_mtime, UTC)
        if written < oldest and f"{written.astimezone(plant.config.zone):%Y-%m-%d}" not in promotions:
            _delete(path)
            reports += 1
    _prune_timelines(plant.reports, oldest.timestamp())
    deleted = f"{counted(versions, 'version')} and {counted(reports, 'report')}"
    logger.info("Deleted %s from before %s.", deleted, oldest.date())
    return RunState()


def _prune_timelines(reports: Path, oldest: float) -> None:
    """Reports share a machine's timeline until the next one is drawn, so it stays while any of those does."""
    kept_reports = [path.stat().st_mtime for path in reports.glob("????-??-??-*")]
    for folder in reports.glob("timelines/*"):
        until = math.inf
        for drawn, path in sorted(((path.stat().st_mtime, path) for path in folder.glob("*")), reverse=True):
            if drawn < oldest and not any(drawn <= written < until for written in kept_reports):
                _delete(path)
            until = drawn


def _prune_versions(plant: Plant, history: DecisionLog, oldest: datetime) -> int:
    """Returns how many were deleted. The other candidates of a champion's night are the evidence for it, and stay."""
    kept = {history.challenger, *(entry.champion for entry in history.entries)}
    losers = {entry.gate_result.challenger for entry in history.entries if entry.time < oldest} - kept - {None}
    if not losers or not losers & (registry := registry_of(plant)).numbers(history.model):
        return 0
    versions, deleted = registry.versions(history.model), 0
    kept |= set(registry.aliases(history.model).values())
    nights = {version.tags.get("fingerprint") for version in versions if int(version.version) in kept} | {None}
    for version in versions:
        if version.tags.get("fingerprint") not in nights and version.creation_timestamp / 1000 < oldest.timestamp():
            registry.delete(version)
            _delete(plant.reports / "models" / history.model / str(version.version))
            deleted += 1
    return deleted


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
