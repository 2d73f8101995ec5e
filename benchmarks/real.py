"""Plants for the benchmarks: on the real data sets in FOREWARN_DATA, or on simulated tables."""

import atexit
import json
import os
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import NoData, command
from forewarn.config import Config
from forewarn.data.machine_data import MachineData
from forewarn.data.readings import LABEL_RECORDS
from forewarn.detectors.forecasting.trainer import ForecastTrainer
from forewarn.pipeline.graph import INTAKE
from forewarn.pipeline.runner import run_night
from forewarn.plant import Plant
from forewarn_edge.grid import SensorFrame

MACHINES = {
    "nitrogen": ("*.csv", {}, {"kind": "fault_codes", "column": "fault", "codes": [1], "horizon": 30}),
    "cnc": ("*.csv.gz", {"every": "1s"}, {"kind": "fault_codes", "column": "alarm", "codes": [1101, 442, 406, 371]}),
    "hydraulic": (
        "*.parquet",
        {"every": "100ms"},
        {"kind": "cycle_leak", "flow": "flow", "pressure": "pressure", "label": "leak", "cycle": "cycle"},
    ),
}
COMPRESSOR = {
    "source": {"url": "exports/*"},
    "running_when": {"sensor": "motor_current", "above": 20},
    "sensors": {"BOV": {"min": 0, "max": 100}, "IGV": {"min": 0, "max": 100}},
    "detectors": {"leak": {"kind": "blow_off"}},
}


def data(name):
    if "FOREWARN_DATA" not in os.environ:
        raise NoData("FOREWARN_DATA is not set")
    return Path(os.environ["FOREWARN_DATA"]).resolve() / name


def scratch():
    folder = TemporaryDirectory()
    atexit.register(folder.cleanup)
    return Path(folder.name)


def plant_with(machines, folder=None, **keys):
    folder = folder or scratch()
    (folder / "forewarn.yaml").write_text(json.dumps({"machines": machines, **keys}))
    return Plant.open(folder)


def forewarn(plant, *arguments):
    return command(plant.root, "-m", "forewarn", *arguments)


def real_plant(name):
    pattern, keys, detector = MACHINES[name]
    source = {"url": str(data(name) / pattern), "layout": "long" if name == "cnc" else "wide"}
    return plant_with({name: {"source": source, **keys, "detectors": {"alarm": detector}}})


@cache
def ingested(name):
    plant = real_plant(name)
    assert not run_night(plant, steps=INTAKE).failures
    return plant


def rows_of(table, every=60 * 10**9):
    steps = table["timestamp"].to_numpy("datetime64[ns]").view("int64") // every
    return SensorFrame(steps, {name: table[name].to_numpy("float32") for name in table.columns[1:]}, every, 10)


def compressor_trainer(table, **keys):
    """A simulated compressor's night, without any files."""
    machine = COMPRESSOR | {"detectors": {"leak": {"kind": "blow_off", **keys}}}
    model = Config(machines={"compressor": machine}).model("compressor.leak")
    return ForecastTrainer(model, MachineData("compressor", model.machine, rows_of(table), LABEL_RECORDS.empty_table()))
