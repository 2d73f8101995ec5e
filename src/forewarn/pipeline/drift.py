"""The drift step, for one machine."""

from typing import Any

import numpy as np

from forewarn.clock import instant, moment
from forewarn.config import CycleLeak, ModelSpec
from forewarn.drift.comparison import Comparison
from forewarn.drift.evidence import drifted_sensors
from forewarn.drift.watch import LOOK_BACK, Watch
from forewarn.files import digest
from forewarn.outcomes import Drift
from forewarn.pipeline.label import load_history
from forewarn.pipeline.records import drift_path
from forewarn.plant import Plant
from forewarn.store.snapshot import Snapshot
from forewarn_edge.files import write_atomically
from forewarn_edge.grid import Flags, Rows


def check_drift(plant: Plant, name: str, snapshot: Snapshot) -> Drift:
    machine = plant.config.machine(name)
    with plant.lock(f"drift {name}"):
        watch = Watch.load(drift_path(plant, name))
        fingerprint = digest(snapshot.fingerprint(name), machine.model_dump(include={"running_when", "learn_since"}))
        if watch.fingerprint == fingerprint:
            return watch.drift
        newest = snapshot.newest(name)
        report = plant.reports / "drift" / name / f"{moment(newest):%Y-%m-%d}.html"
        written = []

        def drifted(comparison: Comparison) -> list[str]:
            sensors, html = drifted_sensors(comparison.profiles[0], comparison.today, comparison.thresholds)
            write_atomically(report, html.encode())
            written.append(report.relative_to(plant.reports).as_posix())
            return sensors

        overhaul = instant(machine.learn_since, plant.config.zone) if machine.learn_since else 0
        rows, running = _watched(plant, name, snapshot, since=min(newest, max(newest - LOOK_BACK, overhaul)))
        if len(rows):
            watch.observe(rows, running, drifted)
        watch.fingerprint, watch.drift.report = fingerprint, next(iter(written), None)
        watch.save(drift_path(plant, name))
        return watch.drift


def accept(plant: Plant, name: str) -> Drift:
    """Take a machine's reported changes as normal. Returns what was accepted."""
    plant.config.machine(name)
    with plant.lock(f"drift {name}"):
        watch = Watch.load(drift_path(plant, name))
        accepted = watch.drift
        if accepted.findings:
            watch.accept()
            watch.save(drift_path(plant, name))
        return accepted


def _watched(plant: Plant, name: str, snapshot: Snapshot, since: int) -> tuple[Rows, Flags]:
    """The rows to judge: a machine that works in cycles is judged by them."""
    models: list[ModelSpec[Any]] = list(plant.config.models_of(name))
    if models and all(isinstance(model.detector, CycleLeak) for model in models):
        from forewarn.pipeline.cycles import cycle_features  # SciPy is slow to import

        rows = cycle_features(models[0], snapshot, since)
        return rows, np.ones(len(rows), bool)
    history = load_history(snapshot, name, plant.config.machine(name), since)
    rule = history.running_when
    # A machine whose `running_when` sensor has died would otherwise pass for stopped.
    return history.rows, history.running | np.isnan(history.rows.held(rule.sensor)) if rule else history.running
