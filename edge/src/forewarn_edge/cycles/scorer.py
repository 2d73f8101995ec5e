"""A cycle classifier on live readings."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from forewarn_edge.cycles.bundle import CycleBundle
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
        self._recent_classes: deque[str] = deque(maxlen=REPEATS)

    def prepare(self, bundle: CycleBundle, buffer: StreamBuffer) -> None:
        segmenter = bundle.metadata.segmenter
        buffer.keep = max(buffer.keep, 6 * segmenter.length)
        if segmenter.column:
            buffer.counters = {*buffer.counters, buffer.parser.key(segmenter.column)}

    def score(self, bundle: CycleBundle, buffer: StreamBuffer, final: bool, with_scores: bool) -> Iterator[Event]:
        segmenter, rule = bundle.metadata.segmenter, bundle.metadata.running_when
        rows = buffer.rows([*bundle.sensors, segmenter.column] if segmenter.column else bundle.sensors)
        if not len(rows) or not (final or rows.steps[-1] - self._last_step >= segmenter.length // 4):
            return
        rows = rows[rows.position(self._last_step - 4 * segmenter.length) :]
        self._last_step, is_running = int(rows.steps[-1]), running(rows, rule)
        cycles = bundle.cut(rows, after=self._last_cycle_start)
        # What follows a cycle can still move its start, so it waits until that has been seen.
        cycles = cycles[final | (cycles.first + 1.7 * segmenter.length <= self._last_step)]
        predictions = bundle.classify(cycles)
        columns = cycles.first.tolist(), predictions.classes.tolist(), predictions.probability.tolist()
        for start, name, probability in zip(*columns, strict=True):
            self._last_cycle_start = start
            event = {"time": iso_time(start, rows.every), "class": name, "probability": probability}
            yield {"type": "cycle", **event}
            if state := self._new_state(name, bundle.metadata.normal):
                yield {"type": state, **event}
        now = iso_time(self._last_step, rows.every)
        steps_without_cycle = self._last_step - (self._last_cycle_start or -FAR_FUTURE)
        if rule and not is_running[-1] and not np.isnan(rows.held(rule.sensor)[-1]):
            if self.change_state(STOPPED):
                yield {"type": STOPPED, "time": now}
        elif steps_without_cycle > max(rows.stale_after, 4 * segmenter.length) and self.state != CANNOT_JUDGE:
            self.change_state(CANNOT_JUDGE)
            yield {"type": CANNOT_JUDGE, "time": now, "reason": "no whole cycle"}

    def _new_state(self, name: str, normal: str | None) -> str | None:
        """The state after a cycle of this class, if it has changed."""
        recent = self._recent_classes
        recent.append(name)
        # Cycles that alternate between two sizes of leak are still a leak.
        all_abnormal = normal not in recent and self.state != WARNING
        if len(recent) < REPEATS or not (len(set(recent)) == 1 or all_abnormal):
            return None
        state = CLEAR if name == normal else WARNING
        return state if self.change_state(state, name) else None
