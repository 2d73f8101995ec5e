"""Leaks on the simulated rig, scored on a separate recording, and on the real hydraulic rig.

`unknown` counts as wrong. Stock PyTorch trains each layer for 300 epochs in batches of 32.
"""

from datetime import UTC

import numpy as np

from benchmarks import plain
from benchmarks.measure import at_least, faster, timed
from benchmarks.real import ingested, plant_with, rows_of, scratch
from forewarn.detectors.cycles.trainer import CycleTrainer
from forewarn.models.cycles.autoencoder import AutoEncoderSVM
from forewarn.pipeline.graph import INTAKE
from forewarn.pipeline.runner import run_night
from forewarn.simulate.cylinders import cylinders
from forewarn.stores import open_snapshot
from forewarn.times import parse_time

DETECTOR = {"kind": "cycle_leak", "flow": "flow", "pressure": "pressure", "label": "leak", "period": "4s"}
CYCLE_1464 = parse_time("2015-01-02T00:24", UTC)


def run():
    for experiment in (1, 2):
        folder = scratch()
        cylinders(experiment, 210, seed=101).drop(columns="cycle").to_parquet(folder / "first.parquet")
        plant = plant_with(
            {"rig": {"source": {"url": "*.parquet"}, "every": "10ms", "detectors": {"leak": DETECTOR}}}, folder
        )
        run_night(plant, steps=INTAKE)
        trainer, second = (
            CycleTrainer(plant.config.model("rig.leak"), open_snapshot(plant)),
            cylinders(experiment, 20, seed=102),
        )
        rows = rows_of(second[["timestamp", "flow", "pressure"]], every=10**7)
        cycles = trainer.segmenter.cut(rows)
        y_true = second["leak"].to_numpy()[cycles.first - rows.steps[0]]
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


def accuracy(what, trainer, cycles, y_true, floor):
    trained = trainer.train_all()
    right = {each.name: np.mean(each.bundle.classify(cycles).classes == y_true) for each in trained}
    return at_least(
        f"{what}: accuracy", right[trainer.best(trained).name], floor, f"the paper's recipe: {right['sae_svm']:.3f}"
    )
