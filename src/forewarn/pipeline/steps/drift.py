"""The drift step, for one machine."""

import logging
from dataclasses import replace
from functools import partial

import numpy as np

from forewarn.config import Machine
from forewarn.data.machine_data import MachineData, load_machine_data, load_thinned, running_rule
from forewarn.data.store.bounded_reads import every_nth, joined
from forewarn.data.store.snapshot import Snapshot
from forewarn.detectors.protocol import kind_of
from forewarn.drift.comparison import Comparison
from forewarn.drift.evidently_report import drifted_sensors, evidently_page
from forewarn.drift.monitor import DriftMonitor, Observation
from forewarn.drift.results import Drift
from forewarn.drift.running import with_false_stop
from forewarn.hashing import short_hash
from forewarn.pipeline.steps.snapshot import tonights_snapshot
from forewarn.plant import Plant
from forewarn.results import RunState
from forewarn.stores import drift_path
from forewarn.times import DAY, to_datetime, to_timestamp_ns
from forewarn_edge.cleaning import name_key
from forewarn_edge.files import write_atomically
from forewarn_edge.grid import Mask, SensorFrame
from forewarn_edge.running import running as running_rows

logger = logging.getLogger(__name__)
THINNED_DAYS = 8
THINNED_ROWS = 20_000
"""A machine that works in cycles sends millions of rows a day. So many of each of so many days show an outage."""


def run(plant: Plant, night: RunState, machine: str) -> RunState:
    """Check one machine's last day for drift."""
    snapshot = tonights_snapshot(plant, night, machine)
    return RunState(drifts={machine: check_drift(plant, machine, snapshot)} if snapshot else {})


def check_drift(plant: Plant, name: str, snapshot: Snapshot) -> Drift:
    """Judge a machine's last day and store the result. If nothing is new, the stored result is returned."""
    settings = plant.config.machine(name).model_dump(include={"running_when", "learn_since"})
    inputs_hash = short_hash(snapshot.inputs_hash(name), settings)
    with plant.lock(f"drift {name}"):
        monitor = DriftMonitor.load(drift_path(plant, name))
        if monitor.inputs_hash == inputs_hash:
            return monitor.drift
        before = monitor.drift.model_copy()
        comparison = observe(plant, name, snapshot, monitor)
        monitor.inputs_hash = inputs_hash
        monitor.drift.report = _evidently_report(plant, name, comparison, monitor, before)
        monitor.save(drift_path(plant, name))
        return monitor.drift


def observe(plant: Plant, name: str, snapshot: Snapshot, monitor: DriftMonitor) -> Comparison | None:
    """Show the monitor a machine's rows. Nothing is stored."""
    machine, newest = plant.config.machine(name), snapshot.newest(name)
    since = monitor.needs_rows_since(newest)
    if machine.learn_since:
        overhaul = to_timestamp_ns(machine.learn_since, plant.config.zone)
        since = min(newest, max(since, overhaul))
        monitor.forget_changes_before(overhaul)
    monitor.forget_sensors(partial(_has_left_config, machine))
    kinds = [kind_of(model, snapshot) for model in plant.config.models_of(name)]
    kinds = [kind for kind in kinds if kind.has_drift_signals or kind.needs_drift_on_readings]
    if kinds and all(kind.has_drift_signals for kind in kinds):
        meters = [machine.spelled(sensor) for sensor in kinds[0].model.detector.sensors]
        readings, running = _thinned(snapshot, name, machine, since)
        observation = Observation(readings, running, partial(kinds[0].drift_signals, since), meters)
    else:
        data = load_thinned(snapshot, name, machine, since)
        observation = Observation(data.rows, _may_be_running(data))
    return monitor.observe(observation, drifted_sensors) if len(observation.readings) else None


def _has_left_config(machine: Machine, sensor: str) -> bool:
    return (
        name_key(sensor) in map(name_key, [*machine.ignore, *machine.label_columns])
        or machine.spelled(sensor) != sensor
    )


def _may_be_running(data: MachineData) -> Mask:
    """A machine whose `running_when` sensor has died or stuck must not pass for stopped."""
    rule = running_rule(data.machine)
    if rule is None:
        return data.running
    if rule.sensor not in data.rows.sensors:
        return np.ones(len(data.rows), bool)
    by_rule = running_rows(data.rows, rule)
    in_doubt = (with_false_stop(data.rows, by_rule, rule.sensor) & ~by_rule) | np.isnan(data.rows.held(rule.sensor))
    return data.running | in_doubt


def _thinned(snapshot: Snapshot, name: str, machine: Machine, since: int) -> tuple[SensorFrame, Mask]:
    """Evenly spaced rows of the last days that have any, and whether the machine ran in each."""
    days: list[SensorFrame] = []
    running = np.empty(0, bool)
    for end in range(snapshot.newest(name), max(since, snapshot.oldest(name)) - 1, -DAY):
        data = load_machine_data(replace(snapshot, until=end + 1), name, machine, end + 1 - DAY)
        if rows := data.rows:
            at = every_nth(rows.steps, 1 + len(rows) // THINNED_ROWS)
            sensors = {sensor: values[at] for sensor, values in rows.sensors.items()}
            days.insert(0, replace(rows, steps=rows.steps[at], sensors=sensors))
            running = np.concatenate([_may_be_running(data)[at], running])
        if len(days) == THINNED_DAYS:
            break
    no_rows = SensorFrame(np.empty(0, np.int64), {}, machine.step, machine.stale_steps)
    return joined([no_rows, *days]), running


def _evidently_report(
    plant: Plant, name: str, comparison: Comparison | None, monitor: DriftMonitor, before: Drift
) -> str | None:
    """The path of Evidently's page on the findings. It is large, so it is written only when they have changed."""
    findings = monitor.drift.findings
    if not findings:
        return None
    known = {(each.sensor, each.symptom, each.since) for each in before.findings}
    if before.report and known == {(each.sensor, each.symptom, each.since) for each in findings}:
        return before.report
    path = f"drift/{name}/{to_datetime(monitor.newest):%Y-%m-%d}.html"
    try:
        if comparison is None or (page := evidently_page(comparison, findings)) is None:
            return None
        write_atomically(plant.reports / path, page.encode())
    except Exception:  # the findings matter more than this page
        logger.exception("Evidently's report on %s could not be made.", name)
        return None
    return path
