"""The simulated compressor. For its quality, models learn from five weeks and are scored on four more.

Their budget there is one false warning a day.
"""

from dataclasses import replace

import numpy as np

from benchmarks.measure import at_least, at_most
from benchmarks.real import compressor_trainer
from forewarn.config import Config
from forewarn.data.readings import LABEL_RECORDS, LOG
from forewarn.detectors.forecasting.backtest import replay
from forewarn.detectors.forecasting.trainer import ForecastTrainer
from forewarn.evaluation.baselines import persistence_baseline
from forewarn.evaluation.forecasts import forecast_metrics
from forewarn.simulate.compressor import compressor
from forewarn.times import DAY


def run():
    yield from quality()
    decisions = [night.decision for night in replayed(compressor(84, seed=104), range(20, 84))]
    later = decisions[decisions.index("promoted") + 1 :][:60]
    yield at_most(f"champions changed in {len(later)} stationary nights", later.count("promoted"), 3, digits=0)

    # A higher limit: the valve now opens while the vanes are far from where the champion expects it.
    nights = replayed(
        compressor(50, seed=105, surge_limit=np.repeat([26.0, 50.0], [30 * 1440, 20 * 1440])), range(29, 50)
    )
    frozen, nightly = (
        sum(n.caught[way] for n in nights[15:]) / sum(n.events for n in nights[15:]) for way in ("frozen", "nightly")
    )
    yield at_least(
        "onsets caught from 14 nights after the surge limit moves", nightly, 0.8, f"the old champion: {frozen:.3f}"
    )

    table = compressor(30, seed=106)
    yield at_most(
        "promotions in 20 seeds of events placed at random",
        sum(random_events(table, seed) for seed in range(20)),
        1,
        digits=0,
    )


def quality():
    records = []
    for seed in (101, 102, 103):
        table = compressor(63, seed)
        trainer, whole = (
            compressor_trainer(table[: 35 * 1440], false_warnings_per_day=1),
            compressor_trainer(table).labelled,
        )
        later = slice(35 * 1440, None)
        scores = trainer.best(trainer.train_all()).bundle.score(whole.rows, later)
        records.append(
            (forecast_metrics(whole[later], scores.probability, scores.warning), persistence_baseline(whole[later]))
        )
    ours, naive = (
        {name: np.mean([each.metrics[name] for each in side]) for name in side[0].metrics}
        for side in zip(*records, strict=True)
    )
    for name, floor in [("accuracy", 0.987), ("f1", 0.92)]:
        yield at_least(f"simulated compressor: {name}", ours[name], floor, f'"as it is now": {naive[name]:.3f}')
    yield at_least("simulated compressor: onsets caught", ours["caught"] / ours["events"], 0.9)
    yield at_least("simulated compressor: median lead in minutes", ours["lead"] / 60, 3, digits=1)
    yield at_most("simulated compressor: false warnings a day", ours["false_per_day"], 1)


def replayed(table, days):
    trainer = compressor_trainer(table)
    whole, rows = trainer.machine_data, trainer.machine_data.rows

    def past(time):
        return replace(whole, rows=rows[: rows.position(time // rows.every)])

    return replay(trainer.model, whole, past, [int(rows.steps[0]) * rows.every + day * DAY for day in days])


def random_events(table, seed):
    detector = {"kind": "fault_codes", "codes": [1], "candidates": ["aldnet", "trees"], "seed": seed}
    machine = {"source": {"url": "-"}, "events": {"url": "-"}, "detectors": {"fault": detector}}
    model, machine_data = Config(machines={"m": machine}).model("m.fault.1"), compressor_trainer(table).machine_data
    times = (
        np.sort(np.random.default_rng(seed).choice(machine_data.rows.steps, 15 + 8 * seed)) * machine_data.rows.every
    )
    label_records = LABEL_RECORDS.empty_table().from_pylist(
        [{"time": time, "column": LOG, "value": "1"} for time in times], LABEL_RECORDS
    )
    trainer = ForecastTrainer(model, replace(machine_data, machine=model.machine, label_records=label_records))
    return (
        trainer.check_trainable() is None
        and trainer.evaluate_gate(trainer.best(trainer.train_all()), None).decision == "promoted"
    )
