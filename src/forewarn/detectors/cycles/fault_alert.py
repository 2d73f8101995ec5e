"""A machine's fault as people read of it: what it is, since when, how it grew, and what it costs."""

import math

import numpy as np

from forewarn.config import ModelSpec
from forewarn.detectors.cycles.config import CycleLeak
from forewarn.detectors.cycles.dataset import air_cost
from forewarn.detectors.cycles.fault_history import RECENT_CYCLES, FaultHistory, JudgedCycles
from forewarn.evaluation.alert_details import AlertDetails, Trend
from forewarn.times import format_time
from forewarn_edge.cycles.bundle import UNKNOWN, CycleMetadata
from forewarn_edge.cycles.leaks import COVERAGE, leak_in_words, rounded_rate
from forewarn_edge.grid import Floats

POINTS = 48
"""At most so many are on the chart. They are stored in the history on each night of a leak."""
FAR_BEYOND = 1.25
"""A leak of this many times the largest trained size tends to be estimated too low."""


def fault_alert(
    history: FaultHistory, model: ModelSpec[CycleLeak], champion: CycleMetadata
) -> tuple[str, AlertDetails]:
    """The alert's text, and its start and chart."""
    cycles, since = history.cycles, int(history.cycles.times[0])
    if not np.isnan(cycles.rate[-1]):
        start = format_time(since, model.zone) + ("" if len(history.before) else " or earlier")
        sentences = [*_size(history, model, champion), f"It has leaked since {start}{_growth(cycles)}."]
        advice = "Find and mend the leak. This ends on the first night whose latest cycles are normal."
        details = AlertDetails(since=since, advice=advice, trend=_trend(history, champion.normal))
        return " ".join([*sentences, _cost_so_far(history, model), air_cost(model).assumptions]), details
    if cycles.classes[-1] == UNKNOWN:
        text = "Its latest cycles are like no class that it has learned. Have the circuit checked."
    else:
        text = f"Its latest cycles are of class `{cycles.classes[-1]}`."
    return text, AlertDetails(since=since)


def present_rate(history: FaultHistory) -> float:
    """The leak's rate now, in L/min. NaN for a fault without a size."""
    return _now(history.cycles.rate)


def _size(history: FaultHistory, model: ModelSpec[CycleLeak], champion: CycleMetadata) -> list[str]:
    """Most of the error is the same in every cycle, so the interval is that of one, and is not narrowed by many."""
    cycles, cost, rate = history.cycles, air_cost(model), rounded_rate(present_rate(history))
    sentences = [
        f"{leak_in_words(history.cylinder, rate)}.",
        f"That wastes {cost.in_words(cost.kwh_per_year(rate))} a year.",
    ]
    if trained := [each.leak for each in champion.leaks.values() if each.cylinder == history.cylinder]:
        low, high = min(rate, math.floor(10 * _now(cycles.low)) / 10), max(rate, math.ceil(10 * _now(cycles.high)) / 10)
        sentences.append(f"The rate is between {low:g} and {high:g} L/min ({COVERAGE:.0%} interval).")
        if rate > FAR_BEYOND * max(trained):
            sentences.append(f"The largest leak that it learned there is {max(trained):g} L/min, so it may be more.")
    return sentences


def _growth(cycles: JudgedCycles) -> str:
    first = cycles[: min(RECENT_CYCLES, (len(cycles) + 1) // 2)]
    if np.median(first.high) < _now(cycles.low) or np.median(first.low) > _now(cycles.high):
        return f", at first about {rounded_rate(float(np.median(first.rate))):g} L/min"
    return ""


def _cost_so_far(history: FaultHistory, model: ModelSpec[CycleLeak]) -> str:
    cycles, cost = history.cycles, air_cost(model)
    wasted, minutes = cost.in_words(cost.kwh(float(cycles.rate @ cycles.minutes))), cycles.minutes.sum()
    duration = f"{minutes / 60:,.0f} hours" if minutes >= 120 else f"{max(minutes, 0.1):.1f} minutes"
    sampled = ", going by a sample of its days" if history.has_skipped_days else ""
    return f"So far it has wasted {wasted} in {duration} of cycles{sampled}."


def _trend(history: FaultHistory, normal: str | None) -> Trend:
    """The medians of equal spans of time, from a little before the leak."""
    leaking, before = history.cycles, history.before[history.before.states == normal]
    span = int(leaking.times[-1] - leaking.times[0]) + 1
    if len(before):
        before = before[before.times > before.times[-1] - max(span // 4, 1)]
    none = np.zeros(len(before))
    times = np.append(before.times, leaking.times)
    rates = [np.append(none, each) for each in (leaking.rate, leaking.low, leaking.high)]
    # Spans start at the leak's first cycle, so that none mixes healthy cycles with it.
    spans = (times - leaking.times[0]) // (1 + span * 5 // (4 * POINTS))
    groups = np.split(np.arange(len(times)), np.flatnonzero(np.diff(spans)) + 1)
    values, low, high = ([round(float(np.median(each[group])), 2) for group in groups] for each in rates)
    return Trend(
        label="leak, L/min",
        band=f"{COVERAGE:.0%} interval",
        times=[int(times[group[len(group) // 2]]) for group in groups],
        values=values,
        low=low,
        high=high,
    )


def _now(values: Floats) -> float:
    return float(np.median(values[-RECENT_CYCLES:]))
