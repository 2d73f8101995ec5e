"""What can be measured of an anomaly model without labels, on rows that it did not learn from."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from forewarn.detectors.anomaly.known_events import KnownEvents
from forewarn.times import DAY, format_duration
from forewarn_edge.anomaly.bundle import AnomalyBundle, Period
from forewarn_edge.anomaly.warning_policy import THRESHOLD, stretches
from forewarn_edge.anomaly.windows import Spans
from forewarn_edge.grid import Floats, Mask, SensorFrame, step_of

SHIFTS = (1, 3, 10)
"""The sizes of planted shifts, in standard deviations of the sensor. Planted noise has a size of 1."""
PLANTED_SENSORS = 8
LAST_FAILURES = 20
_SCORED_ROWS = 100


@dataclass(frozen=True)
class TrialResult:
    """How a model did. Its `warnings` are in running that is taken to be normal, so they are probably false."""

    running_days: float
    warnings: int
    time_in_warning: float
    planted: dict[str, tuple[int, int]]
    """For each kind of planted fault: how many it found, and of how many."""
    failures: int
    failures_found: int

    @property
    def found(self) -> int:
        """The planted faults that it found."""
        return sum(found for found, _ in self.planted.values())

    @property
    def tried(self) -> int:
        return sum(tried for _, tried in self.planted.values())

    @property
    def metrics(self) -> dict[str, float]:
        """The figures that were measured, by name."""
        figures = {name: getattr(self, name) for name in ("running_days", "warnings", "time_in_warning")}
        figures |= {"planted_found": self.found / self.tried} if self.tried else {}
        return figures | ({"failures_found": self.failures_found / self.failures} if self.failures else {})

    def __str__(self) -> str:
        warnings = "1 warning" if self.warnings == 1 else f"{self.warnings or 'no'} warnings"
        text = f"gave {warnings} in {format_duration(round(self.running_days * DAY))} of unseen running"
        text += f", and found {self.found} of {self.tried} planted faults" if self.tried else ""
        return text + (f" and {self.failures_found} of {self.failures} logged failures" if self.failures else "")


@dataclass(frozen=True)
class Trial:
    """The same tests for every model of one night: the `unseen` rows as they are and with faults, and real failures."""

    events: KnownEvents
    unseen: Mask
    deviations: dict[str, float]
    """The standard deviation of each sensor in normal running."""
    spans: Spans
    seed: int

    def run(self, model: AnomalyBundle) -> TrialResult:
        rows, at = self.events.data.rows, np.flatnonzero(self.unseen)
        scores = model.score(rows[: at[-1] + 1], at[0])
        is_unseen = self.unseen[scores.at]
        began = stretches(scores.warning)[:, 0]
        return TrialResult(
            running_days=len(at) * rows.every / DAY,
            warnings=int(np.count_nonzero(is_unseen[began])),
            time_in_warning=float(scores.warning[is_unseen].mean()),
            planted=self._planted(model),
            failures=len(self.failures),
            failures_found=sum(warns_in(model, rows, each, self.events.margin) for each in self.failures),
        )

    @cached_property
    def failures(self) -> list[Period]:
        """The last logged failures near which the machine ran. No model learns from their rows."""
        data, margin = self.events.data, self.events.margin
        return [each for each in self.events.failures if data.running[_part(data.rows, each, margin)].any()][
            -LAST_FAILURES:
        ]

    def _planted(self, model: AnomalyBundle) -> dict[str, tuple[int, int]]:
        """A fault is found if it raises the score to the threshold in a row where the score was below it."""
        first, after = max(stretches(self.unseen).tolist(), key=lambda stretch: stretch[1] - stretch[0])
        first = max(first, after - self.spans.context)
        start = max(0, first - model.normal.spans.context)
        rows, onset = self.events.data.rows[start:after], first - start
        at = np.arange(onset, len(rows), 1 + (after - first) // _SCORED_ROWS)
        is_running = model.running(rows)
        is_calm = model.raw_scores(rows, is_running, at)[0] < THRESHOLD
        counts: dict[str, tuple[int, int]] = {}
        for kind, faulty in self._faults(rows, onset) if is_calm.any() else ():
            is_found = (model.raw_scores(faulty, is_running, at)[0][is_calm] >= THRESHOLD).any()
            found, tried = counts.get(kind, (0, 0))
            counts[kind] = found + int(is_found), tried + 1
        return counts

    def _faults(self, rows: SensorFrame, onset: int) -> Iterator[tuple[str, SensorFrame]]:
        random = np.random.default_rng(self.seed)
        for sensor in random.permutation(sorted(self.deviations))[:PLANTED_SENSORS].tolist():
            faults: dict[str, Floats | int] = {f"a shift of {size}": size * random.choice([-1, 1]) for size in SHIFTS}
            faults["noise of 1"] = random.normal(size=len(rows) - onset)
            for kind, fault in faults.items():
                values = rows.held(sensor).copy()
                values[onset:] += fault * self.deviations[sensor]
                yield kind, replace(rows, sensors={**rows.sensors, sensor: values})


def warns_in(model: AnomalyBundle, rows: SensorFrame, period: Period, before: int = 0) -> bool:
    """Whether a model's warning is on in a period, or in so many steps before it."""
    part = _part(rows, period, before)
    start = max(0, part.start - model.context)
    return bool(model.score(rows[start : part.stop], part.start - start).warning.any())


def _part(rows: SensorFrame, period: Period, before: int) -> slice:
    first, last = (step_of(time, rows.every) for time in period)
    return slice(rows.position(first - before), rows.position(last + 1))
