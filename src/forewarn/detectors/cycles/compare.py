"""The cylinder paper's table, on the user's own data."""

import pickle
import time
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from forewarn.detectors.cycles.trainer import CycleTrainer
from forewarn.detectors.time_budget import TimeBudget
from forewarn.evaluation.classification import classification_metrics
from forewarn.models.cycles.autoencoder import StackedAutoEncoder, paper_classifiers
from forewarn.reporting.model_card import Table
from forewarn_edge.grid import Floats


def paper_tables(trainer: CycleTrainer, budget: TimeBudget) -> Iterator[Table]:
    """The table of classifiers by signal, each on the auto-encoder's features."""
    names, seen, test = trainer.labelled_cycles[1], np.union1d(*trainer.split[:2]), trainer.split[2]

    @cache
    def codes(signal: Any) -> Floats:
        curves = trainer.curves(signal)
        return StackedAutoEncoder(trainer.model.detector.seed).fit(curves[seen]).encode(curves)

    def measure(signal: str, classifier: Any) -> list[str]:
        features, start = codes(signal), time.perf_counter()
        classifier.fit(features[seen], names[seen])
        fitted = time.perf_counter()
        predicted = classifier.predict(features[test])
        times = [f"{seconds:.3f} s" for seconds in (fitted - start, time.perf_counter() - fitted)]
        metrics = classification_metrics(names[test], predicted)
        scores = [f"{score:.3f}" for score in (metrics.accuracy, metrics.precision, metrics.recall, metrics.f1)]
        return [*scores, f"{len(pickle.dumps(classifier)) / 1000:,.0f} kB", *times]

    rows = [
        [signal, name, *budget.cells(f"{name} on {signal}", partial(measure, signal, classifier))]
        for signal in trainer.model.detector.signals
        for name, classifier in paper_classifiers().items()
    ]
    header = ["signal", "classifier", "accuracy", "precision", "recall", "F1", "size", "training", "prediction"]
    yield Table(title="Auto-encoder features, on test cycles", header=header, rows=rows)
