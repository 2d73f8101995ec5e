"""Real data. Models see the rows before 2023-08-29 03:39 (nitrogen, 30 min ahead) or 2018-09-01 (cnc, 10 s ahead).

They are scored on all later rows, as the mean of three seeds. XGBoost is as under `trees`.
"""

import sys
from dataclasses import replace
from datetime import UTC

import numpy as np
import pandas as pd

from benchmarks import plain
from benchmarks.measure import Result, at_least, at_most
from benchmarks.real import ingested
from forewarn.data.machine_data import load_training_period
from forewarn.detectors.forecasting.labelling import label_rows
from forewarn.detectors.forecasting.trainer import ForecastTrainer
from forewarn.evaluation.events import count_events
from forewarn.evaluation.forecasts import forecast_metrics
from forewarn.evaluation.ranking import auroc, average_precision
from forewarn.stores import open_snapshot
from forewarn.times import parse_time
from forewarn_edge.forecasting.warning_policy import warn

SEEDS = (0, 1, 2)
CASES = [("nitrogen", 1, "2023-08-29T03:39"), ("cnc", 1101, "2018-09-01"), ("cnc", 442, "2018-09-01")]
LSTM_FLOORS = {1: (0.55, 0), 1101: (0.55, 0.96)}


def run():
    for machine, code, cut in CASES:
        yield from case(machine, code, parse_time(cut, UTC))


def case(machine, code, cut):
    plant, name = ingested(machine), f"{machine}, code {code}"
    model = plant.config.model(f"{machine}.alarm.{code}")
    whole = label_rows(model, load_training_period(open_snapshot(plant), model))
    later = slice(whole.rows.position(cut // whole.rows.every), None)
    labelled, past = whole[later], load_training_period(open_snapshot(plant, until=cut), model)
    scores, shipped = {"lstm": [], "default": []}, []
    for seed in SEEDS:
        trainer = ForecastTrainer(replace(model, detector=model.detector.model_copy(update={"seed": seed})), past)
        trained = trainer.train_all()
        best = trainer.best(trained)
        found = {
            each.name: each.bundle.score(whole.rows, later) for each in trained if each.name in ("lstm", best.name)
        }
        scores["lstm"].append(found["lstm"].probability)
        scores["default"].append(found[best.name].probability)
        shipped.append(forecast_metrics(labelled, found[best.name].probability, found[best.name].warning))
        print(
            name,
            f"seed {seed}: {trainer.evaluate_gate(best, None).decision}, {best.name} {shipped[-1]}",
            file=sys.stderr,
        )
    features = plain.rolling_features(pd.DataFrame({name: whole.rows.sensors[name] for name in trainer.selection.kept}))
    train = trainer.training.examples
    peer = plain.xgboost().fit(features[train], whole.y[train]).predict_proba(features[later])[:, 1]

    def mean(measure, runs):
        return np.mean([measure(labelled.y[labelled.scored_mask] == 1, each[labelled.scored_mask]) for each in runs])

    floors = LSTM_FLOORS.get(code, (0, 0))
    for label, measure, floor in zip(("AP", "AUROC"), (average_precision, auroc), floors, strict=True):
        if floor:
            yield at_least(f"{name}: `lstm`, {label}", mean(measure, scores["lstm"]), floor)
    level = mean(average_precision, [peer])
    yield at_least(
        f"{name}: defaults, AP", mean(average_precision, scores["default"]), level - 0.05, f"XGBoost: {level:.3f}"
    )
    caught = ", ".join(str(each.caught) for each in shipped)
    yield Result(f"{name}: caught of {len(labelled.events)} at its own threshold, by seed", caught)
    yield at_most(f"{name}: false warnings a day there, worst seed", max(each.false_per_day for each in shipped), 2)
    wanted = int(0.7 * len(labelled.events)) if code != 442 else len(labelled.events) // 2
    ours, theirs = (
        np.mean([false_for(labelled, each, wanted) for each in scores["default"]]),
        false_for(labelled, peer, wanted),
    )
    yield Result(
        f"{name}: false warnings to catch {wanted} of {len(labelled.events)}", f"{ours:.0f}", f"XGBoost: {theirs}"
    )


def false_for(labelled, probability, wanted):
    """The false warnings at the strictest threshold that catches so many events."""
    for threshold in np.unique(probability[labelled.y == 1])[::-1]:
        counts = count_events(labelled, warn(labelled.rows, probability, threshold, labelled.horizon))
        if counts.caught.sum() >= wanted:
            break
    return len(counts.false_warnings)
