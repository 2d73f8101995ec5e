"""A simulated machine with 50 sensors and a row a second, through the command line, with the default candidates.

Its history is taken in first. The night that is measured takes in one more day, and trains a model of a daily alarm.
"""

import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.signal import lfilter

from benchmarks.measure import as_long, at_least, at_most
from benchmarks.real import forewarn, plant_with
from forewarn.detectors.protocol import kind_of
from forewarn.stores import history_of, open_snapshot

DAY, SENSORS, YEAR = 86_400, 50, 365
DAILY, RARE, RARE_DAYS = 1, 2, range(5, 180, 15)
"""The two alarm codes. The rare one came a dozen times, and last half a year ago."""


def run():
    costs = {}
    for days in (30, YEAR):
        plant = plant_with(machines(DAILY))
        write_days(plant.root, range(days - 1))
        forewarn(plant, "ingest")
        write_days(plant.root, [days - 1])
        costs[days] = forewarn(plant, "run")
        assert history_of(plant, f"line.jam.{DAILY}").champion
        if days == YEAR:
            plant = plant_with(machines(RARE), plant.root)
            trainer = kind_of(plant.config.model(f"line.jam.{RARE}"), open_snapshot(plant)).trainer()
        shutil.rmtree(plant.root)
    yield as_long("a night after a year", costs[YEAR], costs[30], "after 30 days", 2)
    yield at_most("its peak memory in GB", costs[YEAR].megabytes / 1000, 3)
    yield at_least(
        "old events of a rare alarm that its model is given", len(trainer.labelled.events), len(RARE_DAYS), digits=0
    )


def machines(code):
    detector = {"kind": "fault_codes", "column": "alarm", "codes": [code]}
    return {"line": {"source": {"url": "exports/*"}, "every": "1s", "detectors": {"jam": detector}}}


def write_days(folder, days):
    """Each sensor's day is a stretch of one long noise. Before an alarm, the sensor of its number rises for 20 s."""
    (folder / "exports").mkdir(exist_ok=True)
    noise = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=60 * DAY)).round(1)
    for day in days:
        random = np.random.default_rng([1, day])
        sensors = {
            f"s{n}": noise[start : start + DAY] for n, start in enumerate(random.integers(59 * DAY, size=SENSORS))
        }
        alarm = np.zeros(DAY, np.int64)
        for code in [DAILY, RARE] if day in RARE_DAYS else [DAILY]:
            start = random.integers(100, DAY - 100)
            alarm[start : start + 30] = code
            sensors[f"s{code}"] = sensors[f"s{code}"] + np.pad(np.arange(20), (start - 20, DAY - start))
        times = np.datetime64("2025-01-01", "s") + day * DAY + np.arange(DAY)
        pq.write_table(pa.table({"timestamp": times, **sensors, "alarm": alarm}), folder / f"exports/{day:03}.parquet")
