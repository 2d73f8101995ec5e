"""Training and judging a forecaster: the kinds `blow_off` and `fault_codes`."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from forewarn.clock import DAY, instant, moment
from forewarn.config import Forecaster, ModelSpec
from forewarn.evaluation import gate
from forewarn.evaluation.assessment import OneSensor, as_it_is_now, assess, best_sensor, gives_away, merit
from forewarn.evaluation.events import threshold_for
from forewarn.evaluation.split import split_by_time
from forewarn.models.blend import blend
from forewarn.models.calibration import Calibration, export
from forewarn.models.candidates import STOPPED_EARLY, candidate, simplest_first
from forewarn.models.lesson import Fitted, Lesson
from forewarn.models.selection import Selection, select_sensors
from forewarn.models.windows import longest_window
from forewarn.outcomes import Record, Ruling
from forewarn.pipeline.bundling import wiring_of, with_reference
from forewarn.pipeline.label import History, code_counts, truth_of
from forewarn.pipeline.live_record import add_live_record, air_blown_off
from forewarn.truth import Split, Truth
from forewarn_edge.bundle import Bundle, ForecastCard, Scores
from forewarn_edge.runtime import kind_of

TIE = 0.01
"""Candidates this close on validation are tied, and the simpler one wins."""
FEW = 15
REFERENCE_ROWS = 32


@dataclass(frozen=True)
class Trained:
    name: str
    fitted: Fitted
    probe: Bundle
    """The fit that validation judged."""
    bundle: Bundle
    merit: float
    scores: Scores
    record: Record
    """Like the scores, of the exported bundle on the test rows."""


@dataclass(frozen=True)
class Forecast:
    model: ModelSpec[Forecaster]
    history: History
    faulty: Collection[str] = ()
    """Sensors known to be broken, which no new model should lean on."""
    basis = ""

    @cached_property
    def truth(self) -> Truth:
        return truth_of(self.model, self.history)

    @cached_property
    def split(self) -> Split:
        return split_by_time(self.truth, longest_window(self.model.horizon))

    @cached_property
    def validation(self) -> Truth:
        return self.truth[self.split.validation]

    @cached_property
    def test(self) -> Truth:
        return self.truth[self.split.test]

    @cached_property
    def selection(self) -> Selection:
        detector, spelled = self.model.detector, self.model.machine.spelled
        keep = [spelled(name) for name in [*detector.sensors, *detector.correlation.keep]]
        for name in keep:
            self.history.sensor(name)
        train = np.flatnonzero(self.truth.judged[self.split.train])
        return select_sensors(self.truth.rows, train, detector.correlation.threshold, keep, self.faulty)

    @cached_property
    def lesson(self) -> Lesson:
        seen = self.truth[: self.split.validation.stop]
        return Lesson(seen, self.split.train, self.split.validation, self.selection.kept, self.model.detector.seed)

    @cached_property
    def whole_lesson(self) -> Lesson:
        return replace(self.lesson, train=slice(0, self.split.validation.stop))

    @property
    def events_are_few(self) -> bool:
        """Then validation is a rolling-origin fold: its events are too many to be left unlearned."""
        return len(self.validation.events) >= len(self.truth[self.split.train].events) / 6

    def obstacle(self) -> Ruling | None:
        events, needed = len(self.truth.events), self.model.detector.min_events
        if events < needed:
            reason = f"There {'is 1 event' if events == 1 else f'are {events} events'}, and {needed} are needed."
            return Ruling(decision="too_few_events", reason=reason + self._outlook(events, needed))
        for name in ("train", "validation", "test"):
            period = self.truth[getattr(self.split, name)]
            if min(np.count_nonzero(period.y[period.judged] == label) for label in (0, 1)) < 2:
                reason = f"There are {events} events, but so bunched in time that none is left for the {name} period."
                return Ruling(decision="too_few_events", reason=reason)
        if not self.selection.kept:
            return Ruling(decision="no_skill", reason="Every sensor is empty, constant or a counter.")
        return None

    def train_all(self) -> list[Trained]:
        names, trained = list(self.model.detector.candidates), []
        for name in simplest_first(names):
            first = candidate(name)(self.lesson)
            again = self.events_are_few and name not in STOPPED_EARLY
            trained.append(self.finish(name, first, candidate(name)(self.whole_lesson) if again else first))
        if "blend" in names:
            two = sorted(trained, key=lambda each: -each.merit)[:2]
            trained.append(
                self.finish("blend", blend([each.probe for each in two]), blend([each.bundle for each in two]))
            )
        return trained

    def finish(self, name: str, probe: Fitted, final: Fitted) -> Trained:
        """Calibrate and set the threshold with a fit that has not seen validation; score the final bundle on test."""
        rows, validation = self.truth.rows, self.validation
        card = self._card(name, probe)
        raw = Bundle(export(probe, Calibration(), card)).score(rows, self.split.validation).probability
        calibration = Calibration.fit(raw[validation.judged], validation.y[validation.judged])
        threshold = threshold_for(validation, calibration(raw), self.model.detector.false_warnings_per_day)
        bundle = Bundle(export(final, calibration, self._card(name, final).model_copy(update={"threshold": threshold})))
        last = rows[: np.flatnonzero(self.truth.running)[-1] + 1][-REFERENCE_ROWS:]
        bundle = with_reference(bundle, last.steps, {sensor: last.sensors[sensor] for sensor in bundle.sensors})
        scores = bundle.score(rows, self.split.test)
        record = assess(self.test, scores.probability, scores.warning)
        return Trained(
            name, final, Bundle(export(probe, calibration, card)), bundle, merit(validation, raw), scores, record
        )

    def best(self, trained: list[Trained]) -> Trained:
        """The best on validation. A handful of events cannot tell near rivals apart, and then the blend is safest."""
        top = max(each.merit for each in trained)
        if trained[-1].name == "blend" and len(self.validation.events) < FEW and trained[-1].merit >= 2 / 3 * top:
            return trained[-1]
        return next(each for each in trained if each.merit >= top - TIE)

    def rule(self, challenger: Trained, onnx: bytes | None) -> Ruling:
        champion = _forecaster(onnx)
        budget, naive = self.model.detector.false_warnings_per_day, self.baselines["as it is now"]
        if champion is None or self._obsolete(champion):
            ruling = gate.first_champion(challenger.record, naive, budget)
            ruling.records = {"challenger": challenger.record, **self.baselines}
            if champion is not None:
                ruling.notes.append(f"The champion can no longer be scored: {self._obsolete(champion)}.")
                ruling.alerts = ruling.notes[-1:] * (ruling.decision != "promoted")
        else:
            ruling = self._contest(challenger, champion)
        if gives_away(self.one_sensor, self.lesson.truth):
            ruling.decision = "held"
            ruling.reason = (
                f"`{self.one_sensor.sensor}` alone gives the answer away, so it was probably written after the fact. "
                "Add it to `ignore`. If it really is known beforehand, run `forewarn promote`."
            )
        return ruling

    @cached_property
    def one_sensor(self) -> OneSensor:
        return best_sensor(self.validation, self.selection.kept)

    @cached_property
    def baselines(self) -> dict[str, Record]:
        best = self.one_sensor.record(self.validation, self.test, self.model.detector.false_warnings_per_day)
        return {"as it is now": as_it_is_now(self.test), f"a threshold on {self.one_sensor.sensor}": best}

    def remark(self, ruling: Ruling, onnx: bytes | None) -> None:
        if (champion := _forecaster(onnx)) and not self._obsolete(champion):
            add_live_record(ruling, self.truth, champion)
        ruling.notes += air_blown_off(self.model, self.history)

    def _contest(self, challenger: Trained, champion: Bundle) -> Ruling:
        rows, test = self.truth.rows, self.split.test
        unseen = champion.card.learned_until // rows.every + longest_window(self.model.horizon) + self.model.horizon
        part = slice(max(test.start, rows.position(unseen)), test.stop)
        truth = self.truth[part]
        if len(truth.events) < 2:
            reason = "Too few events are new to both the challenger and the champion to compare them."
            return Ruling(decision="kept", reason=reason, records={"challenger": challenger.record})
        scores = challenger.scores[part.start - test.start :]
        budget = self.model.detector.false_warnings_per_day
        ruling = gate.contest(truth, scores, champion.score(rows, part), as_it_is_now(truth), budget)
        ruling.records |= self.baselines if part == test else {}
        return ruling

    def _obsolete(self, champion: Bundle) -> str | None:
        card, machine = champion.card, self.model.machine
        now = machine.step, self.model.horizon, self.history.running_when
        if (card.wiring.every, card.horizon, card.running_when) != now:
            return "`every`, `horizon` or `running_when` has changed"
        if machine.learn_since and card.learned_until < instant(machine.learn_since, self.model.zone):
            return "it is from before `learn_since`"
        sensors = self.truth.rows[self.split.test].sensors
        gone = [name for name in champion.sensors if name not in sensors or np.isnan(sensors[name]).all()]
        return f"`{gone[0]}` is gone" if gone else None

    def _card(self, name: str, fitted: Fitted) -> ForecastCard:
        rows = self.truth.rows
        return ForecastCard(
            model=self.model.name,
            candidate=name,
            wiring=wiring_of(self.model),
            running_when=self.history.running_when,
            inputs=fitted.inputs,
            horizon=self.model.horizon,
            leads=fitted.leads,
            learned_until=int(self.validation.rows.steps[-1]) * rows.every,
            typical=self.selection.typical,
        )

    def _outlook(self, events: int, needed: int) -> str:
        if unseen := len(self.truth.onsets) - events:
            return f" Another {unseen} came when it was not running, or after rows that lack a label."
        if events == 0 and (seen := code_counts(self.model, self.history).most_common(5)):
            return f" The commonest codes are {', '.join(f'`{code}` ({count})' for code, count in seen)}."
        if events < 2:
            return ""
        first, last = (int(step) * self.truth.rows.every for step in self.truth.rows.steps[[0, -1]])
        ready = last + min((last - first) * (needed - events) // events, 3650 * DAY)
        return f" At this rate it may be ready by {moment(ready).astimezone(self.model.zone):%Y-%m-%d}."


def _forecaster(onnx: bytes | None) -> Bundle | None:
    return Bundle(onnx) if onnx and kind_of(onnx) == "forecast" else None
