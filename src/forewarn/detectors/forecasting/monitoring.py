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

WARNINGS = 15
"""The last so many, from the last three days, are offered for a verdict."""


def add_last_day_metrics(gate_result: GateResult, labelled: LabelledData, champion: ForecastBundle) -> None:
    """On rows that the champion never learned from."""
    rows = labelled.rows
    start = max(_days_back(rows, 3), rows.position(champion.metadata.learned_until // rows.every + 1))
    scores, day = champion.score(rows, slice(start, None)), max(start, _days_back(rows, 1))
    edges = np.flatnonzero(np.diff(scores.warning, prepend=False, append=False)).reshape(-1, 2)[-WARNINGS:]
    gate_result.warnings = [
        WarningEpisode(
            start=int(rows.steps[start + first]) * rows.every,
            end=int(rows.steps[start + after - 1]) * rows.every,
            probability=float(scores.probability[first]),
            uncertainty=float(scores.uncertainty[first]),
            sensors=top_sensors(champion, rows, start + first),
        )
        for first, after in edges.tolist()
    ]
    today, scores = labelled[day:], scores[day - start :]
    if today.running.any():
        counts = count_events(today, scores.warning)
        gate_result.last_day = LastDayMetrics(
            events=len(today.events),
            missed=(today.events[~counts.caught] * rows.every).tolist(),
            false_warnings=len(counts.false),
            probability=float(np.nanmean(scores.probability)),
            uncertainty=float(np.nanmean(scores.uncertainty)),
        )
        gate_result.notes.append(f"In the last day the champion {gate_result.last_day}.")


def air_blown_off(model: ForecastSpec, machine_data: MachineData) -> list[str]:
    """From the valve itself, since the label leaves out the worst of it."""
    detector, config, day = model.detector, model.config, slice(_days_back(machine_data.rows, 1), None)
    if not isinstance(detector, BlowOff):
        return []
    opening = np.nan_to_num(machine_data.sensor(detector.bov)[day][machine_data.running[day]]).clip(0) / 100
    hours = machine_data.rows.every / DAY * 24
    remark = f"The valve was open for {np.count_nonzero(opening) * hours:.1f} h of the last day"
    if detector.power:
        energy = opening.sum() * hours * detector.power
        remark += f", and blew off about {energy:,.0f} kWh"
        remark += f", or {energy * config.price_per_kwh:,.0f} {config.currency}" if config.price_per_kwh else ""
    return [f"{remark}."]


def _days_back(rows: SensorFrame, days: int) -> int:
    return rows.position(rows.steps[-1] - days * DAY // rows.every + 1)
