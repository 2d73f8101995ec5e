"""The raw readings of a machine that works in cycles: when it works, and whether a meter has changed its scale.

Cycles cannot be cut from a meter that is wrong, so this cannot be left to the cycles themselves.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from forewarn.drift.daily_windows import Day
from forewarn.drift.results import Finding
from forewarn.drift.traces import change_point, trace_of
from forewarn.times import DAY
from forewarn_edge.grid import Floats, Mask, SensorFrame

BLOCK = 200
"""Rows. So many cover a good part of a cycle, or many cycles of rows that were thinned."""
SCALE = 3
"""A meter whose peak is off by this factor has changed its scale. No leak does that to a peak."""


def working_rows(rows: SensorFrame, meters: Iterable[str]) -> Mask:
    """The rows in which some meter swings as it does at work, or in which none moves at all.

    The latter may be a logger that froze, so they are left for the search for outages.
    """
    firsts = np.arange(0, len(rows), BLOCK)
    ages = (rows.steps[-1] - rows.steps[firsts]) * rows.every // DAY
    swings, moves = np.zeros(len(firsts), bool), np.zeros(len(firsts), bool)
    for values in (rows.sensors[name] for name in meters if name in rows.sensors):
        spans = np.nan_to_num(np.fmax.reduceat(values, firsts) - np.fmin.reduceat(values, firsts))
        daily = [np.quantile(spans[ages == age], 0.9) for age in np.unique(ages)]
        swings |= spans > np.median(daily) / 4
        moves |= spans > 0
    return np.repeat(swings | ~moves, BLOCK)[: len(rows)]


def rescaled_meter(sensor: str, days: Sequence[Day], earlier: Finding | None) -> Finding | None:
    """A finding if a meter's peak today is far from its usual one. An `earlier` finding remembers the usual one."""
    if sensor not in days[-1].rows.sensors:
        return None
    today = days[-1].readings(sensor)
    if not (peak := _peak(today[len(today) // 2 :])):  # the day may have begun on the other scale
        return None
    if earlier and earlier.trace and earlier.trace.normal:
        return earlier if _is_off(peak, max(map(abs, earlier.trace.normal))) else None
    peaks = [each for day in days[:-1] if (each := _peak(day.readings(sensor)))]
    usual = float(np.median(peaks)) if len(peaks) >= 2 else 0
    normal_days = [day for day in days[:-1] if usual and 0.5 < _peak(day.readings(sensor)) / usual < 2]
    if len(normal_days) <= len(peaks) / 2 or not _is_off(peak, usual):
        return None
    times = np.concatenate([day.sample_times for day in days])
    place = list(days[-1].rows.sensors).index(sensor)
    values = np.concatenate([day.sample[:, place] for day in days])
    since = change_point(times, np.where(values == 0, np.nan, np.abs(values)))  # zero is zero on any scale
    return Finding(
        sensor=sensor,
        symptom="rescaled",
        sentence=f"`{sensor}` peaks at {peak:.4g}, against a usual {usual:.4g}, as if its unit or range had changed.",
        found=days[-1].end,
        since=since,
        trace=trace_of(times, values, since, np.concatenate([day.readings(sensor) for day in normal_days])),
    )


def _peak(readings: Floats) -> float:
    known = readings[~np.isnan(readings)]
    return float(np.quantile(np.abs(known), 0.99)) if len(known) else 0


def _is_off(peak: float, usual: float) -> bool:
    return not usual / SCALE < peak < usual * SCALE
