"""What a forecaster's machine did lately, and how its champion fared."""

import numpy as np

from forewarn.data.machine_data import MachineData
from forewarn.detectors.forecasting.config import BlowOff, ForecastSpec
from forewarn.evaluation.decision import GateResult
from forewarn.evaluation.events import count_events
from forewarn.evaluation.metrics import LastDayMetrics, WarningEpisode
from forewarn.labels.dataset import LabelledData
from forewarn.times import DAY
from forewarn_edge.forecasting.attribution import top_sensors
from forewarn_edge.forecasting.bundle import ForecastBundle
from forewarn_edge.grid import SensorFrame

WARNINGS, WARNING_DAYS = 15, 3
"""The last so many warnings, from so many days, are offered for a verdict."""


def recent_warnings(labelled: LabelledData, champion: ForecastBundle) -> list[WarningEpisode]:
    """The champion's last warnings, on rows that it never learned from."""
    rows = labelled.rows
    start = _start_of_last_days(rows, champion, WARNING_DAYS)
    scores = champion.score(rows, slice(start, None))
    edges = np.flatnonzero(np.diff(scores.warning, prepend=False, append=False)).reshape(-1, 2)[-WARNINGS:]
    return [
        WarningEpisode(
            start=int(rows.steps[start + first]) * rows.every,
            end=int(rows.steps[start + after - 1]) * rows.every,
            probability=float(scores.probability[first]),
            uncertainty=float(scores.uncertainty[first]),
            sensors=top_sensors(champion, rows, start + first),
        )
        for first, after in edges.tolist()
    ]


def add_last_day_metrics(gate_result: GateResult, labelled: LabelledData, champion: ForecastBundle) -> None:
    """Record how the champion did in the machine's last day, if it ran at all."""
    day = slice(_start_of_last_days(labelled.rows, champion, 1), None)
    today, scores = labelled[day], champion.score(labelled.rows, day)
    if not today.running.any():
        return
    counts = count_events(today, scores.warning)
    gate_result.last_day = LastDayMetrics(
        events=len(today.events),
        missed=(today.events[~counts.caught] * today.rows.every).tolist(),
        false_warnings=len(counts.false_warnings),
        probability=float(np.nanmean(scores.probability)),
        uncertainty=float(np.nanmean(scores.uncertainty)),
    )
    gate_result.notes.append(f"In the last day the champion {gate_result.last_day}.")


def air_blown_off(model: ForecastSpec, machine_data: MachineData) -> list[str]:
    """A note on the last day's lost air. It is from the valve itself, since the label leaves out the worst."""
    detector, config, day = model.detector, model.config, slice(_days_back(machine_data.rows, 1), None)
    if not isinstance(detector, BlowOff):
        return []
    opening = np.nan_to_num(machine_data.sensor(detector.bov)[day][machine_data.running[day]]).clip(0) / 100
    hours = machine_data.rows.every / DAY * 24
    note = f"The valve was open for {np.count_nonzero(opening) * hours:.1f} h of the last day"
    if detector.power:
        energy = opening.sum() * hours * detector.power
        note += f", and blew off about {energy:,.0f} kWh"
        note += f", or {energy * config.price_per_kwh:,.0f} {config.currency}" if config.price_per_kwh else ""
    return [f"{note}."]


def _start_of_last_days(rows: SensorFrame, champion: ForecastBundle, days: int) -> int:
    return max(_days_back(rows, days), rows.position(champion.metadata.learned_until_ns // rows.every + 1))


def _days_back(rows: SensorFrame, days: int) -> int:
    return rows.position(rows.steps[-1] - days * DAY // rows.every + 1)
