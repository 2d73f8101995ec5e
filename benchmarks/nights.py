"""One simulated compressor with 30 sensors and the default candidates, from daily CSV files, through the command line.

The plain pipeline is `plain_night.py`. Both champions are scored on 20 days that came after.
"""

from pathlib import Path

import numpy as np

from benchmarks.measure import as_long, at_least, at_most, command, faster
from benchmarks.real import COMPRESSOR, compressor_trainer, forewarn, plant_with
from forewarn.evaluation.forecasts import ranking_score
from forewarn.simulate.compressor import compressor
from forewarn.simulate.exports import write_daily
from forewarn.stores import history_of, registry_of
from forewarn_edge.forecasting.bundle import ForecastBundle

DAY, MODEL = 1440, "compressor.leak"


def run():
    table = compressor(320, seed=201)
    table["dew_point"] = np.random.default_rng(201).normal(3, 0.5, len(table)).round(1)
    plants = {days: plant_with({"compressor": COMPRESSOR}) for days in (30, 300)}
    first, a_day = {}, {}
    for days, plant in plants.items():
        write_daily(table[: days * DAY], plant.root / "exports")
        first[days] = forewarn(plant, "run")
    yield from against_plain(plants[300], table, first[300])
    for days, plant in plants.items():
        yield as_long(
            f"a night with nothing new, {days * DAY:,} rows", forewarn(plant, "run"), first[days], "a full night", 0.1
        )
        write_daily(table[days * DAY :][:DAY], plant.root / "exports")
        a_day[days] = forewarn(plant, "ingest")
    yield as_long("taking in a day after 300 days", a_day[300], a_day[30], "after 30", 1.5)
    write_daily(table[: 30 * DAY], (plant := plant_with({"compressor": COMPRESSOR})).root / "exports")
    yield as_long(
        "a first night through the DAG, with a new Airflow, 43,200 rows",
        forewarn(plant, "run", "--airflow"),
        first[30],
        "`forewarn run`",
    )


def against_plain(plant, table, ours):
    later = slice(300 * DAY, None)
    table[later].to_parquet(plant.root / "unseen.parquet")
    theirs = command(Path(__file__).parents[1], "-m", "benchmarks.plain_night", plant.root)
    yield faster("a whole night, 432,000 rows", ours, theirs, 5, "the plain pipeline")
    yield at_most("its peak memory in GB", ours.megabytes / 1000, 2)
    whole, champion = (
        compressor_trainer(table).labelled,
        registry_of(plant).bundle(MODEL, history_of(plant, MODEL).champion),
    )
    level = ranking_score(whole[later], np.load(plant.root / "plain/unseen.npy"))
    score = ranking_score(whole[later], ForecastBundle(champion).score(whole.rows, later).probability)
    yield at_least("its champion's AP", score, level, f"the plain pipeline: {level:.3f}")
