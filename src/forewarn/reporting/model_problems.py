"""The problems that follow from a model's history. They last through nights on which nothing is decided."""

import math
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC
from itertools import islice

from forewarn.config import Detector, ModelSpec
from forewarn.drift.results import Drift
from forewarn.evaluation.metrics import LastDayMetrics
from forewarn.hashing import short_hash
from forewarn.registry.decision_log import DecisionLog, LogEntry
from forewarn.results import Problem
from forewarn.times import DAY, to_timestamp_ns

SETTLED_BY_HAND = ("awaiting_approval", "promotion_held", "missed_events", "false_warnings")
"""The kinds that a promotion, a rollback or a withdrawal ends at once."""
ALPHA = 0.005
"""A day is poor if a sound champion would do as badly less often than this."""
SOUND_RECALL = 2 / 3
_RECENT = 60
"""Entries. An item that is older keeps the start that it was given."""


@dataclass(frozen=True)
class ModelProblems:
    """Finds one model's problems. `newest` is the time of its machine's newest row, in nanoseconds since 1970."""

    model: ModelSpec[Detector]
    history: DecisionLog
    drift: Drift
    newest: int | None

    def __iter__(self) -> Iterator[Problem]:
        yield from self._alerts()
        yield from self._awaiting_approval()
        yield from self._held()
        yield from self._missed_events()
        yield from self._false_warnings()

    def _alerts(self) -> Iterator[Problem]:
        """An alert's topic, such as `leak`, is its kind. One without is known by its words, less the figures."""
        if (last_night := self.history.last_night) is None:
            return
        topics = {alert: topic for topic, alert in last_night.alerts_by_topic.items()}
        advice = "Have it looked into. This ends on the first night that checks it and no longer finds it."
        for alert in last_night.alerts:
            problem = self._problem(
                topics.get(alert, "model_alert"), f"{self.model.name}: {alert}", advice, self.newest
            )
            if details := last_night.alert_details.get(problem.kind):
                problem.since, problem.advice = details.since, details.advice or advice
            if alert not in topics:
                wording = re.sub(r"\d[\d.,]*", "", alert)
                problem.subject += f": {short_hash(wording)[:8]}"
            yield problem

    def _awaiting_approval(self) -> Iterator[Problem]:
        waiting = [entry for entry in self._under_this_champion() if entry.gate_result.decision == "awaiting_approval"]
        if not waiting:
            return
        latest, command = waiting[0].gate_result, f"forewarn promote {shlex.quote(self.model.name)} --version"
        advice = f"Review it, then run `{command} {latest.challenger}`."
        if self.history.champion:
            advice += f" To keep the champion, run `{command} champion`."
        message = f"Version {latest.challenger} of {self.model.name} awaits approval."
        yield self._problem("awaiting_approval", message, advice, to_timestamp_ns(waiting[-1].time, UTC))

    def _held(self) -> Iterator[Problem]:
        """A hold for a faulty sensor is reported with that sensor, and not once more for each model."""
        decisions = (entry for entry in self._under_this_champion() if entry.gate_result.decision != "unchanged")
        last = next(decisions, None)
        if last and last.gate_result.decision == "held" and not self.drift.blocking_sensors:
            message = f"Version {last.gate_result.challenger} of {self.model.name} is held. {last.gate_result.reason}"
            yield self._problem("promotion_held", message, "", to_timestamp_ns(last.time, UTC))

    def _missed_events(self) -> Iterator[Problem]:
        def is_poor(day: LastDayMetrics) -> bool:
            caught = day.events - len(day.missed)
            return caught < day.events / 2 and _binomial_cdf(caught, day.events, self._expected_recall()) < ALPHA

        def is_sound(day: LastDayMetrics) -> bool:
            return day.events > 0 and len(day.missed) <= day.events / 2

        if days := self._poor_days(is_poor, is_sound):
            message = f"{self.model.name} misses too many events: in one day, its champion {days[0]}."
            advice = (
                "Do not rely on its warnings for now. Ask what changed at the machine; after an overhaul, set "
                "`learn_since`. Each night tries to train a better model."
            )
            yield self._problem("missed_events", message, advice, min(days[-1].missed))

    def _false_warnings(self) -> Iterator[Problem]:
        budget = self.model.detector.training_settings.get("false_warnings_per_day")
        if not budget:
            return
        days = self._poor_days(
            is_poor=lambda day: 1 - _poisson_cdf(day.false_warnings - 1, 2 * budget) < ALPHA,
            is_sound=lambda day: day.false_warnings <= 2 * budget,
        )
        if days:
            message = f"{self.model.name} warns too often: in one day, its champion {days[0]}. {budget:g} are allowed."
            advice = "On the plant page, mark the warnings that were real or acted on. Ask what changed at the machine."
            yield self._problem("false_warnings", message, advice, self.newest and self.newest - DAY)

    def _poor_days(
        self, is_poor: Callable[[LastDayMetrics], bool], is_sound: Callable[[LastDayMetrics], bool]
    ) -> list[LastDayMetrics]:
        """The champion's poor days since its last sound one, newest first. A day with few events may be neither."""
        poor = []
        for entry in self._under_this_champion() if self.history.champion else []:
            if (day := entry.gate_result.last_day) is None:
                continue
            if is_sound(day):
                break
            if is_poor(day):
                poor.append(day)
        return poor

    def _expected_recall(self) -> float:
        """The share of events that the champion should catch: no more than it did when it was judged."""
        for entry in reversed(self.history.entries):
            metrics = entry.gate_result.metrics.get("challenger")
            if entry.gate_result.challenger == self.history.champion and metrics and metrics.events:
                return min(SOUND_RECALL, metrics.caught / metrics.events)
        return SOUND_RECALL

    def _under_this_champion(self) -> Iterator[LogEntry]:
        """The nights since the last promotion, or the last decision by a person. Newest first."""
        for entry in islice(reversed(self.history.entries), _RECENT):
            if entry.action == "restore":
                continue
            if entry.action != "night" or entry.gate_result.decision == "promoted":
                return
            yield entry

    def _problem(self, kind: str, message: str, advice: str, since: int | None) -> Problem:
        machine, model = self.model.machine_name, self.model.name
        return Problem(
            step="email", machine=machine, kind=kind, subject=model, message=message, advice=advice, since=since
        )


def _binomial_cdf(successes: int, trials: int, chance: float) -> float:
    """SciPy has this and the next, but takes longer to import than a night with nothing new takes to run."""
    if chance == 0:
        return 1
    log_terms = (
        math.log(math.comb(trials, count)) + count * math.log(chance) + (trials - count) * math.log1p(-chance)
        for count in range(successes + 1)
    )
    return sum(map(math.exp, log_terms))


def _poisson_cdf(limit: int, mean: float) -> float:
    return sum(math.exp(count * math.log(mean) - mean - math.lgamma(count + 1)) for count in range(limit + 1))
