"""The simulated compressor, with the default candidates and budget.

For its quality, 100 machines learn from 30 days and are scored on 20 more.
"""

import sys
from dataclasses import replace

import numpy as np

from benchmarks.measure import Result, at_least, at_most
from benchmarks.real import compressor_trainer
from forewarn.config import Config
from forewarn.data.readings import LABEL_RECORDS, LOG
from forewarn.detectors.forecasting.backtest import replay
from forewarn.detectors.forecasting.trainer import ForecastTrainer
from forewarn.evaluation.baselines import persistence_baseline
from forewarn.evaluation.forecasts import forecast_metrics
from forewarn.simulate.compressor import compressor
from forewarn.times import DAY

SEEDS = range(7000, 7100)


def run():
    yield from quality()
    decisions = [night.decision for night in replayed(compressor(84, seed=7104), range(20, 81))]
    later = decisions[decisions.index("promoted") + 1 :][:60]
    yield at_most(f"champions changed in {len(later)} stationary nights", later.count("promoted"), 3, digits=0)

    # A higher limit: the valve now opens while the vanes are far from where the champion expects it.
    nights = replayed(
        compressor(50, seed=7105, surge_limit=np.repeat([26.0, 50.0], [30 * 1440, 20 * 1440])), range(29, 50)
    )
    frozen, nightly = (
        sum(n.caught[way] for n in nights[15:]) / sum(n.events for n in nights[15:]) for way in ("frozen", "nightly")
    )
    yield at_least(
        "onsets caught from 14 nights after the surge limit moves", nightly, 0.8, f"the old champion: {frozen:.3f}"
    )

    replaced = [number for number, night in enumerate(nights[1:]) if night.decision == "promoted"]
    yield at_most("nights until that champion is replaced", min(replaced, default=len(nights)), 14, digits=0)

    table = compressor(30, seed=7106)
    yield at_most(
        "promotions in 20 seeds of events placed at random",
        sum(random_events(table, seed) for seed in range(20)),
        1,
        digits=0,
    )


def quality():
    decisions, ours, naive = zip(*map(first_champion, SEEDS), strict=True)
    yield at_most(f"first models refused, of {len(SEEDS)}", len(SEEDS) - decisions.count("promoted"), 1, digits=0)
    yield at_least("onsets caught", sum(each.caught for each in ours) / sum(each.events for each in ours), 0.95)
    rates = np.array([each.false_per_day for each in ours])
    yield at_most("false warnings a day", rates.mean(), 0.65, f"the worst machine: {rates.max():.2f}")
    yield at_most("machines over their budget of 2", np.sum(rates > 2), 2, digits=0)
    yield at_least("median lead in minutes", np.mean([each.lead for each in ours]) / 60, 3, digits=1)
    for name in ("accuracy", "f1"):
        model, baseline = (np.mean([each.metrics[name] for each in side]) for side in (ours, naive))
        yield Result(f"rows: {name}", f"{model:.3f}", f'"as it is now": {baseline:.3f}')


def first_champion(seed):
    table, later = compressor(50, seed), slice(30 * 1440, None)
    trainer, whole = compressor_trainer(table[: later.start]), compressor_trainer(table).labelled
    challenger = trainer.best(trainer.train_all())
    scores, decision = challenger.bundle.score(whole.rows, later), trainer.evaluate_gate(challenger, None).decision
    metrics = forecast_metrics(whole[later], scores.probability, scores.warning)
    print(f"seed {seed}: {decision}, {challenger.name} {metrics}", file=sys.stderr)
    return decision, metrics, persistence_baseline(whole[later])


def replayed(table, days):
    trainer = compressor_trainer(table)
    whole, rows = trainer.machine_data, trainer.machine_data.rows

    def past(time):
        return replace(whole, rows=rows[: rows.position(time // rows.every)])

    return replay(trainer.model, whole, past, [int(rows.steps[0]) * rows.every + day * DAY for day in days])


def random_events(table, seed):
    detector = {"kind": "fault_codes", "codes": [1], "candidates": ["threshold", "aldnet", "trees"], "seed": seed}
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
