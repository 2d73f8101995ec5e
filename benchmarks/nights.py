"""Whole nights through the command line, and `trees` against its peer."""

import subprocess
import sys

import pandas as pd

from benchmarks import plain
from benchmarks.measure import Result, at_most, faster, timed
from benchmarks.real import COMPRESSOR, compressor_study, plant_with, scratch
from forewarn.evaluation.assessment import merit
from forewarn.simulate.compressor import compressor
from forewarn.simulate.exports import write_daily

# A child's peak starts at its parent's size, so a small process stands between.
PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def run():
    table = compressor(301, seed=101)
    yield from trees(table)
    seconds = {}
    for days in (30, 300):
        plant = plant_with({"compressor": COMPRESSOR}, scratch())
        write_daily(table[: days * 1440], plant.root / "exports")
        full, peak = command(plant, "run")
        yield Result(f"a first night, {days * 1440:,} rows", f"{full:.1f} s, {peak:.2f} GB", "", "", "2 GB", peak <= 2)
        yield at_most(f"a night with nothing new over a full one, {days} days", command(plant, "run")[0] / full, 0.1)
        write_daily(table[days * 1440 :][:1440], plant.root / "exports")
        seconds[days] = command(plant, "ingest")[0]
    yield at_most(
        "taking in a day, with ten times the history",
        seconds[300] / seconds[30],
        1.5,
        f"{seconds[30]:.1f} s with 30 days",
    )


def command(plant, *arguments):
    """Seconds, and peak memory in GB."""

    launcher = [sys.executable, "-c", PEAK, sys.executable, "-m", "forewarn", *arguments]
    seconds, done = timed(lambda: subprocess.run(launcher, cwd=plant.root, capture_output=True, check=True))
    return seconds, int(done.stdout.split()[-1]) / 1e6


def trees(table):
    study = compressor_study(table, candidates=["trees"])
    train, sensors = study.lesson.examples, study.selection.kept

    def peer():
        features = plain.rolling_features(pd.DataFrame({name: study.truth.rows.sensors[name] for name in sensors}))
        model = plain.xgboost().fit(features[train], study.truth.y[train])
        return model.predict_proba(features[study.split.test])[:, 1]

    (ours, (trained,)), (theirs, probability) = timed(study.train_all), timed(peer)
    yield faster(f"`trees`: features, fit and scores, {len(table):,} rows", ours, theirs, floor=2, name="XGBoost")
    yield Result(
        "`trees`: AP there", f"{trained.record.average_precision:.3f}", f"XGBoost: {merit(study.test, probability):.3f}"
    )
