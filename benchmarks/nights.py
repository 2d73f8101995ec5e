"""One simulated compressor with 30 sensors and the default candidates, from daily CSV files, through the command line.

The script is `plain_night.py`: the same libraries, and LightGBM at its defaults on rolling features.
Both models are scored on 20 days that came after.
"""

from pathlib import Path

import numpy as np
from lightgbm import Booster

from benchmarks.measure import as_long, at_least, at_most, command, faster
from benchmarks.real import COMPRESSOR, compressor_trainer, forewarn, plant_with
from benchmarks.rolling import rolling_features
from forewarn.evaluation.forecasts import ranking_score
from forewarn.simulate.compressor import compressor
from forewarn.simulate.exports import write_daily
from forewarn.stores import history_of, registry_of
from forewarn_edge.forecasting.bundle import ForecastBundle

DAY, MODEL, SCRIPT = 1440, "compressor.leak", "the script"


def run():
    table = compressor(320, seed=201)
    table["dew_point"] = np.random.default_rng(201).normal(3, 0.5, len(table)).round(1)
    plants = {days: plant_with({"compressor": COMPRESSOR}) for days in (30, 300)}
    first, a_day = {}, {}
    for days, plant in plants.items():
        write_daily(table[: days * DAY], plant.root / "exports")
        first[days] = forewarn(plant, "run")
    yield faster("a first night, 432,000 rows", first[300], script(plants[300]), 1.5, SCRIPT)
    yield at_most("its peak memory in GB", first[300].megabytes / 1000, 2)
    yield quality(plants[300], table)
    for days, plant in plants.items():
        yield as_long(
            f"a night with nothing new, {days * DAY:,} rows", forewarn(plant, "run"), first[days], "a full night", 0.1
        )
    write_daily(table[300 * DAY :][:DAY], plants[300].root / "exports")
    yield faster("the night after, with one more day", forewarn(plants[300], "run"), script(plants[300]), 2.5, SCRIPT)
    for days, plant in plants.items():
        write_daily(table[(days + 1) * DAY :][:DAY], plant.root / "exports")
        a_day[days] = forewarn(plant, "ingest")
    yield as_long("taking in a day after 300 days", a_day[300], a_day[30], "after 30", 1.5)
    write_daily(table[: 30 * DAY], (plant := plant_with({"compressor": COMPRESSOR})).root / "exports")
    yield as_long(
        "a first night through the DAG, with a new Airflow, 43,200 rows",
        forewarn(plant, "run", "--airflow"),
        first[30],
        "`forewarn run`",
    )


def script(plant):
    return command(Path(__file__).parents[1], "-m", "benchmarks.plain_night", plant.root)


def quality(plant, table):
    later, whole = slice(300 * DAY, None), compressor_trainer(table).labelled
    champion = ForecastBundle(registry_of(plant).bundle(MODEL, history_of(plant, MODEL).champion))
    features = rolling_features(table[(plant.root / "plain/sensors.txt").read_text().split("\n")][299 * DAY :])[DAY:]
    level = ranking_score(whole[later], Booster(model_file=plant.root / "plain/model.txt").predict(features))
    score = ranking_score(whole[later], champion.score(whole.rows, later).probability)
    return at_least("its champion's AP", score, level, f"{SCRIPT}: {level:.3f}")
