"""What the page of one warning, or of one event, is filled in with. Times are in nanoseconds since 1970."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from forewarn.commands import feedback
from forewarn.commands.scored_version import MOST_STEPS, USUAL_STEPS, ScoredVersion
from forewarn.commands.sensor_page import data_period
from forewarn.data.machine_data import MachineData
from forewarn.errors import UsageError
from forewarn.evaluation.evidence import Evidence
from forewarn.plant import Plant
from forewarn.reporting.outcomes import Episode, Outcomes
from forewarn.reporting.panels import Panel
from forewarn.reporting.periods import ShownPeriod
from forewarn.reporting.time_panels import TimePanels

SENSORS = 6
_LEAST_STEPS = 60
"""Shown on each side of a warning or an event."""


def warning_page_context(plant: Plant, name: str, number: int, time: int) -> dict[str, Any]:
    """The warning that a version had on at a time: what drove it, and what followed."""
    version = ScoredVersion(plant, name, number)
    listed = next((each for each, _ in feedback.recent_warnings(plant, name) if each.start == time), None)
    data, outcomes, scored, episode = _whole_warning(version, time, listed.end if listed else time)
    if not listed and episode.start >= scored.start:
        time = episode.start
    drivers = listed.sensors if listed else []
    drivers = drivers or version.kind.driving_sensors(version.bundle, data, max(episode.start, scored.start))
    period = _shown(outcomes.evidence, scored, min(time, episode.start), episode.end, data)
    return _view(version, data, outcomes, period, drivers, 0) | {
        "subject": "warning",
        "time": time,
        "sentence": outcomes.of_warning(episode)[1],
        "lasted": episode.end - episode.start + data.rows.every,
        "is_cut_off": episode.start < scored.start or outcomes.is_unfinished(episode),
        "named": outcomes.commonest_class(episode),
        "listed": listed,
        "verdict": feedback.verdicts_on(plant, name, [time])[0],
    }


def event_page_context(plant: Plant, name: str, number: int, time: int) -> dict[str, Any]:
    """The event that began at a time, and what a version made of the rows before it."""
    version = ScoredVersion(plant, name, number)
    data, outcomes, scored = _around(version, time, time)
    evidence = outcomes.evidence
    events = [each for each in evidence.events if each.start == time]
    if not events:
        raise UsageError(f"No event of {name} begins at that time. If one once did, rows or logs have changed since.")
    event = max(events, key=lambda each: each.is_missed)
    peak = outcomes.peak_before(event)
    drivers = [] if peak is None else version.kind.driving_sensors(version.bundle, data, int(evidence.times[peak]))
    return _view(version, data, outcomes, _shown(evidence, scored, time, time, data), drivers, SENSORS) | {
        "subject": "missed event" if event.is_missed else "event",
        "time": time,
        "sentence": outcomes.of_event(event),
    }


def _around(version: ScoredVersion, first: int, last: int) -> tuple[MachineData, Outcomes, ShownPeriod]:
    """The evidence on a span and its surroundings, or on as much of its start as one page can score."""
    model = version.kind.model
    whole, every = data_period(version.plant, model.machine_name), model.machine.step
    reach = max(min(3 * version.margin, MOST_STEPS // 6 * every), 2 * _LEAST_STEPS * every, (last - first) // 4)
    start = max(first - min(reach, MOST_STEPS // 6 * every), whole.start)
    scored = ShownPeriod(start, min(last + reach, start + MOST_STEPS * every, whole.end), whole.zone)
    if not (last >= whole.start and first < whole.end) or (judged := version.judge(scored)) is None:
        raise UsageError(f"{model.machine_name} has no rows at that time.")
    return *judged, scored


def _whole_warning(version: ScoredVersion, first: int, last: int) -> tuple[MachineData, Outcomes, ShownPeriod, Episode]:
    """The warning that was on in a span. While it reaches an edge of the scored rows, more are scored."""
    start, end, before = first, last, None
    while True:
        data, outcomes, scored = _around(version, start, end)
        if (episode := outcomes.episode_in(first, last)) is None:
            raise UsageError(
                f"Version {version.number} of {version.model} gives no warning at that time. "
                "If it once did, rows have changed since."
            )
        is_early = episode.start < scored.start
        is_late = scored.end <= min(episode.end + outcomes.evidence.follow_up, outcomes.known_until)
        if scored == before or not (is_early or is_late) or 3 * scored.length > MOST_STEPS * data.rows.every:
            return data, outcomes, scored, episode
        start, end, before = start - is_early * scored.length, end + is_late * scored.length, scored


def _shown(evidence: Evidence, scored: ShownPeriod, first: int, last: int, data: MachineData) -> ShownPeriod:
    """Enough before a span to see what was normal, and enough after it to see what followed."""
    before = max(2 * evidence.follow_up, _LEAST_STEPS * data.rows.every, (last - first) // 4)
    after = max(evidence.follow_up + data.rows.every, before // 2)
    return replace(scored, start=max(first - before, scored.start), end=min(last + after, scored.end))


def _view(
    version: ScoredVersion,
    data: MachineData,
    outcomes: Outcomes,
    period: ShownPeriod,
    drivers: Sequence[str],
    fill: int,
) -> dict[str, Any]:
    """The charts: the score, the driving sensors, the detector's own, and others up to `fill` or if none drove it."""
    model, evidence, rows = version.kind.model, outcomes.evidence, data.rows
    names = dict.fromkeys([*drivers, *map(model.machine.spelled, model.detector.sensors)])
    others = [name for name in version.bundle.sensors if name not in names]
    names |= dict.fromkeys(others[: max(0, (fill if drivers else SENSORS) - len(names))])
    charts = TimePanels(period, rows.every)
    panels: list[Panel] = [charts.score(f"Version {version.number}: {evidence.score_name}", outcomes)]
    backdrop = charts.backdrop(outcomes)
    for name in filter(rows.sensors.__contains__, names):
        line = charts.line(outcomes.longest_silence).add(rows.steps * rows.every, rows.sensors[name])
        panels.append(panel := charts.sensor(name, line, backdrop))
        if name in drivers and not panel.note:
            panel.note = "drove the score most" if name == drivers[0] else "drove the score"
        if name in evidence.expected and line.readings:
            readings = rows.sensors[name][
                (rows.steps * rows.every).searchsorted(evidence.times).clip(max=len(rows) - 1)
            ]
            panels.append(charts.compare(panel, readings, evidence.expected[name], outcomes))
    return {
        "model": model,
        "number": version.number,
        "period": period,
        "around": period.widened(min(10 * period.length, USUAL_STEPS * rows.every // 2)),
        "drivers": drivers,
        "panels": panels,
        "has_learned_rows": (evidence.learned_until or 0) > period.start,
    }
