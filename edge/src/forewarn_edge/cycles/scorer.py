"""A cycle classifier on live readings."""

import math
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from forewarn_edge.cycles.bundle import CycleBundle, CyclePredictions
from forewarn_edge.cycles.live_leak import LiveLeak
from forewarn_edge.grid import FAR_FUTURE
from forewarn_edge.running import running
from forewarn_edge.stream.buffer import StreamBuffer
from forewarn_edge.stream.scorer import CANNOT_JUDGE, CLEAR, STOPPED, WARNING, Event, StreamScorer, iso_time

REPEATS = 3
"""The state changes after this many cycles in a row agree."""


class CycleScorer(StreamScorer[CycleBundle]):
    """Classifies each finished cycle, and warns when the last few are abnormal."""

    bundle_type = CycleBundle

    def __init__(self) -> None:
        super().__init__()
        self._last_step = -FAR_FUTURE
        self._last_cycle_start: int | None = None
        self._recent: deque[str | tuple[str | None]] = deque(maxlen=REPEATS)
        """Each cycle's class or, for a leak of any size, its cylinder in a tuple."""
        self._leaks: dict[str | None, LiveLeak] = {}

    def prepare(self, bundle: CycleBundle, buffer: StreamBuffer) -> None:
        segmenter = bundle.metadata.segmenter
        buffer.keep = max(buffer.keep, 6 * segmenter.length)
        if segmenter.column:
            buffer.counters = {*buffer.counters, buffer.parser.key(segmenter.column)}

    def score(self, bundle: CycleBundle, buffer: StreamBuffer, final: bool, with_scores: bool) -> Iterator[Event]:
        segmenter, rule = bundle.metadata.segmenter, bundle.metadata.running_when
        rows = buffer.rows([*bundle.sensors, segmenter.column] if segmenter.column else bundle.sensors)
        if len(rows) and rows.steps[-1] < self._last_step:  # the clock was set back, or `every` has grown
            self._last_step, self._last_cycle_start = -FAR_FUTURE, None
        if not len(rows) or not (final or rows.steps[-1] - self._last_step >= segmenter.length // 4):
            return
        rows = rows[rows.position(self._last_step - 4 * segmenter.length) :]
        self._last_step, is_running = int(rows.steps[-1]), running(rows, rule)
        cycles = bundle.cut(rows, after=self._last_cycle_start)
        # What follows a cycle can still move its start, so it waits until that has been seen.
        cycles = cycles[final | (cycles.first + 1.7 * segmenter.length <= self._last_step)]
        predictions = bundle.classify(cycles)
        for place, start in enumerate(cycles.first.tolist()):
            self._last_cycle_start = start
            minutes = (int(cycles.last[place]) - start + 1) * rows.every / 60e9
            yield from self._events(bundle, predictions, place, iso_time(start, rows.every), minutes)
        now = iso_time(self._last_step, rows.every)
        steps_without_cycle = self._last_step - (self._last_cycle_start or -FAR_FUTURE)
        if rule and not is_running[-1] and not np.isnan(rows.held(rule.sensor)[-1]):
            if self.change_state(STOPPED):
                yield {"type": STOPPED, "time": now}
        elif steps_without_cycle > max(rows.stale_after, 4 * segmenter.length) and self.state != CANNOT_JUDGE:
            self.change_state(CANNOT_JUDGE)
            yield {"type": CANNOT_JUDGE, "time": now, "reason": "no whole cycle"}

    def _events(
        self, bundle: CycleBundle, predictions: CyclePredictions, place: int, time: str, minutes: float
    ) -> Iterator[Event]:
        """A cycle's own event, and any change of state."""
        normal, cost, leak = bundle.metadata.normal, bundle.metadata.cost, None
        event = {"time": time, **{name: _plain(values.item(place)) for name, values in predictions.columns.items()}}
        if (estimates := predictions.leaks) and estimates.is_leak[place]:
            leak = self._leaks.setdefault(event["cylinder"], LiveLeak(event["cylinder"], time))
            leak.add(event["leak"], minutes)
        yield {"type": "cycle", **event, **(leak.fields(cost) if leak and cost else {})}
        if estimates and event["class"] == normal and self._may_still_leak(estimates.rate[place]):
            return
        self._recent.append((leak.cylinder,) if leak else event["class"])
        if not self._agree(normal):
            return
        if event["class"] == normal:
            self._leaks.clear()
        elif leak:
            self._leaks = {leak.cylinder: leak}
        state = CLEAR if event["class"] == normal else WARNING
        if self.change_state(state, leak.announce() if leak else event["class"]):
            yield {"type": state, **event, **(leak.warning_fields(cost) if leak and cost else {})}

    def _may_still_leak(self, rate: float) -> bool:
        return self.state == WARNING and any(leak.could_read(rate) for leak in self._leaks.values())

    def _agree(self, normal: str | None) -> bool:
        """Whether the last cycles settle the state. Those that alternate between two faults are still a fault."""
        all_abnormal = normal not in self._recent and self.state != WARNING
        return len(self._recent) == REPEATS and (len(set(self._recent)) == 1 or all_abnormal)


def _plain(value: object) -> Any:
    """JSON has no NaN."""
    return None if isinstance(value, float) and math.isnan(value) else value
