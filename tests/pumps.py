"""A small machine for the tests of anomaly models, and its nights without any files."""

import numpy as np
import pandas as pd
import pyarrow as pa

from forewarn.config import Config
from forewarn.data.machine_data import MachineData
from forewarn.data.readings import LABEL_RECORDS, MAINTENANCE
from forewarn.detectors.anomaly.trainer import AnomalyTrainer
from forewarn.simulate.signals import wander
from plants import MINUTE, rows_of

EVERY, A_DAY = 5 * MINUTE, 288


def pump(days, seed=0, season=0):
    """Three sensors follow the load, which has shifts. The oil follows the air too, which wanders."""
    load_random, air_random, noise = np.random.default_rng(seed).spawn(3)
    times = pd.date_range("2026-03-02", periods=int(days * A_DAY), freq="5min")
    load = np.where((times.hour >= 6) & (times.hour < 22), 0.8, 0.4) + wander(load_random, len(times), 6, 0.05)
    air = 18 + wander(air_random, len(times), 200, 2) + season * np.arange(len(times)) / A_DAY
    exact = {
        "flow": (100 * load, 0.5),
        "current": (10 + 30 * load, 0.2),
        "pressure": (6 - 2 * load, 0.02),
        "air": (air, 0.1),
        "oil": (air + 20 * load, 0.2),
        "vibration": (np.full(len(times), 3.0), 0.2),
    }
    errors = noise.normal(size=(len(times), len(exact))).T
    sensors = {name: values + size * error for (name, (values, size)), error in zip(exact.items(), errors, strict=True)}
    return pd.DataFrame({"timestamp": times, **sensors})


def during(table, first_day, last_day=None):
    day = np.arange(len(table)) / A_DAY
    return (day >= first_day) & (day < (last_day or np.inf))


def trainer_of(table, log=(), machine=None, faulty=(), **keys):
    """`log` has the first day, the last day and the kind of each maintenance entry."""
    detectors = {"health": {"kind": "anomaly", **keys}}
    config = Config(
        machines={"p": {"source": {"url": "*"}, "every": "5min", "detectors": detectors, **(machine or {})}}
    )
    start, day = table["timestamp"].iloc[0].value, A_DAY * EVERY
    entries = [
        {"time": start + int(first * day), "end": start + int(last * day), "column": MAINTENANCE, "value": kind}
        for first, last, kind in log
    ]
    model, records = config.model("p.health"), pa.Table.from_pylist(entries, LABEL_RECORDS)
    return AnomalyTrainer(model, MachineData("p", model.machine, rows_of(table, EVERY), records), faulty)


def a_night(table, champion=None, doubtful_since=None, **keys):
    """The gate's result, and the champion after it."""
    onnx = champion and champion.onnx
    trainer = trainer_of(table, **keys).continue_from(onnx, doubtful_since)
    if refusal := trainer.check_trainable():
        result = refusal
    else:
        challenger = trainer.best(trainer.train_all())
        result = trainer.evaluate_gate(challenger, onnx)
        champion = challenger.bundle if result.decision == "promoted" else champion
    trainer.add_notes(result, champion and champion.onnx)
    return result, champion


def warned(bundle, table, first_day=0):
    """For each row of a table, whether a warning is on. Rows before `first_day` are not scored."""
    scores, flags = bundle.score(rows_of(table, EVERY), int(first_day * A_DAY)), np.zeros(len(table), bool)
    flags[scores.at] = scores.warning
    return flags
