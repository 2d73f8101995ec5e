"""The open item of an anomaly: its text, what to do, and a chart of the sensor that departs most."""

import shlex

import numpy as np

from forewarn.detectors.anomaly.known_events import KnownEvents
from forewarn.evaluation.alert_details import AlertDetails, Trend
from forewarn.evaluation.metrics import WarningEpisode
from forewarn.times import DAY, format_duration, format_time
from forewarn_edge.anomaly.bundle import AnomalyBundle
from forewarn_edge.anomaly.explanation import Departure
from forewarn_edge.anomaly.normal import Check
from forewarn_edge.grid import SensorFrame

POINTS = 96
"""Those of the chart. They are stored in the history on each night of an anomaly."""
_LONGEST_CHART = 14 * DAY


def anomaly_alert(
    warnings: list[tuple[WarningEpisode, int]], last_row: int, champion: AnomalyBundle, events: KnownEvents
) -> tuple[str, AlertDetails]:
    """The alert on some open warnings, each with the row of its highest score. It describes the worst."""
    model, rows = events.model, events.data.rows
    worst, peak = max(warnings, key=lambda each: (each[0].end == last_row, each[0].score))
    start = format_time(worst.start, model.zone)
    when = f"has not run normally since {start}"
    if worst.end != last_row:
        when = f"did not run normally for {format_duration(worst.end - worst.start + rows.every)} from {start}"
    others = f" It warned {len(warnings)} times in the last day." if len(warnings) > 1 else ""
    advice = (
        "Have those parts checked. This ends when the machine has run normally for a day. "
        f"If nothing is wrong, run `forewarn accept {shlex.quote(model.machine_name)}`."
    )
    departures = champion.explain(rows, peak).departures
    trend = _trend(champion, rows, worst, peak, departures[0]) if departures else None
    details = AlertDetails(since=worst.start, advice=advice, trend=trend)
    return f"The machine {when}: {worst.explanation}{others}", details


def _trend(model: AnomalyBundle, rows: SensorFrame, warning: WarningEpisode, peak: int, departure: Departure) -> Trend:
    """The sensor's departure and its limits, in the warning and for as long again on either side."""
    normal, check = model.normal, departure.check
    span = max(warning.end - warning.start, normal.spans.slow * rows.every)
    times = rows.steps * rows.every
    since = max(warning.start - span, warning.end - _LONGEST_CHART)
    at = np.flatnonzero(model.running(rows) & (times >= since) & (times <= warning.end + span))
    at = np.union1d(at[:: 1 + len(at) // POINTS], [peak])
    windows, sensor = model.windows(rows, at), normal.sensors.index(departure.sensor)
    values = (normal.departures(windows) - normal.centres)[:, check, sensor]
    limits = normal.limits[normal.is_starting(windows).astype(int), :, check, sensor].T
    (below, above), known = limits + normal.doubts(windows)[:, check, sensor], ~np.isnan(values)
    what = "log roughness" if check == Check.ROUGHNESS else "departure"
    name = departure.sensor if len(departure.sensor) <= 20 else f"{departure.sensor[:12]}…{departure.sensor[-7:]}"
    return Trend(
        label=f"{what} of {name}",
        band="normal",
        times=times[at][known].tolist(),
        values=values[known].tolist(),
        low=(-below)[known].tolist(),
        high=above[known].tolist(),
    )
