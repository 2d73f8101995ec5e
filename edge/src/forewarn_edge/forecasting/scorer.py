"""A forecaster on live readings."""

import math
from collections.abc import Iterator
from itertools import compress

import numpy as np

from forewarn_edge.forecasting.attribution import top_sensors
from forewarn_edge.forecasting.bundle import ForecastBundle
from forewarn_edge.forecasting.warning_policy import hold_steps
from forewarn_edge.grid import FAR_FUTURE, Mask, SensorFrame
from forewarn_edge.stream.buffer import StreamBuffer
from forewarn_edge.stream.scorer import CANNOT_JUDGE, CLEAR, STOPPED, WARNING, Event, StreamScorer, iso_time


class ForecastScorer(StreamScorer[ForecastBundle]):
    """Scores each new row, and gives an event for each change of state."""

    bundle_type = ForecastBundle

    def __init__(self) -> None:
        super().__init__()
        self._last_step = -FAR_FUTURE
        self._warns_until: int | None = None
        """The last step of the warning that the rows so far give, if that is known without scoring them again."""

    def prepare(self, bundle: ForecastBundle, buffer: StreamBuffer) -> None:
        self._warns_until = None
        buffer.keep = max(buffer.keep, bundle.context + 1)
        buffer.assume({name: values[-1] for name, values in bundle.metadata.self_test.inputs.items()})

    def score(self, bundle: ForecastBundle, buffer: StreamBuffer, final: bool, with_scores: bool) -> Iterator[Event]:
        if not buffer.fresh:
            return
        rows = buffer.rows(bundle.sensors)
        first = len(rows) - buffer.fresh
        missing = None if buffer.is_complete else _missing(rows, first)
        for row, (step, probability, uncertainty, warning) in enumerate(self._scores(bundle, rows, first)):
            lacks_sensor = missing is not None and bool(missing[row].any())
            is_running = not math.isnan(probability)
            state = _state(warning, lacks_sensor, is_running)
            warns_after_gap = warning and step - self._last_step > rows.stale_after
            is_news = self.change_state(state) or warns_after_gap
            self._last_step = step
            if not (is_news or with_scores):
                continue
            event: Event = {"time": iso_time(step, rows.every)}
            if is_running:
                event |= {"probability": probability, "uncertainty": uncertainty}
                if with_scores:
                    yield {"type": "score", **event, "warning": warning}
            if is_news:
                if warning:
                    event["sensors"] = top_sensors(bundle, rows, first + row)
                if missing is not None and lacks_sensor:
                    event["missing"] = list(compress(rows.sensors, missing[row]))
                if assumed := buffer.assumed(bundle.sensors):
                    event["assumed"] = assumed
                yield {"type": state, **event}

    def _scores(self, bundle: ForecastBundle, rows: SensorFrame, first: int) -> list[tuple[int, float, float, bool]]:
        """The step, probability, uncertainty and warning of each row from `first` on. Mostly that is the next row."""
        step, threshold, hold = int(rows.steps[-1]), bundle.metadata.threshold, hold_steps(bundle.metadata.horizon)
        if self._warns_until is not None and first == len(rows) - 1 and step == self._last_step + 1:
            probability, uncertainty = bundle.score_last(rows)
            if probability >= threshold:
                self._warns_until = step + hold
            warning = step <= self._warns_until and not math.isnan(probability)
            return [(step, float(probability), float(uncertainty), warning)]
        scores = bundle.score(rows, slice(first, None), self.state == CLEAR)
        if scores.probability[-1] >= threshold:
            self._warns_until = step + hold
        else:
            self._warns_until = None if scores.warning[-1] or np.isnan(scores.probability[-1]) else -FAR_FUTURE
        columns = rows.steps[first:], scores.probability, scores.uncertainty, scores.warning
        return list(zip(*(column.tolist() for column in columns), strict=True))


def _state(warning: bool, lacks_sensor: bool, is_running: bool) -> str:
    """A warning is given even with a sensor missing. Only `clear` is withheld."""
    if warning:
        return WARNING
    if lacks_sensor:
        return CANNOT_JUDGE
    return CLEAR if is_running else STOPPED


def _missing(rows: SensorFrame, first: int) -> Mask:
    """For each row from `first` on, which sensors have no reading that is still fresh."""
    start = rows.position(rows.steps[first] - rows.stale_after)
    return np.isnan(rows[start:].matrix(list(rows.sensors))[first - start :])
