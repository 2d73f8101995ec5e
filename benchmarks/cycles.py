"""Leaks on the simulated rig, scored on a separate recording, and on the real hydraulic rig.

`unknown` counts as wrong. For leaks of any size, three rigs in two experiments learn 60 cycles each of 5, 15, 25 and
35 L/min, and are scored on random sizes from 5 to 40 that are at least 1 from those.
Stock PyTorch trains each layer for 300 epochs in batches of 32.
"""

from dataclasses import replace
from datetime import UTC
from itertools import product

import numpy as np
import pandas as pd

from benchmarks import plain
from benchmarks.measure import Result, at_least, at_most, faster, timed
from benchmarks.real import ingested, plant_with, rows_of, scratch
from forewarn.detectors.cycles.trainer import CycleTrainer
from forewarn.models.cycles.autoencoder import AutoEncoderSVM
from forewarn.pipeline.graph import INTAKE
from forewarn.pipeline.runner import run_night
from forewarn.simulate.cylinders import STATES, Rig, cylinders
from forewarn.stores import open_snapshot
from forewarn.times import parse_time
from forewarn_edge.cycles.leaks import COVERAGE

DETECTOR = {"kind": "cycle_leak", "flow": "flow", "pressure": "pressure", "label": "leak", "period": "4s"}
CYCLE_1464 = parse_time("2015-01-02T00:24", UTC)
RIGS = [Rig(), Rig(supply=6.5, friction=35, inlet=0.7, exhaust=0.5), Rig(supply=4, supply_scatter=0.04, regulator=4)]
"""The method was settled on the first of these and two others, with other seeds."""
FAULTS = [{"friction": 70, "drag": 140}, {"inlet": 0.3}, {"exhaust": 0.2}, {"regulator": 2}, {"line_leak": 15}]


def run():
    yield from any_size()
    for experiment in (1, 2):
        trainer = trainer_of(cylinders(experiment, 210, seed=101))
        cycles, y_true = cut(trainer, cylinders(experiment, 20, seed=102))
        yield accuracy(f"simulated rig, experiment {experiment}", trainer, cycles, y_true, 0.99)

    curves, (classes, y) = trainer.curves("flow"), np.unique(trainer.labelled_cycles[1], return_inverse=True)
    (ours, fitted), (theirs, predict) = (
        timed(lambda: AutoEncoderSVM().fit(curves, y)),
        timed(lambda: plain.autoencoder_svm(curves, y)),
    )
    yield faster("auto-encoder + SVM: fit", ours, theirs, floor=5)
    right = [np.mean(classes[way(cycles.curves["flow"])] == y_true) for way in (fitted.predict, predict)]
    yield at_least("auto-encoder + SVM: accuracy", right[0], right[1], f"stock PyTorch: {right[1]:.3f}")

    plant = ingested("hydraulic")
    model = plant.config.model("hydraulic.alarm")
    cycles, y_true = CycleTrainer(model, open_snapshot(plant)).labelled_cycles
    later = cycles.first * model.machine.step >= CYCLE_1464
    trainer = CycleTrainer(model, open_snapshot(plant, until=CYCLE_1464))
    yield accuracy("hydraulic, from cycle 1,464", trainer, cycles[later], y_true[later], 0.95)


def any_size():
    runs = [sized(*setup, seed) for seed, setup in enumerate(product(RIGS, (1, 2)), start=900)]
    found, drifted, one_size, healthy, other = (
        pd.concat(each, keys=range(len(runs))) for each in zip(*runs, strict=True)
    )
    for what, column, floor in [
        ("right cylinder", "placed", 0.98),
        ("rate within 2 L/min", "close", 0.98),
        (f"{COVERAGE:.0%} interval holds the rate", "covered", 0.85),
    ]:
        worst = found[column].groupby(level=0).mean().min()
        name = f"untrained sizes, {len(found):,} cycles: {what}"
        yield at_least(name, found[column].mean(), floor, f"the worst rig: {worst:.3f}")
    width = (found["leak_high"] - found["leak_low"]).mean()
    yield at_most("mean error in L/min", found["error"].mean(), 2, f"the interval's width: {width:.2f}")
    for what, table in [
        ("with 3% more supply and 10% more friction", drifted),
        ("trained on 15 L/min alone", one_size),
    ]:
        shares = ", ".join(f"{table[column].mean():.3f}" for column in ("placed", "close", "covered"))
        yield Result(f"the three shares {what}", shares)
    yield at_least("healthy cycles called normal", np.mean(healthy["class"] == "normal"), 0.99)
    yield Result(
        "five other faults, and leaks in both cylinders: called `unknown`",
        f"{np.mean(other['class'] == 'unknown'):.3f}",
    )


