"""How often drift cries wolf, and how often it names a bad sensor. Faults are planted in the simulated compressor."""

import sys
from dataclasses import replace

import numpy as np

from benchmarks.measure import Result, at_least, at_most
from benchmarks.real import ingested, rows_of
from forewarn.data.machine_data import load_machine_data
from forewarn.drift.comparison import distance
from forewarn.drift.monitor import LOOK_BACK, DriftMonitor
from forewarn.simulate.compressor import compressor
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


def run():
    healthy = [rows_of(compressor(128, seed)) for seed in SEEDS]
    flags = np.concatenate([list(nights(rows, range(28, 128), motor_runs)) for rows in healthy])
    beside = f"Evidently's default: {np.mean([default for _, default in flags]):.0%}"
    yield at_most(
        f"share of {len(flags)} healthy simulated nights flagged", np.mean([bool(f) for f, _ in flags]), 0.02, beside, 3
    )
    for what, (spoil, patience, floor) in FAULTS.items():
        named = [
            trial(rows, sensor, 28 + 2 * place, spoil, patience)
            for rows in healthy[: 3 if patience == 1 else 1]
            for place, sensor in enumerate(rows.sensors)
            if sensor != "run_hours"
        ]
        yield at_least(
            f"{what}: named {'that night' if patience == 1 else f'within {patience} nights'}", np.mean(named), floor
        )
    for name in ("nitrogen", "cnc"):
        plant = ingested(name)
        rows = load_machine_data(open_snapshot(plant), name, plant.config.machine(name)).rows
        days = np.unique(rows.steps * rows.every // DAY) - rows.steps[0] * rows.every // DAY + 1
        comparable = [
            night
            for night in nights(rows, days, lambda rows: np.ones(len(rows), bool), log=name)
            if night[1] is not None
        ]
        ours, default = np.mean([(bool(findings), default) for findings, default in comparable], axis=0)
        yield Result(
            f"{name}: share of {len(comparable)} nights with news of drift",
            f"{ours:.0%}",
            f"Evidently's default: {default:.0%}",
        )


def motor_runs(rows):
    return ~(rows.sensors["motor_current"] <= 20)


def nights(rows, days, running, log=None):
    """Each night's new findings, and whether Evidently's default threshold of 0.1 would have flagged a sensor."""
    monitor, per_day = DriftMonitor(), DAY // rows.every
    for day in days:
        end, distances = (rows.steps[0] // per_day + day) * per_day, {}

        def drifted(comparison, distances=distances):
            reference, today = comparison.profiles
            distances |= {name: distance(reference[name], today[name]) for name in reference}
            return [name for name, limit in comparison.thresholds.items() if distances[name] >= limit]

        seen = rows[rows.position(end - LOOK_BACK // rows.every) : rows.position(end)]
        monitor.observe(seen, running(seen), drifted)
        news = [finding for finding in monitor.drift.findings if finding.found == monitor.newest]
        if log and news:
            print(
                log, f"{to_datetime(monitor.newest):%Y-%m-%d}", *(finding.sentence for finding in news), file=sys.stderr
            )
        yield np.array([news, max(distances.values()) >= 0.1 if distances else None], object)


def trial(rows, sensor, day, spoil, patience):
    values, start = rows.sensors[sensor].copy(), day * 1440 + 30
    sigma = values[motor_runs(rows)].std()
    values[start:] = spoil(values[start:], sigma, np.arange(len(values) - start) / 1440)
    spoiled = replace(rows, sensors={**rows.sensors, sensor: values})
    days = range(day + 1, day + 1 + patience)
    return any(finding.sensor == sensor for news, _ in nights(spoiled, days, motor_runs) for finding in news)
