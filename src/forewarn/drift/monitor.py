"""Drift from night to night. Times are in nanoseconds since 1970.

A sensor fault stays until it is mended or accepted. A change in the machine becomes normal after two weeks.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np

from forewarn.drift.comparison import Comparison
from forewarn.drift.daily_windows import MIN_ROWS, Day
from forewarn.drift.meters import rescaled_meter, working_rows
from forewarn.drift.results import Drift, Finding
from forewarn.drift.sensor_faults import OutageCheck
from forewarn.drift.state import DriftState, PastFault
from forewarn.features.selection import is_counter
from forewarn.times import DAY
from forewarn_edge.grid import FAR_FUTURE, Ints, Mask, SensorFrame

LOOK_BACK = 90 * DAY
REFERENCE_DAYS = 28
FEWEST_DAYS = 5
FEWEST_DAYS_FOR_OUTAGES = 2
FINDING_TTL = 14 * DAY
"""After this long, a change that is no sensor fault is taken as normal."""
CONFIRM_AFTER = 3 * DAY // 2
"""A change that may be just one job, or one unusual day, is reported on its third night."""

DriftTest = Callable[[Comparison], Collection[str]]
"""Names the sensors whose distributions are past their thresholds."""


@dataclass(frozen=True)
class Observation:
    """What a machine sent, up to its newest row."""

    readings: SensorFrame
    running: Mask
    signals: Callable[[], SensorFrame] | None = None
    """Gives the rows to look for changes in, if those are not the readings: a row for each cycle, say."""
    meters: Collection[str] = ()
    """The sensors that the signals are made from."""

    @property
    def newest(self) -> int:
        """The time of the newest row."""
        return int(self.readings.steps[-1]) * self.readings.every


class DriftMonitor(DriftState):
    """Judges a machine's last day, in the light of what earlier nights found."""

    def needs_rows_since(self, newest: int) -> int:
        """The time of the oldest row that `observe` needs. It goes back further while a fault holds the reference."""
        held = [finding.found - 2 * REFERENCE_DAYS * DAY for finding in self.drift.findings if not finding.is_outage]
        return min([newest - LOOK_BACK, *held])

    def forget_sensors(self, is_gone: Callable[[str], bool]) -> None:
        """Drop the findings of sensors that the config now ignores, or calls by another name."""
        self.drift.findings = [finding for finding in self.drift.findings if not is_gone(finding.sensor)]

    def forget_changes_before(self, overhaul: int) -> None:
        """Drop what was found against a reference from before an overhaul. Outages need no reference, and stay."""
        self.drift.findings = [each for each in self.drift.findings if each.is_outage or each.found - DAY > overhaul]
        self.unconfirmed = [each for each in self.unconfirmed if each.found - DAY > overhaul]

    def observe(self, observation: Observation, drifted: DriftTest) -> Comparison | None:
        """Judge the last day, and set `drift`. Returns the comparison, if there were enough days for one."""
        newest = observation.newest
        self._move_on_to(newest)
        judged_until, self.newest = self.newest, newest
        earlier = {finding.sensor: finding for finding in self.drift.findings}
        running = observation.running
        if observation.signals:
            running = running & working_rows(observation.readings, observation.meters)
        days = Day.all_of(_without_counters(observation.readings), running, newest)
        if not days or days[-1].end != newest:
            self._conclude_stopped(observation.readings, observation.readings.steps[running])
            return None
        fewest_days = 1 if observation.signals else FEWEST_DAYS_FOR_OUTAGES  # a cycling meter never rests by chance
        faults = self._outages(OutageCheck(days, self.past_faults, fewest_days), earlier, judged_until)
        broken = {finding.sensor for finding in [*faults, *self.accepted_outages]}
        standing = {name: each for name, each in earlier.items() if not each.is_outage and name not in broken}
        days = Day.all_of(self._without_past_faults(days[-1].rows), running, newest)
        if observation.signals:
            working = [meter for meter in observation.meters if meter not in broken]
            faults += self._rescaled_meters(days, {name: standing.pop(name, None) for name in working}, judged_until)
            # Cycles cannot be cut, or mean nothing, while a meter is wrong.
            is_blind = any(name in observation.meters for name in [*broken, *(fault.sensor for fault in faults)])
            days = [] if is_blind else self._days_of(observation.signals())
        comparison = self._comparison(days, standing.values(), broken, judged_until)
        if comparison is None or not comparison.comparable:
            self.drift = self._verdict([*faults, *standing.values()], Drift(verdict="too_little_data"))
            return None
        changes = self._changes(comparison, drifted(comparison), standing, judged_until)
        stable = Drift(verdict="stable", checks=comparison.checks(), set_points=comparison.set_points)
        self.drift = self._verdict([*faults, *changes], stable)
        return comparison

    def _rescaled_meters(self, days: list[Day], earlier: dict[str, Finding | None], judged_until: int) -> list[Finding]:
        """The findings on some meters, each given with its earlier one. Mended ones are added to the past faults."""
        since_accepted = [day for day in days[:-1] if day.end > self.normal_since - DAY] + days[-1:]
        findings = []
        for meter, before in earlier.items():
            if finding := rescaled_meter(meter, since_accepted, before):
                findings.append(finding)
            elif before:
                self.past_faults.append(PastFault(sensor=meter, since=before.start, until=judged_until + 1))
        return findings

    def _days_of(self, signals: SensorFrame) -> list[Day]:
        return Day.all_of(self._without_past_faults(signals), np.ones(len(signals), bool), self.newest)

    def _move_on_to(self, newest: int) -> None:
        """Let old changes become normal. If an earlier night is being replayed, forget what came after it."""
        if newest < self.newest:
            self.drift, self.unconfirmed = Drift(verdict="stable"), []
            if self.normal_since > newest:
                self.normal_since = -FAR_FUTURE
        changes = [finding for finding in self.drift.findings if not finding.is_fault]
        self._take_as_normal([finding for finding in changes if newest - finding.found >= FINDING_TTL])
        self.past_faults = [fault for fault in self.past_faults if newest - LOOK_BACK < fault.until <= newest + DAY]

    def _outages(self, check: OutageCheck, earlier: dict[str, Finding], judged_until: int) -> list[Finding]:
        """Tonight's dead and stuck sensors. Those that have recovered are added to the past faults."""
        recovered = [finding for finding in self.accepted_outages if not check.continuation(finding)]
        self.accepted_outages = [finding for finding in self.accepted_outages if finding not in recovered]
        accepted = {finding.sensor for finding in self.accepted_outages}
        known = {each.sensor: each for each in [*recovered, *earlier.values()] if each.is_outage}
        findings = []
        for sensor in dict.fromkeys([*check.days[-1].rows.sensors, *known]):
            if sensor in accepted:
                continue
            before = known.get(sensor)
            outage = (before and check.continuation(before)) or check.find(sensor)
            is_over = before and outage and not outage.is_ongoing and outage.since <= judged_until < self.newest
            if outage and not is_over:
                findings.append(check.finding(sensor, outage, before if sensor in earlier else None))
            elif before:
                until = check.recovery_time(before, judged_until)
                self.past_faults.append(PastFault(sensor=sensor, since=before.start, until=until))
        return findings

    def _comparison(
        self, days: list[Day], standing: Iterable[Finding], broken: Collection[str], judged_until: int
    ) -> Comparison | None:
        """While a change stands, the reference stays where it was, or it would swallow the change."""
        before = min((finding.found for finding in [*standing, *self.unconfirmed]), default=self.newest) - DAY
        if sum(day.end <= judged_until for day in days) >= FEWEST_DAYS:
            before = min(before, judged_until)  # days that arrived together have not been judged either
        reference = [day for day in days if day.end <= before][-REFERENCE_DAYS:]
        if len(reference) < FEWEST_DAYS or days[-1].end != self.newest or not days[-1].rows.sensors:
            return None
        return Comparison(list(days[-1].rows.sensors), days, reference, self.normal_since, broken)

    def _changes(
        self, comparison: Comparison, drifted: Collection[str], standing: dict[str, Finding], judged_until: int
    ) -> list[Finding]:
        """Tonight's findings that are no outages, each with the start that it was first given."""
        suspected, self.unconfirmed = {finding.sensor: finding for finding in self.unconfirmed}, []
        findings = {}
        if not standing:  # the reference moves on again, and takes in the days of what was accepted
            self.accepted_changes = []
        for finding in comparison.findings(drifted):
            if finding.sensor in self.accepted_changes:
                continue
            finding = _continued(finding, standing.get(finding.sensor) or suspected.get(finding.sensor))
            is_young = finding.sensor not in standing and self.newest - finding.found < CONFIRM_AFTER
            if is_young and comparison.may_pass(finding):
                self.unconfirmed.append(finding.model_copy(update={"trace": None}))
            else:
                findings[finding.sensor] = finding
        for sensor, finding in standing.items():
            if sensor in findings:
                continue
            if sensor in comparison.sensors and sensor not in [*comparison.distances, *comparison.set_points]:
                findings[sensor] = finding  # it has too few readings today to tell
            elif finding.is_fault:
                self.past_faults.append(PastFault(sensor=sensor, since=finding.start, until=judged_until + 1))
        return list(findings.values())

    def _without_past_faults(self, rows: SensorFrame) -> SensorFrame:
        sensors = dict(rows.sensors)
        for fault in self.past_faults:
            if fault.sensor in sensors:
                times = rows.steps * rows.every
                is_faulty = (fault.since <= times) & (times < fault.until)
                sensors[fault.sensor] = np.where(is_faulty, np.nan, sensors[fault.sensor])
        return replace(rows, sensors=sensors)

    def _conclude_stopped(self, rows: SensorFrame, running_steps: Ints) -> None:
        """The machine hardly ran in its last day, so nothing can be told, and the findings stay."""
        unchecked = Drift(verdict="too_little_data")
        if len(running_steps) >= MIN_ROWS:
            unchecked.stopped_since = int(running_steps[-1]) * rows.every
            later = rows.steps[rows.steps > running_steps[-1]] * rows.every
            unchecked.stopped_days = len(np.unique((later - unchecked.stopped_since) // DAY))
        self.drift = self._verdict(self.drift.findings, unchecked)


def _without_counters(rows: SensorFrame) -> SensorFrame:
    return replace(rows, sensors={name: values for name, values in rows.sensors.items() if not is_counter(values)})


def _continued(finding: Finding, earlier: Finding | None) -> Finding:
    """Tonight's finding as the continuation of an earlier one. A change that turns into a fault starts afresh."""
    if earlier is None or (finding.is_fault and not earlier.is_fault):
        return finding
    since = finding.since if earlier.since is None else earlier.since
    if earlier.is_fault and not finding.is_fault:  # an offset is sudden only on its first night
        return earlier.model_copy(update={"trace": finding.trace, "since": since})
    return finding.model_copy(update={"found": earlier.found, "since": since})
