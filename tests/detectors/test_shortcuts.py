"""Training saves time with threads, and by using scores twice. Neither may change a result."""

import numpy as np
import pytest

from forewarn.detectors.forecasting import results
from forewarn.models.forecasting import lstm
from forewarn.models.forecasting.aldnet_candidate import aldnet
from forewarn.models.forecasting.trees import trees
from plants import simulated, trainer_for


def test_the_scores_that_a_candidate_is_judged_by_are_those_of_its_bundle(monkeypatch):
    monkeypatch.setattr(lstm, "STEPS", 20)
    monkeypatch.setattr(results, "_PIECE_ROWS", 777)
    table = simulated(6).copy()
    table.loc[8000:8100, "motor_current"] = 0
    trainer = trainer_for(table, candidates=["threshold", "trees", "lstm", "blend"])
    for each in trainer.train_all():
        shipped = each.bundle.score(trainer.labelled.rows, trainer.split.test)
        assert np.isnan(shipped.probability).any()  # during the stop
        for name in ("probability", "uncertainty", "ahead"):
            assert getattr(each.scores, name) == pytest.approx(getattr(shipped, name), abs=2e-5, nan_ok=True)


def test_candidates_that_train_side_by_side_are_those_that_train_alone():
    trainer = trainer_for(simulated(6), candidates=["aldnet", "trees"])
    for together, learn in zip(trainer.train_all(), [aldnet, trees], strict=True):
        alone = trainer.exporter.result_of(together.name, learn(trainer.training))
        np.testing.assert_allclose(together.scores.probability, alone.scores.probability, atol=2e-5)
