"""The drift step, for one machine."""

import numpy as np

from forewarn.data.machine_data import load_machine_data
from forewarn.data.store.snapshot import Snapshot
from forewarn.detectors.protocol import kind_of
from forewarn.drift.comparison import Comparison
from forewarn.drift.evidently_report import drifted_sensors
from forewarn.drift.monitor import LOOK_BACK, DriftMonitor
from forewarn.drift.results import Drift
from forewarn.hashing import short_hash
from forewarn.pipeline.steps.snapshot import tonights_snapshot
from forewarn.plant import Plant
from forewarn.results import RunState
from forewarn.stores import drift_path
from forewarn.times import to_datetime, to_timestamp_ns
from forewarn_edge.files import write_atomically
from forewarn_edge.grid import Mask, SensorFrame


def run(plant: Plant, night: RunState, machine: str) -> RunState:
    """Check one machine's last day for drift."""
    snapshot = tonights_snapshot(plant, night, machine)
    return RunState(drifts={machine: check_drift(plant, machine, snapshot)} if snapshot else {})


def check_drift(plant: Plant, name: str, snapshot: Snapshot) -> Drift:
    machine = plant.config.machine(name)
    with plant.lock(f"drift {name}"):
        monitor = DriftMonitor.load(drift_path(plant, name))
        inputs_hash = short_hash(
            snapshot.inputs_hash(name), machine.model_dump(include={"running_when", "learn_since"})
        )
        if monitor.inputs_hash == inputs_hash:
            return monitor.drift
        newest = snapshot.newest(name)
        report = plant.reports / "drift" / name / f"{to_datetime(newest):%Y-%m-%d}.html"
        written = []

        def drifted(comparison: Comparison) -> list[str]:
            sensors, html = drifted_sensors(comparison.profiles[0], comparison.today, comparison.thresholds)
            write_atomically(report, html.encode())
            written.append(report.relative_to(plant.reports).as_posix())
            return sensors

        overhaul = to_timestamp_ns(machine.learn_since, plant.config.zone) if machine.learn_since else 0
        rows, running = _watched(plant, name, snapshot, since=min(newest, max(newest - LOOK_BACK, overhaul)))
        if len(rows):
            monitor.observe(rows, running, drifted)
        monitor.inputs_hash, monitor.drift.report = inputs_hash, next(iter(written), None)
        monitor.save(drift_path(plant, name))
        return monitor.drift


def _watched(plant: Plant, name: str, snapshot: Snapshot, since: int) -> tuple[SensorFrame, Mask]:
    """The rows to judge: a machine that works in cycles is judged by them."""
    kinds = [kind_of(model, snapshot) for model in plant.config.models_of(name)]
    if kinds and all(kind.has_drift_signals for kind in kinds):
        rows = kinds[0].drift_signals(since)
        return rows, np.ones(len(rows), bool)
    machine_data = load_machine_data(snapshot, name, plant.config.machine(name), since)
    rule = machine_data.running_when
    # A machine whose `running_when` sensor has died would otherwise pass for stopped.
    return machine_data.rows, machine_data.running | np.isnan(
        machine_data.rows.held(rule.sensor)
    ) if rule else machine_data.running
