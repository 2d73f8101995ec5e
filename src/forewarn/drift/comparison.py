"""Today against the reference days: the thresholds, and what crossing them means."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from forewarn.drift.daily_windows import Day
from forewarn.drift.residuals import Departure, out_of_step
from forewarn.drift.results import Finding, SensorCheck, Symptom
from forewarn.drift.set_points import is_set_point, mostly_rests
from forewarn.drift.traces import change_point, is_gradual, ramp_start, trace_of
from forewarn.times import DAY
from forewarn_edge.grid import Floats

MIN_THRESHOLD = 0.5
"""In standard deviations."""
CREEP_DAYS = 7
_LEVELS = (np.arange(200) + 0.5) / 200


@dataclass(frozen=True)
class Comparison:
    """The last day against the reference days. A `place` is a sensor's position in `sensors`."""

    sensors: list[str]
    days: Sequence[Day]
    """All that are known, ending with today."""
    reference: Sequence[Day]
    normal_since: int
    broken: Collection[str] = ()
    """Dead or stuck sensors. They are left out."""

    @cached_property
    def set_points(self) -> list[str]:
        """The identifiers and set points, judged on the reference days."""
        return [sensor for sensor in self.sensors if is_set_point(self._reference_readings(sensor))]

    @cached_property
    def comparable(self) -> list[int]:
        """The measurements that vary, and have readings today and on most reference days."""
        counts = np.array([np.count_nonzero(~np.isnan(day.sample), axis=0) for day in [*self.reference, self.days[-1]]])
        usable = (self._scale[1] > 0) & (counts[-1] >= 10) & (np.mean(counts >= 10, axis=0) > 0.5)
        left_out = {*self.set_points, *self.broken}
        return [place for place in np.flatnonzero(usable).tolist() if self.sensors[place] not in left_out]

    @cached_property
    def distances(self) -> dict[str, float]:
        """How far each comparable sensor's distribution lies from that of the reference."""
        return {self.sensors[place]: self._distance(place, self.days[-1]) for place in self.comparable}

    @cached_property
    def thresholds(self) -> dict[str, float]:
        """Twice the furthest that any reference day lies from all of them, and more while they are few."""
        margin = 2 * max(1, np.sqrt(14 / len(self.reference)))
        thresholds = {}
        for place in self.comparable:
            furthest = max(self._distance(place, day) for day in self.reference)
            thresholds[self.sensors[place]] = float(max(MIN_THRESHOLD, margin * furthest))
        return thresholds

    def checks(self) -> list[SensorCheck]:
        """The usual median and today's, for each comparable sensor."""
        today = self.days[-1].median
        return [SensorCheck(sensor=self.sensors[at], usual=self._usual(at), today=today[at]) for at in self.comparable]

    def may_pass(self, finding: Finding) -> bool:
        """Whether a finding could well be one job, or a kind of day that a short reference has not met yet."""
        if self._depends_on_the_job(finding.sensor):
            return True
        is_slight = self.distances[finding.sensor] < 1.5 * self.thresholds[finding.sensor]
        weeks = len(self.reference) // 7
        return finding.symptom == "shifted" and (weeks == 0 or (weeks < 3 and is_slight))

    def findings(self, drifted: Collection[str]) -> Iterator[Finding]:
        """What is unusual today. `drifted` are the sensors whose distributions are past their thresholds."""
        today, yesterday, *past = (self._standard(day) for day in [self.days[-1], self.days[-2], *self.reference])
        departures = out_of_step(today, yesterday, past, self.comparable)
        alone = len(departures) <= max(2, len(self.comparable) // 10)  # sensors do not fail in crowds
        for place in self.comparable:
            departure, is_drifted = departures.get(place), self.sensors[place] in drifted
            if symptom := self._symptom(place, is_drifted, departure, alone):
                yield self._finding(place, symptom, departure if departure and departure.follows else None)

    def _symptom(self, place: int, is_drifted: bool, departure: Departure | None, alone: bool) -> Symptom | None:
        if is_drifted and alone and self._in_another_unit(place):
            return "rescaled"
        if departure and departure.follows and alone and not self._depends_on_the_job(self.sensors[place]):
            return "out_of_step" if departure.sudden else "creeping"
        if (is_drifted or departure) and self._unlike_any_day(place):
            return "shifted"
        return "creeping" if self._creeps(place) else None

    def _finding(self, place: int, symptom: Symptom, departure: Departure | None) -> Finding:
        """A finding with its start and its trace. Its figures are of today's rows after the start."""
        times = np.concatenate([day.sample_times for day in self.days])
        values = np.concatenate([day.sample[:, place] for day in self.days])
        residuals = None
        if departure and symptom in ("out_of_step", "creeping"):
            standard = np.concatenate([self._standard(day) @ departure.weights for day in self.days])
            residuals = np.where(np.isnan(values), np.nan, standard * self._scale[1][place])
        evidence = values if residuals is None else np.abs(residuals)
        # A sudden change began after the reference, or on its last day. A slow one may have begun long before.
        recent = times >= self.reference[-1].sample_times[0]
        since, normal = change_point(times[recent], evidence[recent]), self._pooled[:, place]
        era = times >= min(self.normal_since, self.days[-2].end)
        if symptom == "creeping" or (symptom == "shifted" and is_gradual(times[era], evidence[era], since)):
            since = ramp_start(times[era], evidence[era])
            normal = values[era & (times < since + DAY)]
        latest = times >= max(since, self.days[-1].sample_times[0])
        if residuals is None:
            what = _describe_level(symptom, values[latest], normal)
        else:
            what = _describe_residuals(symptom, residuals[latest])
        return Finding(
            sensor=self.sensors[place],
            symptom=symptom,
            sentence=f"`{self.sensors[place]}` {what}.",
            found=self.days[-1].end,
            since=since,
            trace=trace_of(times, values, since, normal, None if residuals is None else values - residuals),
        )

    def _depends_on_the_job(self, sensor: str) -> bool:
        """Whether a sensor mostly rests, on a machine that changes jobs. Where it rests then says little."""
        has_jobs = any(len(np.unique(self._pooled[:, self.sensors.index(name)])) > 2 for name in self.set_points)
        return has_jobs and mostly_rests(self._reference_readings(sensor))

    def _unlike_any_day(self, place: int) -> bool:
        """Whether today's median is unlike any reference day's.

        Distance alone is not enough: a sensor that mostly rests deviates so little that one busy hour is far off.
        """
        medians = np.array([day.median[place] for day in self.reference])
        low, high = np.nanmin(medians), np.nanmax(medians)
        margin = max((high - low) / 4, self._scale[1][place] / 2)
        return not low - margin <= self.days[-1].median[place] <= high + margin

    def _in_another_unit(self, place: int) -> bool:
        """Whether a sensor that keeps its size is far from all that it has read, or four times off that size."""
        reference, today = self._pooled[:, place], _quantiles(self.days[-1].sample[:, place])
        low, high = np.nanmin(reference), np.nanmax(reference)
        far = np.mean((today < 2 * low - high) | (today > 2 * high - low)) > 0.1
        days = [day for day in self.reference if not np.isnan(day.median[place])]
        sizes = np.array([np.nanmean(np.abs(day.sample[:, place])) for day in days])
        steady = sizes.max() < 5 * sizes.min()
        return bool(steady and (far or not sizes.min() / 4 < np.abs(today).mean() < sizes.max() * 4))

    def _creeps(self, place: int) -> bool:
        """Whether the last week lies clear of the oldest two. The reference itself would follow a slow change."""
        days = [day for day in self.days if day.end >= self.normal_since]
        if len(days) < 3 * CREEP_DAYS:
            return False
        oldest = days[: 2 * CREEP_DAYS]
        then, now = (np.array([day.median[place] for day in some]) for some in (oldest, days[-CREEP_DAYS:]))
        if np.isnan(then).any() or np.isnan(now).any():
            return False
        spread = np.nanstd(np.concatenate([day.sample[:, place] for day in oldest]))
        moved = abs(np.median(now) - np.median(then)) > max(1.5 * spread, 3 * then.std())
        return bool(moved and (now.min() > then.max() or now.max() < then.min()))

    def _usual(self, place: int) -> float:
        return float(np.nanmedian(self._pooled[:, place]))

    def _reference_readings(self, sensor: str) -> Floats:
        return np.concatenate([day.readings(sensor) for day in self.reference])

    def _distance(self, place: int, day: Day) -> float:
        """Evidently's normed Wasserstein distance, which between equally many quantiles is a plain mean."""
        reference, current = self._reference_quantiles[place], _quantiles(day.sample[:, place])
        return float(np.abs(current - reference).mean() / max(self._scale[1][place], 0.001)) if len(current) else 0

    @cached_property
    def _reference_quantiles(self) -> dict[int, Floats]:
        return {place: _quantiles(self._pooled[:, place]) for place in self.comparable}

    def _standard(self, day: Day) -> Floats:
        mean, deviation = self._scale
        return np.nan_to_num((day.sample - mean) / np.where(deviation > 0, deviation, 1))

    @cached_property
    def _pooled(self) -> Floats:
        return np.concatenate([day.sample for day in self.reference])

    @cached_property
    def _scale(self) -> tuple[Floats, Floats]:
        """Each sensor's mean and standard deviation over the reference."""
        pooled = np.ma.masked_invalid(self._pooled)
        return pooled.mean(axis=0).filled(0), pooled.std(axis=0).filled(0)


def _describe_level(symptom: Symptom, readings: Floats, normal: Floats) -> str:
    level = f"around {np.nanmedian(readings):.4g}, against a usual {np.nanmedian(normal):.4g}"
    if symptom == "rescaled":
        return f"reads {level}, as if its unit or range had changed"
    return f"has {'crept' if symptom == 'creeping' else 'moved'} to {level}"


def _describe_residuals(symptom: Symptom, residuals: Floats) -> str:
    mean, size = np.nanmean(residuals), np.sqrt(np.nanmean(residuals**2))
    direction = "high" if mean > 0 else "low"
    amount = f"about {size:.3g} {direction if abs(mean) > size / 2 else 'off'} for what the other sensors show"
    return f"has crept to {amount}" if symptom == "creeping" else f"reads {amount}"


def _quantiles(values: Floats) -> Floats:
    known = np.sort(values[~np.isnan(values)])
    return known[(_LEVELS * len(known)).astype(int)] if len(known) else known
