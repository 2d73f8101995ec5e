"""What the pages of a model's scores are filled in with: a period, one warning, or one event.

A version scores the stored rows again for each of them. Times are in nanoseconds since 1970.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from forewarn.commands import feedback
from forewarn.commands.score import check_usable
from forewarn.commands.sensor_page import data_period
from forewarn.data.machine_data import MachineData, load_machine_data
from forewarn.detectors.protocol import DetectorKind, kind_of
from forewarn.errors import ForewarnError, UsageError
from forewarn.evaluation.evidence import Evidence
from forewarn.plant import Plant
from forewarn.reporting.outcomes import Episode, Outcomes
from forewarn.reporting.panels import Panel
from forewarn.reporting.periods import ShownPeriod
from forewarn.reporting.registry_reader import RegistryReader
from forewarn.reporting.time_panels import TimePanels
from forewarn.stores import bundle_of, history_of, open_snapshot
from forewarn.times import DAY, format_duration
from forewarn_edge.bundle import Bundle
from forewarn_edge.kinds import load_bundle

USUAL_STEPS, MOST_STEPS = 86_400, 600_000
"""The steps that a page scores unless it is asked for more, and the most that it will."""
LISTED = 100
SENSORS = 6
_LEAST_STEPS = 60
"""Shown on each side of a warning or an event."""


@dataclass(frozen=True)
class _Version:
    """One version of a model, on the newest snapshot."""

    plant: Plant
    model: str
    number: int

    @cached_property
    def kind(self) -> DetectorKind[Any]:
        return kind_of(self.plant.config.model(self.model), open_snapshot(self.plant))

    @cached_property
    def bundle(self) -> Bundle:
        what, reader = f"version {self.number} of {self.model}", RegistryReader(self.plant, patience=15)
        onnx = reader.read(what, lambda _: bundle_of(self.plant, self.model, self.number))
        if onnx is None:
            cause = "does not answer" if reader.is_down else "does not have it, or not as it was judged"
            raise ForewarnError(f"Version {self.number} of {self.model} cannot be scored: the registry {cause}.")
        bundle = load_bundle(onnx)
        if not isinstance(bundle, self.kind.bundle_type):
            raise ForewarnError(f"Version {self.number} of {self.model} was trained as another `kind`.")
        return bundle

    @property
    def margin(self) -> int:
        return self.kind.margin(self.bundle) * self.kind.model.machine.step

    def judge(self, period: ShownPeriod) -> tuple[MachineData, Outcomes] | None:
        """Its evidence from just before a period until after it. None if the machine has no rows then."""
        model, snapshot, wider = self.kind.model, self.kind.snapshot, period.widened(self.margin)
        newest, every = snapshot.newest(model.machine_name), model.machine.step
        if period.end <= snapshot.oldest(model.machine_name) or period.start > newest:
            return None
        data = load_machine_data(replace(snapshot, until=wider.end), model.machine_name, model.machine, wider.start)
        if data.rows.position(period.start // every) == len(data.rows):
            return None
        check_usable(self.bundle, self.kind, data)
        evidence = self.kind.evidence(self.bundle, data, period.start - every)
        return data, Outcomes(evidence, min(newest, wider.end), data.rows.stale_after * every)


def scores_page_context(plant: Plant, name: str, start: str = "", end: str = "") -> dict[str, Any]:
    """The champion and the challenger on the same rows, with the warnings and the missed events of each."""
    model, history = plant.config.model(name), history_of(plant, name)
    every, whole = model.machine.step, data_period(plant, model.machine_name)
    period = ShownPeriod.parse(start, end, whole, min(max(3 * DAY, 300 * every), USUAL_STEPS * every))
    if period.length > MOST_STEPS * every:
        raise UsageError(
            f"The scores of {name} are shown for at most {format_duration(MOST_STEPS * every)} at a time, and that "
            f"period has {format_duration(period.length)}. Choose a shorter one, or use `forewarn score`."
        )
    roles = {history.champion: "champion"}
    roles.setdefault(history.challenger, "challenger")
    versions = [_scored(_Version(plant, name, number), role, period) for number, role in roles.items() if number]
    return {
        "model": model,
        "period": period,
        "whole": whole,
        "neighbours": period.neighbours(whole, MOST_STEPS * every),
        "versions": versions,
        **_totals({each["role"]: each["outcomes"] for each in versions if not each["problem"]}, period),
    }


def warning_page_context(plant: Plant, name: str, number: int, time: int) -> dict[str, Any]:
    """The warning that a version had on at a time: what drove it, and what followed."""
    version = _Version(plant, name, number)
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
    version = _Version(plant, name, number)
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


def _scored(version: _Version, role: str, period: ShownPeriod) -> dict[str, Any]:
    """One version's part of the page. If it cannot be scored, the other is still shown."""
    part = {"number": version.number, "role": role}
    try:
        judged = version.judge(period)
    except ForewarnError as error:
        return part | {"problem": str(error)}
    if judged is None:
        return part | {"problem": "The machine has no rows in this period."}
    data, outcomes = judged
    evidence = outcomes.evidence
    episodes = [each for each in outcomes.episodes if each.end >= period.start and each.start < period.end]
    missed = [each for each in evidence.events if each.is_missed and period.start <= each.start < period.end]
    listed = episodes[::-1][:LISTED]
    verdicts = feedback.verdicts_on(version.plant, version.model, [each.start for each in listed])
    return part | {
        "problem": None,
        "outcomes": outcomes,
        "panel": TimePanels(period, data.rows.every).score(f"Version {version.number}, the {role}", outcomes),
        "warnings": [
            (each.start, *outcomes.of_warning(each), outcomes.commonest_class(each), verdict)
            for each, verdict in zip(listed, verdicts, strict=True)
        ],
        "missed": [(each.start, outcomes.of_event(each)) for each in missed[::-1][:LISTED]],
        "is_cut_short": max(len(episodes), len(missed)) > LISTED,
    }


