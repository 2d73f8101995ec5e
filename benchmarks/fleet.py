"""Simulated compressors with 14 days each and the default candidates, one after another in one process.

A DAG file is parsed as by the DAG processor: in a fork of a process that has imported Airflow.
The bare DAG has one task.
"""

import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks.measure import Cost, Result, as_long, at_most
from benchmarks.real import COMPRESSOR, forewarn, plant_with, scratch
from forewarn.simulate.compressor import compressor
from forewarn.simulate.exports import write_daily

BARE = """from airflow.sdk import DAG, task

with DAG("bare", schedule="0 2 * * *") as dag:
    task(lambda: None, task_id="nothing")()
"""
PARSE = """import os, sys, time
import airflow.dag_processing.manager
from airflow.dag_processing.dagbag import DagBag
from airflow.serialization.serialized_objects import DagSerialization
for path in sys.argv[1:] * 15:
    if os.fork() == 0:
        start = time.perf_counter()
        (dag,) = DagBag(path).dags.values()
        DagSerialization.to_dict(dag)
        print("parsed", time.perf_counter() - start, flush=True)
        os._exit(0)
    os.wait()
"""


def run():
    plants = {count: fleet_of(count) for count in (5, 50)}
    yield parsing(plants[50])
    few, many = (forewarn(plant, "run") for plant in plants.values())
    yield as_long("a first night for 50", many, few, "for 5", 12)
    yield at_most("its peak memory, over that for 5", many.megabytes / few.megabytes, 1.1)
    for folder in ("store/remote", "store/registry", "reports"):
        size = sum(path.stat().st_size for path in (plants[50].root / folder).rglob("*") if path.is_file())
        yield Result(f"MB for each machine in `{folder}`", f"{size / 50e6:.1f}")
    forewarn(plants[5], "run", "--airflow")
    shutil.copytree(plants[5].store / "airflow", plants[50].store / "airflow")  # neither waits for a new database
    few, many = (forewarn(plant, "run", "--airflow") for plant in plants.values())
    yield as_long("the DAG's own cost: a night with nothing new for 50", many, few, "for 5", 10)


def fleet_of(count):
    names = [f"compressor-{number}" for number in range(count)]
    plant = plant_with(dict.fromkeys(names), defaults=COMPRESSOR | {"source": {"url": "exports/{machine}/*"}})
    for seed, name in enumerate(names, start=200):
        write_daily(compressor(14, seed), plant.root / "exports" / name)
    return plant


def parsing(plant):
    (bare := scratch() / "bare.py").write_text(BARE)
    environment = os.environ | {"AIRFLOW_HOME": str(bare.parent / "home"), "FOREWARN_PLANT": str(plant.root)}
    files = [Path(__file__).parents[1] / "dags/forewarn_nightly.py", bare]
    output = subprocess.run(
        [sys.executable, "-c", PARSE, *files], env=environment, stdout=subprocess.PIPE, text=True
    ).stdout
    times = [float(line.split()[1]) for line in output.splitlines() if line.startswith("parsed")]
    assert len(times) == 30, output
    ours, theirs = (Cost(statistics.median(times[side::2]), 0) for side in (0, 1))
    return as_long("parsing the DAG file, 50 machines", ours, theirs, "a bare DAG", 1.5)
