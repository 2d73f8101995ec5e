"""Leaks on the simulated rig, scored on a separate recording, and on the real hydraulic rig.

`unknown` counts as wrong. Stock PyTorch trains each layer for 300 epochs in batches of 32.
"""

from datetime import UTC

import numpy as np

from benchmarks import plain
from benchmarks.measure import at_least, faster, timed
from benchmarks.real import ingested, plant_with, rows_of, scratch
from forewarn.clock import parse_time
from forewarn.models.autoencoder import AutoEncoderSVM
from forewarn.pipeline.diagnosis import Diagnosis
from forewarn.pipeline.night import run_night
from forewarn.pipeline.snapshot import open_snapshot
from forewarn.pipeline.steps import INTAKE
from forewarn.simulate.cylinders import cylinders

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
        study, second = (
            Diagnosis(plant.config.model("rig.leak"), open_snapshot(plant)),
            cylinders(experiment, 20, seed=102),
        )
        rows = rows_of(second[["timestamp", "flow", "pressure"]], every=10**7)
        cycles = study.cutter.cut(rows)
        truth = second["leak"].to_numpy()[cycles.first - rows.steps[0]]
        yield accuracy(f"simulated rig, experiment {experiment}", study, cycles, truth, 0.99)

    curves, (classes, y) = study.curves("flow"), np.unique(study.labelled[1], return_inverse=True)
    (ours, fitted), (theirs, predict) = (
        timed(lambda: AutoEncoderSVM().fit(curves, y)),
        timed(lambda: plain.autoencoder_svm(curves, y)),
    )
    yield faster("auto-encoder + SVM: fit", ours, theirs, floor=5)
    right = [np.mean(classes[way(cycles.curves["flow"])] == truth) for way in (fitted.predict, predict)]
    yield at_least("auto-encoder + SVM: accuracy", right[0], right[1], f"stock PyTorch: {right[1]:.3f}")

    plant = ingested("hydraulic")
    model = plant.config.model("hydraulic.alarm")
    cycles, truth = Diagnosis(model, open_snapshot(plant)).labelled
    later = cycles.first * model.machine.step >= CYCLE_1464
    study = Diagnosis(model, open_snapshot(plant, until=CYCLE_1464))
    yield accuracy("hydraulic, from cycle 1,464", study, cycles[later], truth[later], 0.95)


def accuracy(what, study, cycles, truth, floor):
    trained = study.train_all()
    right = {each.name: np.mean(each.bundle.diagnose(cycles).classes == truth) for each in trained}
    return at_least(
        f"{what}: accuracy", right[study.best(trained).name], floor, f"the paper's recipe: {right['sae_svm']:.3f}"
    )
