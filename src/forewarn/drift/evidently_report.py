"""Evidently's verdict on the sensors' distributions, from real rows and at the machine's own thresholds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from forewarn.drift.comparison import Comparison
from forewarn.drift.results import Finding

NEAR_THRESHOLD = 0.7
"""A sensor whose estimated distance is below this share of its threshold cannot be past it."""
_NO_MARKUP = str.maketrans("<>&[]", "‹›＆［］")  # noqa: RUF001


def drifted_sensors(comparison: Comparison) -> list[str]:
    """The sensors that Evidently finds past their thresholds.

    It takes seconds to import, so it is asked only about the sensors that are near theirs.
    """
    thresholds = comparison.thresholds
    near = [name for name, distance in comparison.distances.items() if distance >= NEAR_THRESHOLD * thresholds[name]]
    if not near:
        return []
    result = _run(comparison, near, [_value_drift(comparison, sensor) for sensor in near])
    distances = [metric["value"] for metric in result.dict()["metrics"]]
    return [sensor for sensor, distance in zip(near, distances, strict=True) if distance >= thresholds[sensor]]


def evidently_page(comparison: Comparison, findings: Sequence[Finding], all_sensors: bool = False) -> str | None:
    """Evidently's HTML page on the findings and, after them, perhaps on all other sensors. None if it has no rows.

    Its test cannot see a stuck sensor or an offset, and takes one busy hour for drift. Where its verdict would differ
    from Forewarn's, the page shows the sensor's statistics and no verdict.
    """
    from evidently.metrics import MissingValueCount
    from evidently.presets import ValueStats

    found = [finding.sensor for finding in findings if finding.sensor in comparison.sensors]
    sensors = list(dict.fromkeys([*found, *(comparison.thresholds if all_sensors else [])]))
    if not sensors:
        return None
    drifted, metrics = drifted_sensors(comparison), []
    for sensor in sensors:
        has_gaps = np.isnan(comparison.days[-1].sample[:, comparison.sensors.index(sensor)]).any()
        if sensor in comparison.thresholds and (sensor in drifted) == (sensor in found):
            metrics.append(_value_drift(comparison, sensor))
        elif sensor in comparison.broken and has_gaps:
            metrics.append(MissingValueCount(column=_column(sensor)))
        else:
            metrics.append(ValueStats(column=_column(sensor)))
    return _run(comparison, sensors, metrics).get_html_str(as_iframe=False)


def _value_drift(comparison: Comparison, sensor: str) -> Any:
    from evidently.metrics import ValueDrift

    return ValueDrift(column=_column(sensor), method="wasserstein", threshold=comparison.thresholds[sensor])


def _run(comparison: Comparison, sensors: list[str], metrics: list[Any]) -> Any:
    import pandas as pd
    from evidently import DataDefinition, Dataset, Report

    places, columns = [comparison.sensors.index(sensor) for sensor in sensors], list(map(_column, sensors))
    datasets = []
    for days in (comparison.days[-1:], comparison.reference):
        times = pd.to_datetime(np.concatenate([day.sample_times for day in days])).rename("time (UTC)")
        table = pd.DataFrame(np.concatenate([day.sample[:, places] for day in days]), times, columns)
        datasets.append(Dataset.from_pandas(table, DataDefinition(numerical_columns=columns)))
    return Report(metrics).run(*datasets)


def _column(sensor: str) -> str:
    """A sensor's name, made harmless: Evidently puts names into a script and into Markdown as they are."""
    return sensor.translate(_NO_MARKUP)
