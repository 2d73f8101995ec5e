"""A forecaster on live readings."""

import math
from collections.abc import Iterator
from itertools import compress

import numpy as np

from forewarn_edge.forecasting.attribution import top_sensors
from forewarn_edge.forecasting.bundle import ForecastBundle
from forewarn_edge.grid import FAR_FUTURE, Mask, SensorFrame
from forewarn_edge.stream.buffer import StreamBuffer
from forewarn_edge.stream.scorer import CANNOT_JUDGE, CLEAR, STOPPED, WARNING, Event, StreamScorer, iso_time


class ForecastScorer(StreamScorer[ForecastBundle]):
    """Scores each new row, and gives an event for each change of state."""

    bundle_type = ForecastBundle

    def __init__(self) -> None:
        super().__init__()
        self._last_step = -FAR_FUTURE

    def prepare(self, bundle: ForecastBundle, buffer: StreamBuffer) -> None:
        buffer.keep = max(buffer.keep, bundle.context + 1)
        buffer.assume({name: values[-1] for name, values in bundle.metadata.self_test.inputs.items()})

    def score(self, bundle: ForecastBundle, buffer: StreamBuffer, final: bool, with_scores: bool) -> Iterator[Event]:
        if not buffer.fresh:
            return
        rows = buffer.rows(bundle.sensors)
        first = len(rows) - buffer.fresh
        scores, missing = bundle.score(rows, slice(first, None), self.state == CLEAR), _missing(rows, first)
        columns = rows.steps[first:], scores.probability, scores.uncertainty, scores.warning, missing.any(axis=1)
        fresh = zip(*(column.tolist() for column in columns), strict=True)
        for row, (step, probability, uncertainty, warning, lacks_sensor) in enumerate(fresh):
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
                if lacks_sensor:
                    event["missing"] = list(compress(rows.sensors, missing[row]))
                if assumed := buffer.assumed(bundle.sensors):
                    event["assumed"] = assumed
                yield {"type": state, **event}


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
