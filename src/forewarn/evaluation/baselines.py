"""The simple rules that a forecaster has to beat."""

from dataclasses import dataclass

import numpy as np

from forewarn.evaluation.events import threshold_for
from forewarn.evaluation.forecasts import forecast_metrics, validation_score
from forewarn.evaluation.metrics import ForecastMetrics
from forewarn.evaluation.ranking import auroc
from forewarn.labels.dataset import LabelledData
from forewarn_edge.forecasting.warning_policy import warn
from forewarn_edge.grid import Floats

LEAKAGE_AP = 0.999
"""A sensor that alone ranks rows this well was written with the answer in hand."""


def persistence_baseline(labelled: LabelledData) -> ForecastMetrics:
    """The naive baseline: it is happening now, so it will be."""
    return forecast_metrics(labelled, labelled.event_on.astype(float), labelled.event_on & labelled.running)


@dataclass(frozen=True)
class ThresholdBaseline:
    """The best that a plain threshold on one sensor does on validation."""

    sensor: str
    sign: int
    validation_score: float

    def scores(self, labelled: LabelledData) -> Floats:
        values = self.sign * labelled.rows.held(self.sensor)
        return np.where(labelled.running, np.nan_to_num(values, nan=-1e30), np.nan)

    def metrics(self, validation: LabelledData, test: LabelledData, budget: float) -> ForecastMetrics:
        threshold, scores = threshold_for(validation, self.scores(validation), budget), self.scores(test)
        warning = warn(test.rows, scores, threshold, test.horizon)
        ranking = {
            "average_precision": validation_score(test, scores),
            "auroc": auroc(test.y[test.outside_event] == 1, scores[test.outside_event]),
        }
        return forecast_metrics(test, (scores >= threshold).astype(float), warning).model_copy(update=ranking)


def best_sensor(validation: LabelledData, sensors: list[str]) -> ThresholdBaseline:
    options = [ThresholdBaseline(sensor, sign, 0) for sensor in sensors for sign in (1, -1)]
    rated = [
        ThresholdBaseline(each.sensor, each.sign, validation_score(validation, each.scores(validation)))
        for each in options
    ]
    return max(rated, key=lambda each: each.validation_score)


def leaks_label(sensor: ThresholdBaseline, seen: LabelledData) -> bool:
    """Whether the sensor separates the classes over all that was learned from, not just by luck in a few events."""
    return sensor.validation_score >= LEAKAGE_AP and validation_score(seen, sensor.scores(seen)) >= LEAKAGE_AP
