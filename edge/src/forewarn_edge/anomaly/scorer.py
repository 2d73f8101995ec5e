"""An anomaly model on live readings."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from forewarn_edge.anomaly import warning_policy
from forewarn_edge.anomaly.bundle import AnomalyBundle, Scores
from forewarn_edge.grid import FAR_FUTURE, Floats, Ints, SensorFrame
from forewarn_edge.stream.buffer import StreamBuffer
from forewarn_edge.stream.scorer import CANNOT_JUDGE, CLEAR, STOPPED, WARNING, Event, StreamScorer, iso_time


class AnomalyScorer(StreamScorer[AnomalyBundle]):
    """Scores each new row, and gives an event for each change of state.

    It remembers the scores that a warning can depend on, so that a row is scored only once.
    """

    bundle_type = AnomalyBundle
    _score: Floats
    _age: Ints
    _last_step: int

    def __init__(self) -> None:
        super().__init__()
        self._forget()

    def prepare(self, bundle: AnomalyBundle, buffer: StreamBuffer) -> None:
        buffer.keep = max(buffer.keep, bundle.context + 1)
        buffer.assume({name: values[-1] for name, values in bundle.metadata.self_test.inputs.items()})
        self._forget()

    def score(self, bundle: AnomalyBundle, buffer: StreamBuffer, final: bool, with_scores: bool) -> Iterator[Event]:
        if not buffer.fresh:
            return
        rows = buffer.rows(bundle.sensors)
        first = len(rows) - buffer.fresh
        scores = self._scores(bundle, rows, first)
        judged = dict(
            zip(scores.at.tolist(), zip(scores.score.tolist(), scores.warning.tolist(), strict=True), strict=True)
        )
        start = rows.position(rows.steps[first] - rows.stale_after)
        missing = np.isnan(rows[start:].matrix(bundle.sensors))[first - start :]
        for row, lacking in enumerate(missing, first):
            event: Event = {"time": iso_time(rows.steps[row], rows.every)}
            score, warning = judged.get(row, (None, False))
            if score is not None:
                event["score"] = score
                if with_scores:
                    yield {"type": "score", **event, "warning": warning}
            absent = list(compress(bundle.sensors, lacking))
            state = WARNING if warning else _quiet_state(bundle, absent, is_running=score is not None)
            if state == STOPPED and self.state == WARNING:  # a long anomaly is one warning, also through stops
                continue
            if self.change_state(state):
                event |= bundle.explain(rows, row).fields if warning else {}
                yield {"type": state, **event, **({"missing": absent} if absent else {})}

    def _scores(self, bundle: AnomalyBundle, rows: SensorFrame, first: int) -> Scores:
        """The scores from the row `first` on. Earlier rows are scored too after a restart or a new release."""
        if rows.steps[first] <= self._last_step:  # the clock was set back
            self._forget()
        spans, unscored = bundle.normal.spans, rows.position(self._last_step + 1)
        start = max(0, unscored - spans.context - 2 * rows.stale_after)
        is_running = bundle.running(recent := rows[start:])
        at = np.flatnonzero(is_running[unscored - start :]) + unscored
        score, age = bundle.raw_scores(recent, is_running, at - start)
        score, age = np.append(self._score, score), np.append(self._age, age)
        kept = slice(-warning_policy.memory(spans), None)
        self._score, self._age, self._last_step = score[kept], age[kept], int(rows.steps[-1])
        fresh = slice(len(score) - np.count_nonzero(at >= first), None)
        return Scores(at[at >= first], score[fresh], age[fresh], warning_policy.warn(score, age, spans)[fresh])

    def _forget(self) -> None:
        self._score, self._age, self._last_step = np.empty(0, np.float32), np.empty(0, np.int64), -FAR_FUTURE


def _quiet_state(bundle: AnomalyBundle, absent: list[str], is_running: bool) -> str:
    """Each sensor is checked by itself, so the model goes on judging while most of them report."""
    rule = bundle.metadata.running_when
    if 2 * len(absent) >= len(bundle.sensors) or (rule and rule.sensor in absent):
        return CANNOT_JUDGE
    return CLEAR if is_running else STOPPED