def _totals(roles: Mapping[str, Outcomes], period: ShownPeriod) -> dict[str, Any]:
    """Counts on the rows that no version learned from, since the others would favour the newer version."""
    learned_until = max((each.evidence.learned_until or 0 for each in roles.values()), default=0)
    start = max(period.start, learned_until + 1)
    totals = {role: each.totals(start, period.end) for role, each in roles.items() if start < period.end - 1}
    return {"totals": totals, "counted_after": learned_until if learned_until >= period.start else None}


def _around(version: _Version, first: int, last: int) -> tuple[MachineData, Outcomes, ShownPeriod]:
    """The evidence on a span and its surroundings, or on as much of its start as one page can score."""
    model = version.kind.model
    whole, every = data_period(version.plant, model.machine_name), model.machine.step
    reach = max(min(3 * version.margin, MOST_STEPS // 6 * every), 2 * _LEAST_STEPS * every, (last - first) // 4)
    start = max(first - min(reach, MOST_STEPS // 6 * every), whole.start)
    scored = ShownPeriod(start, min(last + reach, start + MOST_STEPS * every, whole.end), whole.zone)
    if not (last >= whole.start and first < whole.end) or (judged := version.judge(scored)) is None:
        raise UsageError(f"{model.machine_name} has no rows at that time.")
    return *judged, scored


def _whole_warning(version: _Version, first: int, last: int) -> tuple[MachineData, Outcomes, ShownPeriod, Episode]:
    """The warning that was on in a span. While it reaches an edge of the scored rows, more are scored."""
    start, end, before = first, last, None
    while True:
        data, outcomes, scored = _around(version, start, end)
        if (episode := outcomes.episode_in(first, last)) is None:
            raise UsageError(
                f"Version {version.number} of {version.model} gives no warning at that time. "
                "If it once did, rows have changed since."
            )
        is_early, is_late = episode.start < scored.start, episode.end + outcomes.evidence.follow_up > scored.end
        if scored == before or not (is_early or is_late) or 3 * scored.length > MOST_STEPS * data.rows.every:
            return data, outcomes, scored, episode
        start, end, before = start - is_early * scored.length, end + is_late * scored.length, scored


def _shown(evidence: Evidence, scored: ShownPeriod, first: int, last: int, data: MachineData) -> ShownPeriod:
    """Enough before a span to see what was normal, and enough after it to see what followed."""
    before = max(2 * evidence.follow_up, _LEAST_STEPS * data.rows.every, (last - first) // 4)
    after = max(evidence.follow_up + data.rows.every, before // 2)
    return replace(scored, start=max(first - before, scored.start), end=min(last + after, scored.end))


def _view(
    version: _Version, data: MachineData, outcomes: Outcomes, period: ShownPeriod, drivers: Sequence[str], fill: int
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
        expected = None
        if name in evidence.expected:
            expected = charts.line(outcomes.longest_silence).add(evidence.times, evidence.expected[name])
        panels.append(panel := charts.sensor(name, line, backdrop, expected))
        if name in drivers and not panel.note:
            panel.note = "drove the score most" if name == drivers[0] else "drove the score"
    return {
        "model": model,
        "number": version.number,
        "period": period,
        "around": period.widened(min(10 * period.length, USUAL_STEPS * rows.every // 2)),
        "drivers": drivers,
        "panels": panels,
        "has_learned_rows": (evidence.learned_until or 0) > period.start,
    }
