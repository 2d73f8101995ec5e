"""Adding up the pieces of a file to its entry in the ledger."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from forewarn.config import Machine, Source
from forewarn.config.machines import FileSource, MaintenanceLog
from forewarn.data.readings import DataIssue, Readings
from forewarn.data.store.ledger import FileValidation
from forewarn.data.store.spans import TimeSpan, union
from forewarn.hashing import short_hash
from forewarn.times import DAY
from forewarn_edge.grid import Floats, step_of

MAX_STRETCHES = 50
LOG_GAP = 30 * DAY
"""A log is silent while all is well, so only so long a silence counts as a gap in it."""
_WAYS_OUT = {
    "range": "If such readings are right, widen `min` or `max`.",
    "text": "If that stands for no reading, list it under `missing` on its source.",
    "width": "Check `delimiter` and `header` on its source.",
}
"""For a file that is set aside, by the kind of an issue whose cause names no key."""


class FileSummary:
    """What the pieces of one file hold, so far."""

    def __init__(self, source: FileSource, machine: Machine) -> None:
        self._source, self._machine = source, machine
        self.pieces = 0
        self._errors: list[DataIssue] = []
        self._warnings: list[DataIssue] = []
        self._totals: Counter[str | None] = Counter()
        """The readings of each sensor and, under None, the records."""
        self._days: Counter[int] = Counter()
        self._readings: Counter[int] = Counter()
        self._stretches: list[TimeSpan] = []
        self._gap = machine.stale_steps * machine.step if isinstance(source, Source) else LOG_GAP
        self._hashes: dict[str, Any] = defaultdict(hashlib.sha256)
        self._sensors: set[str] = set()
        self._text_columns: dict[str, None] = {}
        self._reports: dict[str, str] = {}
        self._varies = self._holds = False
        self._cut_off_at: int | None = None

    def add(self, readings: Readings) -> None:
        """Count one more piece."""
        self.pieces += 1
        self._errors += readings.errors
        self._warnings += readings.warnings
        self._holds, self._cut_off_at = readings.holds, readings.cut_off_at
        self._text_columns |= dict.fromkeys(readings.text_columns)
        self._reports = readings.reports | self._reports
        self._totals[None] += len(readings.times)
        for name, series in readings.sensors.items():
            self._totals[name] += len(series.values)
            self._hashes[name].update(np.ascontiguousarray(series.values).data)
            if name not in self._sensors and not np.isnan(series.values).all():
                self._sensors.add(name)
            self._varies = self._varies or _has_many_values(series.values)
        if len(readings.times):
            self._add_times(readings)

    @property
    def fatal_error(self) -> DataIssue | None:
        """The first reason to set the file aside. Bad readings become missing values, unless most sensors have many."""
        serious = self._serious_errors()
        broken = {error.column for error in serious}
        is_whole_file = len(broken) > len(self._sensors | broken) / 2
        return next((error for error in serious if error.column is None or is_whole_file), None)

    def _serious_errors(self) -> list[DataIssue]:
        # In change-only data, a sensor's only record of the day may be a bad one.
        return [
            error
            for error in self._combined(self._errors)
            if error.count > max(3, error.out_of / 10) or (error.count == error.out_of and not self._holds)
        ]

    def validation(self) -> FileValidation:
        """The file's entry, once its last piece has been added."""
        if error := self.fatal_error:
            return FileValidation(refusal=f"{error} {_WAYS_OUT.get(error.kind, '')}".strip(), line=error.line)
        issues = sorted(self._combined(self._errors + self._warnings), key=lambda issue: issue.line)
        return FileValidation(
            line=issues[0].line if issues else None,
            bad_readings=sum(issue.count for issue in issues),
            first_bad=str(issues[0]) if issues else "",
            has_bad_rows=any(issue.column is None for issue in issues),
            failures=[*map(str, self._serious_errors()), *self._reports.values()],
            text_columns=list(self._text_columns),
            pieces=self.pieces,
            sensors=len(self._sensors),
            sensors_hash=short_hash(sorted(self._sensors)),
            days=dict(sorted(self._days.items())),
            readings=dict(sorted(self._readings.items())),
            stretches=_fewest(union(self._stretches, self._gap)),
            cut_off_at=self._cut_off_at,
            values_hash=self._values_hash(),
        )

    def _add_times(self, readings: Readings) -> None:
        times, every = readings.times, self._machine.step
        steps = step_of(times, every)
        days, rows = np.unique(steps[np.diff(steps, prepend=steps[0] - 1) > 0] * every // DAY, return_counts=True)
        self._days.update(dict(zip(days.tolist(), rows.tolist(), strict=True)))
        borders = np.append(steps.searchsorted(step_of(days * DAY, every)), len(times))
        counts = np.zeros(len(days), np.int64)
        for series in readings.sensors.values():
            missing = series.records[np.isnan(series.values)]
            counts += np.diff(series.records.searchsorted(borders) - missing.searchsorted(borders))
        self._readings.update(dict(zip(days.tolist(), counts.tolist(), strict=True)))
        distances = np.diff(times)
        if isinstance(self._source, Source) and distances.any():
            self._gap = min(max(self._gap, 3 * int(np.median(distances[distances > 0]))), DAY)
        breaks = np.flatnonzero(distances > self._gap)
        starts, ends = times[np.r_[0, breaks + 1]], times[np.r_[breaks, -1]]
        self._stretches += _fewest(list(zip(starts.tolist(), ends.tolist(), strict=True)))

    def _combined(self, issues: list[DataIssue]) -> list[DataIssue]:
        """One issue for each kind and column, counted against the whole file."""
        combined: dict[tuple[str, str | None], DataIssue] = {}
        for issue in issues:
            first = combined.get((issue.kind, issue.column))
            if first is not None:
                issue = replace(first, count=first.count + issue.count, out_of=first.out_of + issue.out_of)
            combined[issue.kind, issue.column] = issue
        if self.pieces == 1:
            return list(combined.values())
        # Pieces without the issue count too. An issue without a line is one of the whole file.
        return [
            replace(issue, out_of=max(issue.out_of, self._totals[issue.column])) if issue.line else issue
            for issue in combined.values()
        ]

    def _values_hash(self) -> str:
        if isinstance(self._source, MaintenanceLog):
            return "edited by hand"  # the same for every version, so the last one replaces all the others
        if not self._varies:
            return ""  # two idle days look alike, and so do two days of a switch
        return short_hash([digest.hexdigest() for digest in self._hashes.values()])


def _has_many_values(values: Floats) -> bool:
    """Whether it is unlikely that another day has the same readings."""
    known = values[~np.isnan(values)]
    return len(np.unique(known)) >= np.clip(len(known), 3, 10)


def _fewest(stretches: list[TimeSpan]) -> list[TimeSpan]:
    """At most MAX_STRETCHES, by closing the shortest gaps."""
    if len(stretches) <= MAX_STRETCHES:
        return stretches
    gaps = sorted(later[0] - earlier[1] for earlier, later in pairwise(stretches))
    return union(stretches, gaps[-MAX_STRETCHES])
