"""The compressor and embosser papers' tables, on the user's own data."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, f1_score
from sklearn.preprocessing import StandardScaler

from forewarn.detectors.forecasting import peers
from forewarn.detectors.forecasting.trainer import ForecastTrainer
from forewarn.detectors.time_budget import TimeBudget
from forewarn.evaluation.baselines import persistence_baseline
from forewarn.labels.dataset import LabelledData
from forewarn.models import UEDSM, ALDNet
from forewarn.models.forecasting.aldnet_candidate import fill_missing
from forewarn.models.forecasting.lstm import PAPER, lstm_paper
from forewarn.reporting.model_card import Table
from forewarn_edge.features import RowFeatures
from forewarn_edge.grid import Floats, Ints

ROWS = 12_000
"""An SVM's time grows with the square of this."""


def paper_tables(trainer: ForecastTrainer, budget: TimeBudget, grid: bool) -> Iterator[Table]:
    """The table of samplers by classifiers and, with `grid`, the two sensitivity grids."""
    last_fold = trainer.split.folds[-1]
    periods = slice(last_fold.excluded.start), last_fold.block, trainer.split.test
    train, validation, test = (_sample(trainer, trainer.labelled[period]) for period in periods)
    scaler, seed = StandardScaler().fit(train[0]), trainer.model.detector.seed
    X, y = scaler.transform(train[0]), train[1]

    @cache
    def resampled(sampler: str) -> tuple[Floats, Ints]:
        return (X, y) if sampler == "none" else peers.samplers(seed)[sampler].fit_resample(X, y)

    def scores(classifier: Any, data: Callable[[], tuple[Floats, Ints]], on: tuple[Floats, Ints, Floats]) -> str:
        y_pred = classifier.fit(*data()).predict(scaler.transform(on[0]))
        accuracy, f1 = (score(on[1], y_pred, sample_weight=on[2]) for score in (accuracy_score, f1_score))
        return f"{accuracy:.3f} / {f1:.3f}"

    rows = [
        [
            sampler,
            *(
                budget.cell(f"{name} with {sampler}", partial(scores, each, partial(resampled, sampler), test))
                for name, each in peers.classifiers(seed).items()
            ),
        ]
        for sampler in ["none", *peers.samplers(seed)]
    ]
    naive = persistence_baseline(trainer.test)
    title = f'Accuracy / F1 on test rows. "As it is now" scores {naive.accuracy:.3f} / {naive.f1:.3f}.'
    yield Table(title=title, header=["sampler", *peers.classifiers(seed)], rows=rows)
    if not grid:
        return

    def aldnet(p: float, dropout: float) -> str:
        return scores(
            ALDNet(dropout=dropout, random_state=seed),
            lambda: UEDSM(p=p, random_state=seed).fit_resample(X, y),
            validation,
        )

    def lstm(size: tuple[int, int], dropout: float) -> str:
        config = replace(PAPER, layers=size[0], heads=size[1], dropout=dropout)
        ensemble = lstm_paper(replace(trainer.training, folds=[last_fold]), config)
        exporter = replace(trainer.exporter, split=replace(trainer.split, folds=[last_fold]))
        return f"{exporter.result_of('lstm_paper', ensemble).validation_average_precision:.3f}"

    yield _grid(
        "UEDSM + ALDNet: accuracy / F1 on validation rows",
        "p",
        [0.35, 0.55, 0.75, 0.9, 0.95],
        [0.1, 0.2, 0.3, 0.4, 0.5, 0.6],
        aldnet,
        budget,
    )
    yield _grid(
        "The paper's LSTM: AP on validation rows",
        "layers, heads",
        list(product((1, 5, 10), (2, 10, 50, 100))),
        [0.1, 0.2, 0.3],
        lstm,
        budget,
    )


def _sample(trainer: ForecastTrainer, period: LabelledData) -> tuple[Floats, Ints, Floats]:
    """A period thinned evenly, though never to under 500 positive rows, and how many rows each stands for."""
    share, random = ROWS / period.scored_mask.sum(), np.random.default_rng(0)
    odds = np.minimum(1, np.where(period.y == 1, max(share, 500 / np.sum(period.y[period.scored_mask])), share))
    at = np.flatnonzero(period.scored_mask & (random.random(len(odds)) < odds))
    return (
        fill_missing(RowFeatures(sensors=trainer.selection.kept).matrix(period.rows, at)),
        period.y[at].astype(np.int64),
        1 / odds[at],
    )


def _grid(
    title: str,
    name: str,
    values: list[Any],
    dropouts: list[float],
    work: Callable[[Any, float], str],
    budget: TimeBudget,
) -> Table:
    rows = [
        [str(value), *(budget.cell(f"{name} {value}, dropout {each}", partial(work, value, each)) for each in dropouts)]
        for value in values
    ]
    return Table(title=title, header=[name, *(f"dropout {each}" for each in dropouts)], rows=rows)