def sized(rig, experiment, seed):
    """The answers on new sizes: as they are, after a drift, and from one trained size. Then on none, and on faults."""
    classes = {name: {"cylinder": 1 if a else 2, "leak": a or b} for name, (a, b) in STATES.items() if a or b}
    recording = cylinders(experiment, 60, seed, rig=rig)
    trainer = trainer_of(recording, classes=classes)
    few = recording[recording["leak"].isin(["normal", "cylinder1-15", "cylinder2-15"])]
    few = trainer_of(few, classes=classes, candidates=["pieces_lda"])
    bundle, one_size = (each.best(each.train_all()).bundle for each in (trainer, few))
    rates = np.random.default_rng(seed).uniform(5, 40, 60)
    leaks = [pair for rate in rates[np.abs(rates % 10 - 5) >= 1][:30] for pair in [(rate, 0), (0, rate)]]

    def answers(bundle, leaks, cycles, rig):
        table = cylinders(experiment, cycles, seed + 50, states=dict(enumerate(leaks)), rig=rig)
        rows = rows_of(table[["timestamp", "flow", "pressure"]], every=10**7)
        whole = bundle.cut(rows)
        # A cycle that was not found counts as wrong.
        found = pd.DataFrame(
            bundle.classify(whole).columns, table["cycle"].to_numpy()[whole.first - rows.steps[0] + 50]
        )
        found, truth = found.reindex(range(len(leaks) * cycles)), np.repeat(leaks, cycles, axis=0)
        rate = truth.sum(axis=1)
        return found.assign(
            placed=found["cylinder"] == np.where(truth[:, 0] > 0, "1", "2"),
            error=(found["leak"] - rate).abs(),
            close=(found["leak"] - rate).abs() <= 2,
            covered=(found["leak_low"] <= rate) & (rate <= found["leak_high"]),
        )

    worn = replace(rig, supply=1.03 * rig.supply, friction=1.1 * rig.friction, drag=1.1 * rig.drag)
    other = [answers(bundle, [(0, 0)], 10, replace(rig, **fault)) for fault in FAULTS]
    return (
        answers(bundle, leaks, 5, rig),
        answers(bundle, leaks, 2, worn),
        answers(one_size, leaks, 2, rig),
        answers(bundle, [(0, 0)], 200, rig),
        pd.concat([*other, answers(bundle, [(10, 10), (25, 10)], 5, rig)]),
    )


def trainer_of(recording, **keys):
    folder = scratch()
    recording.drop(columns="cycle").to_parquet(folder / "first.parquet", index=False)
    machine = {"source": {"url": "*.parquet"}, "every": "10ms", "detectors": {"leak": DETECTOR | keys}}
    plant = plant_with({"rig": machine}, folder)
    run_night(plant, steps=INTAKE)
    return CycleTrainer(plant.config.model("rig.leak"), open_snapshot(plant))


def cut(trainer, recording):
    rows = rows_of(recording[["timestamp", "flow", "pressure"]], every=10**7)
    cycles = trainer.segmenter.cut(rows)
    return cycles, recording["leak"].to_numpy()[cycles.first - rows.steps[0]]


def accuracy(what, trainer, cycles, y_true, floor):
    trained = trainer.train_all()
    right = {each.name: np.mean(each.bundle.classify(cycles).classes == y_true) for each in trained}
    return at_least(
        f"{what}: accuracy", right[trainer.best(trained).name], floor, f"the paper's recipe: {right['sae_svm']:.3f}"
    )
