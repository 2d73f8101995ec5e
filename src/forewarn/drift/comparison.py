"""Today against the reference days: the thresholds, and what crossing them means."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from forewarn.drift.daily_windows import Day
from forewarn.drift.residuals import out_of_step
from forewarn.drift.results import Symptom
from forewarn.drift.sensor_faults import silent_or_frozen
from forewarn_edge.grid import Floats

LEAST_DISTANCE = 0.5
"""In deviations."""
CREEP_DAYS = 7
_LEVELS = (np.arange(200) + 0.5) / 200


@dataclass(frozen=True)
class Comparison:
    sensors: list[str]
    days: Sequence[Day]
    """All that are known, ending with today."""
    reference: Sequence[Day]
    normal_since: int

    @cached_property
    def comparable(self) -> list[int]:
        """The sensors that vary, and have readings today and on most reference days."""
        counts = np.array([np.count_nonzero(~np.isnan(day.sample), axis=0) for day in [*self.reference, self.days[-1]]])
        return np.flatnonzero(
            (self._scale[1] > 0) & (counts[-1] >= 10) & (np.mean(counts >= 10, axis=0) > 0.5)
        ).tolist()

    @cached_property
    def profiles(self) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """Each sensor's distribution over the reference and over today, as evenly spaced quantiles."""
        reference, today = (
            {self.sensors[place]: _profile(sample[:, place]) for place in self.comparable}
            for sample in (self._pooled, self.days[-1].sample)
        )
        return reference, today

    @property
    def today(self) -> dict[str, Floats]:
        """In time order."""
        return {self.sensors[place]: self.days[-1].sample[:, place] for place in self.comparable}

    @cached_property
    def thresholds(self) -> dict[str, float]:
        """Twice the furthest that any reference day lies from all of them, and more while they are few."""
        margin = 2 * max(1, np.sqrt(14 / len(self.reference)))
        thresholds = {}
        for place in self.comparable:
            reference = self.profiles[0][self.sensors[place]]
            furthest = max(distance(reference, _profile(day.sample[:, place])) for day in self.reference)
            thresholds[self.sensors[place]] = max(LEAST_DISTANCE, margin * furthest)
        return thresholds

    def outages(self) -> Iterator[tuple[str, Symptom, str]]:
        for sensor in self.sensors:
            if fault := silent_or_frozen(sensor, self.days[-1], self.reference):
                yield sensor, *fault

    def changes(self, drifted: Collection[str], broken: Collection[str]) -> Iterator[tuple[str, Symptom, str]]:
        """`drifted` are the sensors past their thresholds; the `broken` are left out."""
        working = [place for place in self.comparable if self.sensors[place] not in broken]
        today, yesterday, *past = (self._standard(day) for day in [self.days[-1], self.days[-2], *self.reference])
        departures = out_of_step(today, yesterday, past, working)
        alone = len(departures) <= max(2, len(working) // 10)  # sensors do not fail in crowds
        for place in working:
            sensor, departure = self.sensors[place], departures.get(place)
            level = f"{self.days[-1].median[place]:.4g}, against a usual {np.nanmedian(self._pooled[:, place]):.4g}"
            moved = self._unlike_any_day(place) and (sensor in drifted or departure is not None)
            if sensor in drifted and alone and self._in_another_unit(place):
                yield sensor, "rescaled", f"reads around {level}, as if its unit or range had changed"
            elif departure and departure.follows and alone and departure.sudden:
                way = f"{abs(departure.size) * self._scale[1][place]:.3g} {'high' if departure.size > 0 else 'low'}"
                yield sensor, "out_of_step", f"reads about {way} for what the other sensors show"
            elif (departure and departure.follows and alone) or (not moved and self._creeps(place)):
                yield sensor, "creeping", f"has crept to around {level}"
            elif moved:
                yield sensor, "shifted", f"has moved to around {level}"

    def _unlike_any_day(self, place: int) -> bool:
        """A sensor that mostly rests has so small a deviation that one busy hour is a great distance."""
        medians = np.array([day.median[place] for day in self.reference])
        low, high = np.nanmin(medians), np.nanmax(medians)
        margin = max((high - low) / 4, self._scale[1][place] / 2)
        return not low - margin <= self.days[-1].median[place] <= high + margin

    def _in_another_unit(self, place: int) -> bool:
        """Far from all that it has read, or of another size than on any day of a sensor that keeps its size."""
        reference, today = self._pooled[:, place], self.profiles[1][self.sensors[place]]
        low, high = np.nanmin(reference), np.nanmax(reference)
        far = np.mean((today < 2 * low - high) | (today > 2 * high - low)) > 0.1
        sizes = np.array([np.abs(np.nan_to_num(day.sample[:, place])).mean() for day in self.reference])
        steady = sizes.max() < 5 * sizes.min()
        return bool(steady and (far or not sizes.min() / 4 < np.abs(today).mean() < sizes.max() * 4))

    def _creeps(self, place: int) -> bool:
        """The reference moves on each night and would follow a slow change, so look back to the oldest days."""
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

    def _standard(self, day: Day) -> Floats:
        mean, deviation = self._scale
        return np.nan_to_num((day.sample - mean) / np.where(deviation > 0, deviation, 1))

    @cached_property
    def _pooled(self) -> Floats:
        return np.concatenate([day.sample for day in self.reference])

    @cached_property
    def _scale(self) -> tuple[Floats, Floats]:
        pooled = np.ma.masked_invalid(self._pooled)
        return pooled.mean(axis=0).filled(0), pooled.std(axis=0).filled(0)


def distance(reference: Floats, current: Floats) -> float:
    """Evidently's normed Wasserstein distance, which for two profiles is a plain mean."""
    return float(np.abs(current - reference).mean() / max(reference.std(), 0.001)) if len(current) else 0


def _profile(values: Floats) -> Floats:
    known = np.sort(values[~np.isnan(values)])
    return known[(_LEVELS * len(known)).astype(int)] if len(known) else known
