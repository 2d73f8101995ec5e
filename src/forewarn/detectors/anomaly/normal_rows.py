"""Which rows an anomaly model may learn from. This is what keeps a nightly model from learning a fault as normal."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from forewarn.detectors.anomaly.champion import can_score
from forewarn.detectors.anomaly.known_events import KnownEvents
from forewarn.detectors.anomaly.periods import merged, overlaps, rows_in, warning_periods
from forewarn.times import DAY
from forewarn_edge.anomaly.bundle import AnomalyBundle, Period
from forewarn_edge.anomaly.warning_policy import THRESHOLD
from forewarn_edge.anomaly.windows import BLOCKS, Spans
from forewarn_edge.grid import FAR_FUTURE, Mask, SensorFrame

ACCEPTANCE_REACH = 2 * DAY
"""A verdict covers the rest of its warning for so long, since the warning goes on until the next night."""
_COMPARED_ROWS = 3000


@dataclass(frozen=True)
class NormalRows:
    """A machine's rows, sorted into normal and not."""

    events: KnownEvents
    doubtful_since: int | None = None
    """The start of the earliest open drift finding."""
    warnings: tuple[Period, ...] = ()
    """Those of earlier models."""
    judge: AnomalyBundle | None = None
    """The last of those models."""

    def after(self, model: AnomalyBundle) -> Self:
        """The same, with a model's warnings, and those that it knew of.

        A model that has seen under a day warns of much that is normal, so its own warnings do not count.
        """
        provenance = model.metadata.provenance
        own = unseen_warnings(model, self.rows) if is_experienced(model) and can_score(model, self.events.data) else []
        warnings = merged([*self.warnings, *provenance.set_aside, *provenance.accepted, *own])
        return replace(self, warnings=tuple(warnings), judge=model)

    @property
    def rows(self) -> SensorFrame:
        return self.events.data.rows

    @cached_property
    def accepted(self) -> list[Period]:
        """The stretches that a person has judged to be normal."""
        verdicts = self.events.verdicts("false")
        reached = [
            (first, self._reach(verdict, min(last, verdict[1] + ACCEPTANCE_REACH)))
            for verdict in verdicts
            for first, last in self.warnings
            if overlaps(verdict, [(first, last)])
        ]
        return merged([*verdicts, *reached])

    @cached_property
    def set_aside(self) -> list[Period]:
        """The warnings, or the ends of warnings, that nobody has accepted."""
        found = []
        for first, last in self.warnings:
            covered = max((each[1] for each in self.accepted if overlaps(each, [(first, last)])), default=first - 1)
            if covered < last:
                found.append((covered + 1, last))
        return found

    @cached_property
    def mask(self) -> Mask:
        """For each row, whether it is normal running."""
        model, rows, normal = self.events.model, self.rows, ~self._in_doubt()
        if model.detector.healthy:  # a period that is over is beyond doubt, but one with an open end is not
            bounds = [period.bounds(model.zone) for period in model.detector.healthy]
            healthy = [(since, until - rows.every) for since, until in bounds]
            over = [each for each in healthy if each[1] <= int(rows.steps[-1]) * rows.every]
            normal = (normal & rows_in(rows, healthy)) | rows_in(rows, over)
        return (normal | rows_in(rows, self.accepted)) & self.events.data.running & ~self.events.abnormal

    def _reach(self, verdict: Period, end: int) -> int:
        """How far a verdict covers a warning that goes on until `end`: to just before another sensor departs.

        What the last model already holds as accepted, or as set aside after the verdict, stays so.
        """
        model = self.judge
        if model is None or not can_score(model, self.events.data):
            return end
        provenance = model.metadata.provenance
        end = min([end, *(first - 1 for first, _ in provenance.set_aside if first > verdict[1])])
        settled = max([verdict[1], *(last for first, last in provenance.accepted if first <= end)])
        departs = _another_sensor_departs(model, self.rows, verdict, (settled + 1, end)) if settled < end else None
        return end if departs is None else departs - 1

    def _in_doubt(self) -> Mask:
        """A long warning is raised by the slow checks, which are late, so the rows before it are in doubt too."""
        doubt = self.rows.steps * self.rows.every >= (self.doubtful_since or FAR_FUTURE)
        if self.judge:
            spans = self.judge.normal.spans
            long = [each for each in self.set_aside if is_long(each, spans, self.rows.every)]
            doubt |= rows_in(self.rows, self.set_aside, 2 * spans.short) | rows_in(self.rows, long, spans.context)
        return doubt


def is_experienced(model: AnomalyBundle) -> bool:
    """Whether it has learned from a day of running."""
    return model.metadata.provenance.rows * model.metadata.input_schema.every >= DAY


def is_long(period: Period, spans: Spans, every: int) -> bool:
    """Whether a stretch lasts long enough for the slow checks to see it."""
    return period[1] - period[0] >= BLOCKS // 2 * spans.slow * every


def unseen_warnings(model: AnomalyBundle, rows: SensorFrame) -> list[Period]:
    """A model's warnings after the last row that it learned from. An accepted one that goes on starts at that row."""
    provenance = model.metadata.provenance
    scores = model.score(rows, int(np.searchsorted(rows.steps, provenance.until // rows.every, "right")))
    found = warning_periods(rows, scores)
    if scores.warning[:1].any() and overlaps((provenance.until, provenance.until), provenance.accepted):
        found[0] = provenance.until, found[0][1]
    return found


def _another_sensor_departs(model: AnomalyBundle, rows: SensorFrame, judged: Period, later: Period) -> int | None:
    """When a sensor that was within its limits on the last day of one period first leaves them in a later one."""
    last_day, is_running = (max(judged[0], judged[1] - DAY), judged[1]), model.running(rows)
    before, after = (np.flatnonzero(is_running & rows_in(rows, [period])) for period in (last_day, later))
    if not len(before) or not len(after):
        return None
    before, after = (at[:: 1 + len(at) // _COMPARED_ROWS] for at in (before, after))
    departed, departs = (
        np.abs(model.normal.ratios(model.windows(rows, at))).max(axis=1) >= THRESHOLD for at in (before, after)
    )
    first = after[departs[:, ~departed.any(axis=0)].any(axis=1)][:1]
    return int(rows.steps[first[0]]) * rows.every if len(first) else None
