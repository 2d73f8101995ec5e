"""How often drift is reported wrongly, and how often a bad sensor is named.

Faults are planted in the simulated compressor and press.
"""

import sys
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from benchmarks.measure import Result, at_least, at_most
from benchmarks.real import ingested, plant_with, rows_of
from forewarn.data.machine_data import load_machine_data
from forewarn.drift.monitor import DriftMonitor, Observation
from forewarn.pipeline.graph import INTAKE
from forewarn.pipeline.runner import run_night
from forewarn.pipeline.steps.drift import observe
from forewarn.simulate.compressor import compressor
from forewarn.simulate.cylinders import cylinders
from forewarn.stores import open_snapshot
from forewarn.times import DAY, to_datetime

SEEDS = (101, 102, 103)
FAULTS = {
    "a dead sensor": (lambda values, sigma, days: values * np.nan, 1, 0.99),
    "a stuck sensor": (lambda values, sigma, days: np.full_like(values, values[0]), 1, 0.99),
    "a change of unit (x 14.5)": (lambda values, sigma, days: values * 14.5, 1, 0.99),
    "an offset of 2 sigma": (lambda values, sigma, days: values + 2 * sigma, 1, 0.95),
    "creep of 0.1 sigma a day": (lambda values, sigma, days: values + 0.1 * sigma * days, 30, 0.95),
}
SUDDEN_FAULTS = list(FAULTS)[:3]
PRESS_DAYS, PRESS_CYCLES = 60, 40


@dataclass(frozen=True)
class Night:
    findings: list
    new: list
    by_default: bool | None
    """Whether Evidently's default threshold of 0.1 would have flagged a sensor. None if nothing was compared."""


def run():
    yield from compressors()
    yield from presses()
    yield from real_machines()


def compressors():
    healthy = [rows_of(compressor(128, seed)) for seed in SEEDS]
    judged = [night for rows in healthy for night in nights(rows, range(28, 128), motor_runs)]
    flagged = np.mean([bool(night.findings) for night in judged])
    beside = f"Evidently's default: {np.mean([bool(night.by_default) for night in judged]):.0%}"
    yield at_most(f"share of {len(judged)} healthy simulated nights flagged", flagged, 0.02, beside, 3)
    for what, (spoil, patience, floor) in FAULTS.items():
        named = [
            trial(rows, sensor, 28 + 2 * place, spoil, patience)
            for rows in healthy[: 3 if patience == 1 else 1]
            for place, sensor in enumerate(rows.sensors)
            if sensor != "run_hours"
        ]
        when = "that night" if patience == 1 else f"within {patience} nights"
        yield at_least(f"{what}: named {when}", np.mean(named), floor)


def presses():
    """A recording of some cycles each day, through ingestion and the drift step."""
    starts = pd.date_range("2026-04-01 08:00", periods=PRESS_DAYS, freq="D")
    days = [cylinders(1, PRESS_CYCLES, 300 + day, str(start), {"": (0, 0)}) for day, start in enumerate(starts)]
    plant, monitor, flagged = press_with(days), DriftMonitor(), []
    for start in starts[10:]:
        last_row = days[starts.get_loc(start)]["timestamp"].iloc[-1]
        observe(plant, "press", open_snapshot(plant, until=last_row.value + 1), monitor)
        flagged.append(monitor.drift.verdict != "stable")
    yield at_most(f"press: share of {len(flagged)} healthy simulated nights flagged", np.mean(flagged), 0.02, "", 3)
    named = []
    for what in SUDDEN_FAULTS:
        for sensor in ("flow", "pressure"):
            spoiled = days[10].assign(**{sensor: FAULTS[what][0](days[10][sensor].to_numpy(), 0, 0)})
            plant, monitor = press_with([*days[:10], spoiled]), DriftMonitor()
            observe(plant, "press", open_snapshot(plant), monitor)
            named.append([finding.sensor for finding in monitor.drift.findings] == [sensor])
    yield at_least("press: a dead, stuck or rescaled meter: named that night", np.mean(named), 0.99)


def press_with(days):
    detector = {"kind": "cycle_leak", "flow": "flow", "pressure": "pressure", "period": "4s", "label": "leak"}
    plant = plant_with({"press": {"source": {"url": "*.parquet"}, "every": "10ms", "detectors": {"seals": detector}}})
    pd.concat(days)[["timestamp", "flow", "pressure"]].to_parquet(plant.root / "cycles.parquet")
    assert not run_night(plant, steps=INTAKE).failures
    return plant


def real_machines():
    for name in ("nitrogen", "cnc"):
        plant = ingested(name)
        rows = load_machine_data(open_snapshot(plant), name, plant.config.machine(name)).rows
        days = np.unique(rows.steps * rows.every // DAY) - rows.steps[0] * rows.every // DAY + 1
        judged = [night for night in nights(rows, days, always_runs, log=name) if night.by_default is not None]
        new, any_open, default = np.mean([(bool(n.new), bool(n.findings), n.by_default) for n in judged], axis=0)
        what, beside = f"{name}: share of {len(judged)} nights with", f"Evidently's default: {default:.0%}"
        yield Result(f"{what} a new finding", f"{new:.0%}", beside)
        if name == "cnc":
            yield at_most(f"{what} an open finding", any_open, 0.05, "", 3)
        else:
            yield Result(f"{what} an open finding", f"{any_open:.0%}")


def motor_runs(rows):
    return ~(rows.sensors["motor_current"] <= 20)


def always_runs(rows):
    return np.ones(len(rows), bool)


def past_thresholds(comparison):
    """Evidently's verdict, without its import. A test holds the two together."""
    return [name for name, limit in comparison.thresholds.items() if comparison.distances[name] >= limit]


def nights(rows, days, running, log=None):
    monitor, per_day = DriftMonitor(), DAY // rows.every
    for day in days:
        end = (rows.steps[0] // per_day + day) * per_day
        seen = rows[rows.position(monitor.needs_rows_since(end * rows.every) // rows.every) : rows.position(end)]
        known = {(finding.sensor, finding.found) for finding in monitor.drift.findings}
        comparison = monitor.observe(Observation(seen, running(seen)), past_thresholds)
        new = [finding for finding in monitor.drift.findings if (finding.sensor, finding.found) not in known]
        if log and new:
            print(log, f"{to_datetime(monitor.newest):%Y-%m-%d}", *(each.sentence for each in new), file=sys.stderr)
        yield Night(monitor.drift.findings, new, comparison and max(comparison.distances.values()) >= 0.1)


def trial(rows, sensor, day, spoil, patience):
    values, start = rows.sensors[sensor].copy(), day * 1440 + 30
    sigma = values[motor_runs(rows)].std()
    values[start:] = spoil(values[start:], sigma, np.arange(len(values) - start) / 1440)
    spoiled = replace(rows, sensors={**rows.sensors, sensor: values})
    days = range(day + 1, day + 1 + patience)
    return any(finding.sensor == sensor for night in nights(spoiled, days, motor_runs) for finding in night.new)
