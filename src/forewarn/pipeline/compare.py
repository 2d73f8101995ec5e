"""The papers' tables, on the user's own data. Nothing here is registered."""

import pickle
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, f1_score
from sklearn.preprocessing import StandardScaler

from forewarn.config import Detector, ModelSpec
from forewarn.errors import ForewarnError
from forewarn.evaluation.classes import accuracy
from forewarn.models import UEDSM, ALDNet, peers
from forewarn.models.autoencoder import StackedAutoEncoder, paper_classifiers
from forewarn.models.balanced import filled
from forewarn.models.lstm import PAPER, lstm_paper
from forewarn.pipeline.diagnosis import Diagnosis
from forewarn.pipeline.forecast import Forecast
from forewarn.pipeline.retrain import study_of
from forewarn.reports.digest import Table
from forewarn.store.snapshot import Snapshot
from forewarn.truth import Truth
from forewarn_edge.features import Current
from forewarn_edge.grid import Floats, Ints

ROWS = 12_000
"""An SVM's time grows with the square of this."""


@dataclass
class Budget:
    """Runs each cell of a table while there is time. A cell that cannot run gets a footnote that says why."""

    deadline: float
    on_cell: Callable[[str], None]
    footnotes: list[str] = field(default_factory=list)

    def cell(self, name: str, work: Callable[[], str]) -> str:
        self.on_cell(name)
        try:
            if time.monotonic() > self.deadline:
                raise TimeoutError("The time budget ran out. Raise --budget.")
            with warnings.catch_warnings(action="ignore"):
                return work()
        except (ValueError, RuntimeError, TimeoutError) as error:
            if str(error) not in self.footnotes:
                self.footnotes.append(str(error))
            return f"({self.footnotes.index(str(error)) + 1})"


def compare(model: ModelSpec[Detector], snapshot: Snapshot, budget: Budget, grid: bool) -> Iterator[Table]:
    study = study_of(model, snapshot)[0]
    if obstacle := study.obstacle():
        raise ForewarnError(f"{model.name} cannot be compared yet. {obstacle.reason}")
    if isinstance(study, Forecast):
        yield from _forecasts(study, budget, grid)
    elif isinstance(study, Diagnosis):
        yield from _cycles(study, budget)


def _forecasts(study: Forecast, budget: Budget, grid: bool) -> Iterator[Table]:
    train, validation, test = (_sample(study, study.truth[part]) for part in vars(study.split).values())
    scaler, seed = StandardScaler().fit(train[0]), study.model.detector.seed
    X, y = scaler.transform(train[0]), train[1]

    @cache
    def resampled(sampler: str) -> tuple[Floats, Ints]:
        return (X, y) if sampler == "none" else peers.samplers(seed)[sampler].fit_resample(X, y)

    def scores(classifier: Any, data: Callable[[], tuple[Floats, Ints]], on: tuple[Floats, Ints, Floats]) -> str:
        said = classifier.fit(*data()).predict(scaler.transform(on[0]))
        return (
            f"{accuracy_score(on[1], said, sample_weight=on[2]):.3f} / {f1_score(on[1], said, sample_weight=on[2]):.3f}"
        )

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
    naive = study.baselines["as it is now"]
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
        shape = replace(PAPER, layers=size[0], heads=size[1], dropout=dropout)
        fitted = lstm_paper(study.lesson, shape)
        return f"{study.finish('lstm_paper', fitted, fitted).merit:.3f}"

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


def _cycles(study: Diagnosis, budget: Budget) -> Iterator[Table]:
    names, seen, test = study.labelled[1], np.union1d(*study.split[:2]), study.split[2]

    @cache
    def codes(signal: Any) -> Floats:
        curves = study.curves(signal)
        return StackedAutoEncoder(study.model.detector.seed).fit(curves[seen]).encode(curves)

    def measure(signal: str, classifier: Any) -> str:
        features, start = codes(signal), time.perf_counter()
        classifier.fit(features[seen], names[seen])
        fitted = time.perf_counter()
        said = classifier.predict(features[test])
        times = [f"{seconds:.3f} s" for seconds in (fitted - start, time.perf_counter() - fitted)]
        scores = [f"{score:.3f}" for _, score in list(accuracy(names[test], said))[1:]]
        return "|".join([*scores, f"{len(pickle.dumps(classifier)) / 1000:,.0f} kB", *times])

    rows = [
        [signal, name, *budget.cell(f"{name} on {signal}", partial(measure, signal, classifier)).split("|")]
        for signal in study.model.detector.signals
        for name, classifier in paper_classifiers().items()
    ]
    header = ["signal", "classifier", "accuracy", "precision", "recall", "F1", "size", "training", "prediction"]
    yield Table(title="Auto-encoder features, on test cycles", header=header, rows=rows)


def _sample(study: Forecast, period: Truth) -> tuple[Floats, Ints, Floats]:
    """A period thinned evenly, though never to under 500 positive rows, and how many rows each stands for."""
    share, random = ROWS / period.judged.sum(), np.random.default_rng(0)
    odds = np.minimum(1, np.where(period.y == 1, max(share, 500 / np.sum(period.y[period.judged])), share))
    at = np.flatnonzero(period.judged & (random.random(len(odds)) < odds))
    return (
        filled(Current(sensors=study.selection.kept).matrix(period.rows, at)),
        period.y[at].astype(np.int64),
        1 / odds[at],
    )


def _grid(
    title: str, name: str, values: list[Any], dropouts: list[float], work: Callable[[Any, float], str], budget: Budget
) -> Table:
    rows = [
        [str(value), *(budget.cell(f"{name} {value}, dropout {each}", partial(work, value, each)) for each in dropouts)]
        for value in values
    ]
    return Table(title=title, header=[name, *(f"dropout {each}" for each in dropouts)], rows=rows)
