"""The naive rule that a forecaster has to beat."""

from forewarn.evaluation.forecasts import forecast_metrics
from forewarn.evaluation.metrics import ForecastMetrics
from forewarn.labels.dataset import LabelledData

PERSISTENCE = "as it is now"
"""The name of `persistence_baseline` in reports."""


def persistence_baseline(labelled: LabelledData) -> ForecastMetrics:
    """How well it works to warn of an event whenever one is happening already."""
    return forecast_metrics(labelled, labelled.event_on.astype(float), labelled.event_on & labelled.running)
