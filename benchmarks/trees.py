"""The `trees` candidate on the simulated compressor: features, fit and scores, as the mean of three seeds.

XGBoost (150 trees, depth 4, rate 0.08) learns the same rows from pandas rolling features. AP is on 60 later days.
"""

import numpy as np
import pandas as pd

from benchmarks import plain
from benchmarks.measure import at_least, faster, mean, timed
from benchmarks.real import compressor_trainer
from forewarn.evaluation.forecasts import ranking_score
from forewarn.simulate.compressor import compressor

SEEDS, LATER = (201, 202, 203), slice(300 * 1440, None)


def run():
    tables = [compressor(360, seed) for seed in SEEDS]
    contest(tables[0], 10)  # imports are no part of a fit
    for days in (35, 300):
        ours, theirs, score, level = zip(*(contest(table, days) for table in tables), strict=True)
        yield faster(f"{days * 1440:,} rows", mean(ours), mean(theirs), 2, "XGBoost")
        yield at_least("AP there", np.mean(score), np.mean(level), f"XGBoost: {np.mean(level):.3f}")


def contest(table, days):
    trainer, whole = compressor_trainer(table[: days * 1440], candidates=["trees"]), compressor_trainer(table).labelled
    train = trainer.training.examples

    def features(rows):
        return plain.rolling_features(pd.DataFrame({name: rows.sensors[name] for name in trainer.selection.kept}))

    def peer():
        X = features(trainer.labelled.rows)
        model = plain.xgboost().fit(X[train], trainer.labelled.y[train])
        model.predict_proba(X[trainer.split.unseen])
        return model

    (ours, (trained,)), (theirs, model) = timed(trainer.train_all), timed(peer)
    scores = trained.bundle.score(whole.rows, LATER).probability, model.predict_proba(features(whole.rows)[LATER])[:, 1]
    return ours, theirs, *(ranking_score(whole[LATER], each) for each in scores)
