"""One model at work: from a feed's fresh rows to events."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import compress
from typing import Any

import numpy as np

from forewarn_edge.agent.feed import Feed
from forewarn_edge.agent.messages import EPOCH
from forewarn_edge.bundle import Bundle
from forewarn_edge.diagnosis import Diagnoser
from forewarn_edge.drivers import drivers
from forewarn_edge.grid import NEVER, Flags, Rows
from forewarn_edge.policy import running

Event = dict[str, Any]
WARNING, CLEAR, STOPPED, CANNOT_JUDGE = "warning", "clear", "stopped", "cannot_judge"


class Watcher:
    """Keeps a model's state, and tells of each change in it. The state outlasts a change of release."""

    def __init__(self) -> None:
        self.state, self._told, self._step = CANNOT_JUDGE, False, -NEVER
        self._cycle: int | None = None
        self._class = ""
        self._recent: deque[str] = deque(maxlen=3)
        """A class must repeat before it is warned of."""

    def watch(self, bundle: Bundle | Diagnoser, feed: Feed, final: bool, scores: bool) -> Iterator[Event]:
        if isinstance(bundle, Diagnoser):
            yield from self._cycles(bundle, feed, final)
        elif feed.fresh:
            yield from self._forecasts(bundle, feed, scores)
        if feed.is_silent and not final:
            yield from self.give_up("no readings are coming")

    def give_up(self, reason: str) -> Iterator[Event]:
        if self.state != CANNOT_JUDGE or not self._told:
            self.state, self._class, self._told = CANNOT_JUDGE, "", True
            yield {"type": CANNOT_JUDGE, "time": datetime.now(UTC).isoformat(), "reason": reason}

    def _forecasts(self, bundle: Bundle, feed: Feed, with_scores: bool) -> Iterator[Event]:
        rows = feed.rows(bundle.sensors)
        first = len(rows) - feed.fresh
        scores, blind = bundle.score(rows, slice(first, None), self.state == CLEAR), _missing(rows, first)
        fresh = rows.steps[first:], scores.probability, scores.uncertainty, scores.warning, blind.any(axis=1)
        for row, (step, probability, uncertainty, warning, is_blind) in enumerate(
            zip(*(each.tolist() for each in fresh), strict=True)
        ):
            judged = not math.isnan(probability)
            # A warning is given even with a sensor missing. Only "all is well" is withheld.
            state = WARNING if warning else CANNOT_JUDGE if is_blind else CLEAR if judged else STOPPED
            is_news = state != self.state or not self._told or (warning and step - self._step > rows.stale_after)
            self.state, self._step, self._told = state, step, True
            if not (is_news or with_scores):
                continue
            event: Event = {"time": _spelled(step, rows.every)}
            if judged:
                event |= {"probability": probability, "uncertainty": uncertainty}
                if with_scores:
                    yield {"type": "score", **event, "warning": warning}
            if is_news:
                if warning:
                    event["sensors"] = drivers(bundle, rows, first + row)
                if is_blind:
                    event["missing"] = list(compress(rows.sensors, blind[row]))
                if assumed := feed.assumed(bundle.sensors):
                    event["assumed"] = assumed
                yield {"type": state, **event}

    def _cycles(self, bundle: Diagnoser, feed: Feed, final: bool) -> Iterator[Event]:
        card, cutter = bundle.card, bundle.card.cutter
        rows = feed.rows([*bundle.sensors, *([cutter.column] if cutter.column else [])])
        if not len(rows) or not (final or rows.steps[-1] - self._step >= cutter.length // 4):
            return
        rows = rows[rows.position(self._step - 4 * cutter.length) :]
        self._step, on = int(rows.steps[-1]), running(rows, card.running_when)
        masked = {name: np.where(on, rows.sensors[name], np.nan) for name in cutter.spans}
        cycles = cutter.cut(replace(rows, sensors={**rows.sensors, **masked}), after=self._cycle)
        # What follows a cycle can still move its start, so it waits until that has been seen.
        cycles = cycles[final | (cycles.first + 1.7 * cutter.length <= self._step)]
        said = bundle.diagnose(cycles)
        for first, name, probability in zip(
            cycles.first.tolist(), said.classes.tolist(), said.probability.tolist(), strict=True
        ):
            event = {"time": _spelled(first, rows.every), "class": name, "probability": probability}
            self._cycle = first
            yield {"type": "cycle", **event}
            self._recent.append(name)
            wavering = card.normal not in self._recent and self.state != WARNING  # between leaks, so no less of one
            if len(self._recent) == self._recent.maxlen and (len(set(self._recent)) == 1 or wavering):
                yield from self._become(CLEAR if name == card.normal else WARNING, event, name)
        if not on[-1] and card.running_when and not np.isnan(rows.held(card.running_when.sensor)[-1]):
            yield from self._become(STOPPED, {"time": _spelled(self._step, rows.every)})
        elif self._step - (self._cycle or -NEVER) > max(rows.stale_after, 4 * cutter.length):
            yield from self._become(
                CANNOT_JUDGE, {"time": _spelled(self._step, rows.every), "reason": "no whole cycle"}
            )

    def _become(self, state: str, event: Event, name: str = "") -> Iterator[Event]:
        if (state, name) != (self.state, self._class):
            self.state, self._class, self._told = state, name, True
            yield {"type": state, **event}


def _missing(rows: Rows, first: int) -> Flags:
    """For each fresh row, which sensors have no value that still holds."""
    start = rows.position(rows.steps[first] - rows.stale_after)
    return np.isnan(rows[start:].matrix(list(rows.sensors))[first - start :])


def _spelled(step: int, every: int) -> str:
    return (EPOCH + timedelta(microseconds=int(step) * every // 1000)).isoformat()
