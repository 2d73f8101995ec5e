"""The drift step, for one machine."""

from pathlib import Path

import numpy as np

from forewarn.clock import instant, moment
from forewarn.drift.comparison import Comparison
from forewarn.drift.evidence import drifted_sensors
from forewarn.drift.watch import LOOK_BACK, Watch
from forewarn.files import digest, write_atomically
from forewarn.outcomes import Drift
from forewarn.pipeline.label import History, load_history
from forewarn.plant import Plant
from forewarn.store.snapshot import Snapshot
from forewarn_edge.grid import Flags


def check_drift(plant: Plant, name: str, snapshot: Snapshot) -> Drift:
    machine = plant.config.machine(name)
    with plant.lock(f"drift {name}"):
        watch = Watch.load(_path(plant, name))
        fingerprint = digest(snapshot.fingerprint(name), machine.model_dump(include={"running_when", "learn_since"}))
        if watch.fingerprint == fingerprint:
            return watch.drift
        newest = snapshot.newest(name)
        report = plant.reports / "drift" / name / f"{moment(newest):%Y-%m-%d}.html"
        written = []

        def drifted(comparison: Comparison) -> list[str]:
            sensors, html = drifted_sensors(*comparison.profiles, comparison.thresholds)
            write_atomically(report, html.encode())
            written.append(report.relative_to(plant.reports).as_posix())
            return sensors

        overhaul = instant(machine.learn_since, plant.config.zone) if machine.learn_since else 0
        history = load_history(snapshot, name, machine, since=min(newest, max(newest - LOOK_BACK, overhaul)))
        watch.observe(history.rows, _watched(history), drifted)
        watch.fingerprint, watch.drift.report = fingerprint, next(iter(written), None)
        watch.save(_path(plant, name))
        return watch.drift


def known_drift(plant: Plant, name: str) -> Drift:
    return Watch.load(_path(plant, name)).drift


def accept(plant: Plant, name: str) -> Drift:
    """Take a machine's reported changes as normal. Returns what was accepted."""
    plant.config.machine(name)
    with plant.lock(f"drift {name}"):
        watch = Watch.load(_path(plant, name))
        accepted = watch.drift
        if accepted.findings:
            watch.accept()
            watch.save(_path(plant, name))
        return accepted


def _watched(history: History) -> Flags:
    """A machine whose `running_when` sensor has died would otherwise pass for stopped."""
    rule = history.running_when
    return history.running | np.isnan(history.rows.held(rule.sensor)) if rule else history.running


def _path(plant: Plant, name: str) -> Path:
    return plant.store / "drift" / f"{name}.json"
