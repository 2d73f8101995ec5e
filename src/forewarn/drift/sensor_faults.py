"""Outages: sensors that have died or frozen. Times are in nanoseconds since 1970."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from forewarn.drift.daily_windows import Day
from forewarn.drift.results import Finding
from forewarn.drift.set_points import is_set_point, mostly_rests
from forewarn.drift.state import PastFault
from forewarn.drift.traces import trace_of
from forewarn.times import DAY, SECOND, format_duration
from forewarn_edge.grid import Floats, Mask, SensorFrame

SHORTEST = 30
"""Rows. Anything briefer is a hiccup."""
BASELINE_DAYS = 28
FEWEST_DAYS_OF_WORK = 7


@dataclass(frozen=True)
class Outage:
    """A run of missing readings, or of equal ones."""

    symptom: Literal["dead", "stuck"]
    value: float | None
    since: int
    until: int
    is_ongoing: bool

    def sentence(self, sensor: str) -> str:
        """What is wrong, and for how long."""
        hours = (self.until - self.since) / (3600 * SECOND)
        duration = f"{hours:.0f} h" if 10 <= hours < 100 else format_duration(self.until - self.since)
        if self.symptom == "dead":
            what = "has given no reading" if self.is_ongoing else "gave no reading"
        else:
            what = f"{'has been' if self.is_ongoing else 'was'} stuck at {self.value:g}"
        return f"`{sensor}` {what} for {duration}{'' if self.is_ongoing else ', and then recovered'}."


@dataclass(frozen=True)
class OutageCheck:
    """Looks for outages in the last of some days, against the days before each outage began."""

    days: Sequence[Day]
    past_faults: Collection[PastFault]
    fewest_days: int
    """The days of normal readings that it takes to call a run unusual."""

    def find(self, sensor: str) -> Outage | None:
        """A run of missing or equal readings that is three times the longest in the sensor's past."""
        if sensor not in self._rows.sensors:
            return None
        readings = self.days[-1].readings(sensor)
        first, length = longest_run(np.isnan(readings))
        if length >= min(SHORTEST, len(readings)):
            outage = self._outage(sensor, None, first, length)
            if self._is_dead(length, self._normal_readings(sensor, outage.since)):
                return outage
        first, repeats = longest_run(np.diff(readings) == 0)
        if repeats >= SHORTEST:
            outage = self._outage(sensor, float(readings[first]), first, repeats + 1)
            past = self._normal_readings(sensor, outage.since)
            if self._is_stuck(outage, repeats, past):
                is_at_floor = outage.value in (0, np.nanmin(np.concatenate(past)))
                if not (is_at_floor and self._all_others_are_calm(sensor, first, repeats + 1)):
                    return outage
            elif outage.is_ongoing and repeats > len(readings) / 2 and self._outlasts_all_work(sensor, outage):
                return outage
        return None

    def continuation(self, earlier: Finding) -> Outage | None:
        """An earlier outage, if the last readings still show it. This needs no past, so it never becomes normal."""
        today, value = self.days[-1], None
        if earlier.sensor in self._rows.sensors:
            last = today.readings(earlier.sensor)[-SHORTEST:]
            if len(known := last[~np.isnan(last)]):
                if earlier.stuck_at is None or not np.all(known == earlier.stuck_at):
                    return None
                value = earlier.stuck_at
        until = int(self._rows.steps[today.at[-1]] + 1) * self._rows.every
        return Outage("dead" if value is None else "stuck", value, earlier.start, until, is_ongoing=True)

    def recovery_time(self, earlier: Finding, judged_until: int) -> int:
        """When an outage that is over ended: at the first proper reading after the rows that were last judged."""
        first = self._rows.position(judged_until // self._rows.every + 1)
        values = self._rows.sensors[earlier.sensor][first:]
        proper = np.flatnonzero(~np.isnan(values) & (values != earlier.stuck_at))
        return int(self._rows.steps[first + proper[0]]) * self._rows.every if len(proper) else judged_until + 1

    def finding(self, sensor: str, outage: Outage, earlier: Finding | None) -> Finding:
        """An outage as a finding. It keeps the start of an `earlier` fault of the same sensor."""
        finding = Finding(
            sensor=sensor,
            symptom=outage.symptom,
            sentence=outage.sentence(sensor),
            found=earlier.found if earlier else self.days[-1].end,
            since=earlier.since if earlier and earlier.since is not None else outage.since,
            stuck_at=outage.value,
            trace=earlier.trace if earlier else None,
        )
        if normal := self._normal_readings(sensor, finding.start):
            at = np.concatenate([day.at for day in self.days])
            times, values = self._rows.steps[at] * self._rows.every, self._rows.sensors[sensor][at]
            finding.trace = trace_of(times, values, finding.start, np.concatenate(normal))
        return finding

    @cached_property
    def _rows(self) -> SensorFrame:
        return self.days[-1].rows

    def _outage(self, sensor: str, value: float | None, first: int, length: int) -> Outage:
        """A run in today's readings, followed back to where it really began."""
        at, values = self.days[-1].at, self._rows.sensors[sensor]
        before = np.concatenate([day.at for day in self.days[:-1]] + [at[:first]]) if first == 0 else at[:first]

        def differs(some: Floats) -> Mask:
            return ~np.isnan(some) if value is None else (some != value) & ~np.isnan(some)

        # First the last running row that was fine, then any row after it, since it may have failed during a stop.
        fine = before[differs(values[before])]
        search_from = int(fine[-1]) if len(fine) else 0
        differing = np.flatnonzero(differs(values[search_from : at[first]]))
        start = search_from + (int(differing[-1]) + 1 if len(differing) else 0)
        return Outage(
            symptom="dead" if value is None else "stuck",
            value=value,
            since=int(self._rows.steps[start]) * self._rows.every,
            until=int(self._rows.steps[at[first + length - 1]] + 1) * self._rows.every,
            is_ongoing=first + length == len(at),
        )

    def _normal_days(self, sensor: str, before: int) -> list[Day]:
        """The days before a time, without those of the sensor's earlier faults."""
        faults = [fault for fault in self.past_faults if fault.sensor == sensor]
        days = [
            day
            for day in self.days[:-1]
            if day.end < before and not any(fault.since <= day.end < fault.until + DAY for fault in faults)
        ]
        return days[-BASELINE_DAYS:] if sensor in self._rows.sensors else []

    def _normal_readings(self, sensor: str, before: int) -> list[Floats]:
        return [day.readings(sensor) for day in self._normal_days(sensor, before)]

    def _is_dead(self, length: int, past: list[Floats]) -> bool:
        rows = len(self.days[-1].at)
        if len(past) < self.fewest_days or not _is_unusual(length, rows, [np.isnan(day) for day in past]):
            return False
        return length == rows or not is_set_point(np.concatenate(past))  # a program number is empty between jobs

    def _is_stuck(self, outage: Outage, repeats: int, past: list[Floats]) -> bool:
        pairs = len(self.days[-1].at) - 1
        if len(past) < self.fewest_days:
            return False
        pooled = np.concatenate(past)
        # A fine meter's hours at zero, in a standstill, excuse no hours at another value. A coarse one rests anywhere.
        lowest = [0, np.fmin.reduce(pooled)]
        at_work = pooled[~np.isin(pooled, lowest)]
        is_fine = np.count_nonzero(np.diff(at_work) == 0) < len(at_work) / 4
        resting = lowest if is_fine and outage.value not in lowest else []
        if not _is_unusual(repeats, pairs, [(np.diff(day) == 0) & ~np.isin(day[1:], resting) for day in past]):
            return False
        if is_set_point(pooled) or np.mean(pooled == outage.value) > 0.2:  # a closed valve is not stuck
            return False
        # An axis can rest for hours. Only a restless sensor is stuck after less than a day.
        return repeats == pairs or not mostly_rests(pooled)

    def _outlasts_all_work(self, sensor: str, outage: Outage) -> bool:
        """Whether the machine has done far more work during a run than during any earlier one.

        A coarse sensor, or an axis, holds still for whole days when the machine does. So time says little.
        """
        days = self._normal_days(sensor, outage.since)
        if len(days) < FEWEST_DAYS_OF_WORK:
            return False
        at = np.concatenate([day.at for day in days])
        values = self._rows.sensors[sensor][at]
        if outage.value in (0, np.fmin.reduce(values)) or is_set_point(values):  # a valve may stay shut for good
            return False
        run_starts = np.flatnonzero(np.diff(values, prepend=np.nan) != 0)
        most = np.add.reduceat(self._work[at], run_starts).max()
        during = self._work[self._rows.position(outage.since // self._rows.every) :].sum()
        return bool(during > 3 * most)

    @cached_property
    def _work(self) -> Floats:
        """For each row, how much the sensors move. Each sensor's changes add up to one."""
        work = np.zeros(len(self._rows))
        for values in self._rows.sensors.values():
            changes = np.flatnonzero(np.abs(np.diff(values)) > 0) + 1
            work[changes] += 1 / max(len(changes), 1)
        return work

    def _all_others_are_calm(self, sensor: str, first: int, length: int) -> bool:
        """A meter that reads its lowest is right if the other sensors show that the machine stood still."""
        at = self.days[-1].at[first : first + length]
        earlier = np.concatenate([day.at for day in self.days[:-1]] or [at])
        swings = [
            (_swing(values[at]), _swing(values[earlier]))
            for name, values in self._rows.sensors.items()
            if name != sensor
        ]
        return any(usual > 0 for _, usual in swings) and all(now <= usual / 4 for now, usual in swings)


def longest_run(flags: Mask) -> tuple[int, int]:
    """The first position and the length of the longest run of flags."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    lengths = edges[1::2] - edges[::2]
    return (int(edges[2 * lengths.argmax()]), int(lengths.max())) if len(lengths) else (0, 0)


def _is_unusual(length: int, out_of: int, past: Sequence[Mask]) -> bool:
    """Whether a run is three times the longest before or, if it fills the day, three times the largest share."""
    longest = [longest_run(flags)[1] for flags in past]
    if length == out_of:
        return all(3 * run < len(flags) for run, flags in zip(longest, past, strict=True))
    return length > max(3 * max(longest), out_of / 12)


def _swing(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(known.std()) if len(known) else 0
