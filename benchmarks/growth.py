"""Ten times the rows, sensors, files, codes or nights of a simulated plant, in one process that has its imports."""

import numpy as np
import pandas as pd

from benchmarks.measure import as_long, timed
from benchmarks.real import COMPRESSOR, plant_with
from forewarn.commands import page_contexts, promotion
from forewarn.commands.export import export_parts
from forewarn.commands.score import score
from forewarn.data.output import write as write_table
from forewarn.gc_tuning import tune_gc
from forewarn.pipeline.runner import run_night
from forewarn.reporting.rendering import render
from forewarn.simulate.compressor import compressor
from forewarn.stores import channel_of, history_of
from forewarn_edge.agent.device import Device
from forewarn_edge.agent.engine import ScoringEngine
from forewarn_edge.agent.replay import replay
from forewarn_edge.agent.updates import Updater

DAYS, MODEL = 14, "compressor.leak"


def run():
    tune_gc()
    table = compressor(10 * DAYS, seed=201)
    usual = table[: DAYS * 1440]
    others = [compressor(DAYS, seed).drop(columns="timestamp").add_suffix(f"_{seed}") for seed in range(202, 211)]
    costs_of(usual)
    base = costs_of(usual)
    for what, larger in [("rows", table), ("sensors", pd.concat([usual, *others], axis=1))]:
        for work, cost in costs_of(larger).items():
            yield as_long(f"{work}, ten times the {what}", cost, base[work], "the usual", 10)
    yield as_long("a night, ten times the files", night(plant_of(usual, 10 * DAYS)), base["a night"], "the usual", 10)
    yield as_long(
        "a night, ten times the codes", *(night(with_codes(usual, count)) for count in (10, 1)), "one code", 10
    )
    plant = plant_of(usual)
    night(plant)
    early, late = (after_nights(plant, count) for count in (100, 1000))
    for work in early:
        yield as_long(f"{work}, after 1,000 nights", late[work], early[work], "after 100", 10)


def plant_of(table, files=DAYS, machine=COMPRESSOR):
    plant = plant_with({"compressor": machine})
    (plant.root / "exports").mkdir()
    for number, rows in enumerate(np.array_split(np.arange(len(table)), files)):
        table.iloc[rows].to_csv(plant.root / f"exports/{number:03}.csv", index=False)
    return plant


def with_codes(table, count):
    """Each code is the valve passing another opening."""
    alarm = np.minimum(np.ceil(table["BOV"] / 2), 10).astype(int)
    detector = {"kind": "fault_codes", "column": "alarm", "codes": list(range(1, count + 1)), "candidates": ["trees"]}
    return plant_of(table.assign(alarm=alarm), machine=COMPRESSOR | {"detectors": {"alarm": detector}})


def night(plant):
    cost, outcome = timed(lambda: run_night(plant))
    assert not outcome.failures, outcome.failures
    assert all(model.challenger for model in outcome.summary.models.values())
    return cost


def costs_of(table):
    cost = night(plant := plant_of(table))
    promotion.promote(plant, MODEL, "challenger", "benchmark", "For the timings.")
    return {
        "a night": cost,
        "`export`": timed(lambda: write_table(export_parts(plant, "compressor"), plant.root / "out.parquet"), 3)[0],
        "`score --explain`": timed(lambda: score(plant, MODEL, explain=True), 3)[0],
        "the agent's replay": timed(lambda: replayed(plant))[0],
    }


def replayed(plant):
    device = Device(
        name="d", machines=["compressor"], releases=str(plant.releases), keys=channel_of(plant).latest().keys
    )
    (engine := ScoringEngine(allowance=0, live=False)).switch(Updater(plant.root / "device", device).pull())
    for path in sorted(plant.root.glob("exports/*")):
        with path.open() as lines:
            list(replay(engine, "compressor", lines))


def after_nights(plant, count):
    """The first night's entry stands for each later one."""
    history = history_of(plant, MODEL)
    while len(history.entries) < count:
        history.append(history.entries[0])
    night(plant)
    shared = {"config": plant.config, "zone": plant.config.zone, "may_edit": True, "mlflow": None}

    def model_page():
        return render("model.html", **shared, **page_contexts.model_page_context(plant, MODEL))

    return {
        "a night with nothing new": timed(lambda: run_night(plant), 3)[0],
        "the plant page of a model": timed(model_page, 3)[0],
    }
