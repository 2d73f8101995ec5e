"""`forewarn ingest` on one file of made-up readings, as large as the limit allows."""

import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from openpyxl import Workbook

from benchmarks.measure import at_most
from benchmarks.real import forewarn, plant_with
from forewarn.data.limits import FILE_BYTES
from forewarn.stores import open_snapshot

ROWS = 200_000


def run():
    for what, machine, piece in [
        ("a 2 GB CSV of 30 sensors, every 10 ms", {"every": "10ms"}, wide),
        ("a 2 GB change-only CSV of 300 sensors", {"every": "1s", "source": {"url": "*.csv", "layout": "long"}}, long),
    ]:
        plant = plant_with({"m": {"source": {"url": "*.csv"}, "sensors": {"s0": {"min": -9, "max": 9}}} | machine})
        write_to_the_limit(plant.root / "all.csv", piece)
        yield peak(what, plant)

    plant, book = plant_with({"m": {"source": {"url": "*.xlsx"}}}), Workbook()
    for row in [["timestamp", "p"], *([time, 1] for time in pd.date_range("2026-03-01", periods=20, freq="min"))]:
        book.active.append(row)
    book.active["CL1048576"] = "stray"
    book.save(plant.root / "small.xlsx")
    yield peak("a workbook with a stray cell at CL1048576", plant)


def peak(what, plant):
    cost = forewarn(plant, "ingest")
    rows = open_snapshot(plant).contents("m").rows
    shutil.rmtree(plant.root)
    return at_most(f"peak memory in GB for {what}", cost.megabytes / 1000, 2, f"{rows:,} rows, in {cost}")


def times(number, unit):
    return pa.array(np.datetime64("2026-03-01", "ms") + (number * ROWS + np.arange(ROWS)) * np.timedelta64(unit, "ms"))


def wide(number, random):
    return pa.table({"timestamp": times(number, 10), **{f"s{n}": random.normal(size=ROWS).round(3) for n in range(30)}})


def long(number, random):
    names = pa.array([f"s{n}" for n in range(300)]).take(random.integers(300, size=ROWS))
    return pa.table({"timestamp": times(number, 20), "name": names, "value": random.normal(size=ROWS).round(3)})


def write_to_the_limit(path, piece):
    random, number = np.random.default_rng(0), 0
    with path.open("wb") as file:
        while file.tell() <= FILE_BYTES:
            options = pyarrow.csv.WriteOptions(include_header=number == 0, quoting_style="none")
            pyarrow.csv.write_csv(piece(number, random), file, options)
            number += 1
        file.truncate(FILE_BYTES)
