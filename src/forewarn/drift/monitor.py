"""Drift from night to night: a change is news once, then a standing line, and in the end the new normal."""

from collections.abc import Callable, Collection
from dataclasses import replace

from forewarn.drift.comparison import Comparison
from forewarn.drift.daily_windows import Day
from forewarn.drift.results import Drift, DriftStatus, Finding, Symptom
from forewarn.drift.state import DriftState
from forewarn.features.selection import useless
from forewarn.times import DAY
from forewarn_edge.grid import FAR_FUTURE, Mask, SensorFrame

LOOK_BACK = 90 * DAY
REFERENCE_DAYS = 28
FEWEST_DAYS = 5
FEWEST_DAYS_FOR_OUTAGES = 2
PROMOTION_HOLD = 5 * DAY
"""How long a sensor fault holds promotions. After that, models are trained without the sensor."""
FINDING_TTL = 14 * DAY
"""After this long, a change is taken as normal."""


class DriftMonitor(DriftState):
    """Judges a machine's last day."""

    def observe(self, rows: SensorFrame, running: Mask, drifted: Callable[[Comparison], Collection[str]]) -> None:
        """Judge the last day. `drifted` names the sensors whose distributions are past their thresholds."""
        newest = int(rows.steps[-1]) * rows.every
        if newest < self.newest:  # an earlier night is being replayed
            self.drift, self.normal_since = (
                Drift(verdict="stable"),
                -FAR_FUTURE if self.normal_since > newest else self.normal_since,
            )
        open_findings = {each.sensor: each for each in self.drift.findings if newest - each.found < FINDING_TTL}
        expired = [each.found + DAY // 2 for each in self.drift.findings if each.sensor not in open_findings]
        judged_until, self.newest, self.normal_since = self.newest, newest, max([self.normal_since, *expired])
        watched = {name: values for name, values in rows.sensors.items() if "counter" not in (useless(values) or "")}
        days = Day.all_of(replace(rows, sensors=watched), running)
        # While something stands, the reference stays where it was, or it would swallow the change.
        before = min((finding.found for finding in open_findings.values()), default=newest) - DAY
        if sum(day.end <= judged_until for day in days) >= FEWEST_DAYS:
            before = min(before, judged_until)  # days that arrived together have not been judged either
        reference = [day for day in days if day.end <= before][-REFERENCE_DAYS:]
        if not watched or len(reference) < FEWEST_DAYS_FOR_OUTAGES or days[-1].end != newest:
            self.drift = _drift(list(open_findings.values()), newest, "too_little_data")
            return
        comparison = Comparison(list(watched), days, reference, self.normal_since)
        symptoms = list(comparison.outages())
        if enough := len(reference) >= FEWEST_DAYS and bool(comparison.comparable):
            symptoms += comparison.changes(drifted(comparison), [sensor for sensor, *_ in symptoms])
        findings = [_finding(comparison, *each, open_findings.get(each[0]), newest) for each in symptoms]
        self.drift = _drift(findings, newest, "stable" if enough else "too_little_data")


def _finding(
    comparison: Comparison, sensor: str, symptom: Symptom, what: str, earlier: Finding | None, newest: int
) -> Finding:
    finding = Finding(sensor=sensor, symptom=symptom, sentence=f"`{sensor}` {what}.", found=newest)
    if earlier and earlier.is_fault and symptom == "creeping":  # an offset is sudden only on its first night
        return earlier
    if earlier and (earlier.is_fault or not finding.is_fault):
        finding.found = earlier.found
    return finding


def _drift(findings: list[Finding], newest: int, otherwise: DriftStatus) -> Drift:
    faults = [finding for finding in findings if finding.is_fault]
    return Drift(
        verdict="sensor_fault" if faults else "changed" if findings else otherwise,
        findings=findings,
        blocking_sensors=[fault.sensor for fault in faults if newest - fault.found < PROMOTION_HOLD],
    )
