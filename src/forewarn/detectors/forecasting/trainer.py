"""Training and judging a forecaster: the kinds `blow_off` and `fault_codes`."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from forewarn.data.machine_data import MachineData
from forewarn.detectors.forecasting.config import ForecastSpec
from forewarn.detectors.forecasting.labelling import code_counts, label_rows
from forewarn.detectors.forecasting.monitoring import add_last_day_metrics, air_blown_off
from forewarn.evaluation import gate
from forewarn.evaluation.baselines import ThresholdBaseline, best_sensor, leaks_label, persistence_baseline
from forewarn.evaluation.decision import GateResult
from forewarn.evaluation.events import threshold_for
from forewarn.evaluation.forecasts import forecast_metrics, validation_score
from forewarn.evaluation.metrics import ForecastMetrics
from forewarn.evaluation.split import Split, split_by_time
from forewarn.export.bundle import input_schema_of, with_self_test
from forewarn.features.selection import Selection, select_sensors
from forewarn.features.windows import longest_window
from forewarn.labels.dataset import LabelledData
from forewarn.models.forecasting.blend import blend
from forewarn.models.forecasting.calibration import Calibration, export
from forewarn.models.forecasting.candidates import STOPPED_EARLY, candidate, simplest_first
from forewarn.models.forecasting.protocol import ModelGraph, TrainingData
from forewarn.registry.draft import ModelVersionDraft
from forewarn.times import DAY, to_datetime, to_timestamp_ns
from forewarn_edge.forecasting.bundle import ForecastBundle, ForecastMetadata, Scores
from forewarn_edge.kinds import load_bundle

TIE = 0.01
"""Candidates this close on validation are tied, and the simpler one wins."""
MIN_EVENTS_TO_RANK = 15
SELF_TEST_ROWS = 32


@dataclass(frozen=True)
class ForecastResult:
    name: str
    fitted: ModelGraph
    validation_model: ForecastBundle
    """The fit that validation judged."""
    bundle: ForecastBundle
    validation_score: float
    scores: Scores
    metrics: ForecastMetrics
    """Like the scores, of the exported bundle on the test rows."""


@dataclass(frozen=True)
class ForecastTrainer:
    model: ForecastSpec
    machine_data: MachineData
    faulty: Collection[str] = ()
    """Sensors known to be broken, which no new model should lean on."""
    labels_hash = ""

    @cached_property
    def labelled(self) -> LabelledData:
        return label_rows(self.model, self.machine_data)

    @cached_property
    def split(self) -> Split:
        return split_by_time(self.labelled, longest_window(self.model.horizon))

    @cached_property
    def validation(self) -> LabelledData:
        return self.labelled[self.split.validation]

    @cached_property
    def test(self) -> LabelledData:
        return self.labelled[self.split.test]

    @cached_property
    def selection(self) -> Selection:
        detector, spelled = self.model.detector, self.model.machine.spelled
        keep = [spelled(name) for name in [*detector.sensors, *detector.correlation.keep]]
        for name in keep:
            self.machine_data.sensor(name)
        train = np.flatnonzero(self.labelled.scored_mask[self.split.train])
        return select_sensors(self.labelled.rows, train, detector.correlation.threshold, keep, self.faulty)

    @cached_property
    def training(self) -> TrainingData:
        seen = self.labelled[: self.split.validation.stop]
        return TrainingData(
            seen, self.split.train, self.split.validation, self.selection.kept, self.model.detector.seed
        )

    @cached_property
    def refit_training(self) -> TrainingData:
        return replace(self.training, train=slice(0, self.split.validation.stop))

    @property
    def events_are_few(self) -> bool:
        """Then validation is a rolling-origin fold: its events are too many to be left unlearned."""
        return len(self.validation.events) >= len(self.labelled[self.split.train].events) / 6

    def check_trainable(self) -> GateResult | None:
        events, needed = len(self.labelled.events), self.model.detector.min_events
        if events < needed:
            reason = f"There {'is 1 event' if events == 1 else f'are {events} events'}, and {needed} are needed."
            return GateResult(decision="too_few_events", reason=reason + self._outlook(events, needed))
        for name in ("train", "validation", "test"):
            period = self.labelled[getattr(self.split, name)]
            if min(np.count_nonzero(period.y[period.scored_mask] == label) for label in (0, 1)) < 2:
                reason = f"There are {events} events, but so bunched in time that none is left for the {name} period."
                return GateResult(decision="too_few_events", reason=reason)
        if not self.selection.kept:
            return GateResult(decision="no_skill", reason="Every sensor is empty, constant or a counter.")
        return None

    def train_all(self) -> list[ForecastResult]:
        names, trained = list(self.model.detector.candidates), []
        for name in simplest_first(names):
            first = candidate(name)(self.training)
            again = self.events_are_few and name not in STOPPED_EARLY
            trained.append(
                self.calibrate_and_export(name, first, candidate(name)(self.refit_training) if again else first)
            )
        if "blend" in names:
            two = sorted(trained, key=lambda each: -each.validation_score)[:2]
            trained.append(
                self.calibrate_and_export(
                    "blend", blend([each.validation_model for each in two]), blend([each.bundle for each in two])
                )
            )
        return trained

    def calibrate_and_export(self, name: str, validation_model: ModelGraph, final: ModelGraph) -> ForecastResult:
        """Calibrate and set the threshold with a fit that has not seen validation; score the final bundle on test."""
        rows, validation = self.labelled.rows, self.validation
        metadata = self._metadata(name, validation_model)
        raw = (
            ForecastBundle(export(validation_model, Calibration(), metadata))
            .score(rows, self.split.validation)
            .probability
        )
        calibration = Calibration.fit(raw[validation.scored_mask], validation.y[validation.scored_mask])
        threshold = threshold_for(validation, calibration(raw), self.model.detector.false_warnings_per_day)
        bundle = ForecastBundle(
            export(final, calibration, self._metadata(name, final).model_copy(update={"threshold": threshold}))
        )
        last = rows[: np.flatnonzero(self.labelled.running)[-1] + 1][-SELF_TEST_ROWS:]
        bundle = with_self_test(bundle, last.steps, {sensor: last.sensors[sensor] for sensor in bundle.sensors})
        scores = bundle.score(rows, self.split.test)
        metrics = forecast_metrics(self.test, scores.probability, scores.warning)
        return ForecastResult(
            name,
            final,
            ForecastBundle(export(validation_model, calibration, metadata)),
            bundle,
            validation_score(validation, raw),
            scores,
            metrics,
        )

    def best(self, trained: list[ForecastResult]) -> ForecastResult:
        """The best on validation. A handful of events cannot tell near rivals apart, and then the blend is safest."""
        top = max(each.validation_score for each in trained)
        if (
            trained[-1].name == "blend"
            and len(self.validation.events) < MIN_EVENTS_TO_RANK
            and trained[-1].validation_score >= 2 / 3 * top
        ):
            return trained[-1]
        return next(each for each in trained if each.validation_score >= top - TIE)

    def evaluate_gate(self, challenger: ForecastResult, onnx: bytes | None) -> GateResult:
        champion = _forecaster(onnx)
        budget, naive = self.model.detector.false_warnings_per_day, self.baselines["as it is now"]
        if champion is None or self._obsolete(champion):
            gate_result = gate.first_champion(challenger.metrics, naive, budget)
            gate_result.metrics = {"challenger": challenger.metrics, **self.baselines}
            if champion is not None:
                gate_result.notes.append(f"The champion can no longer be scored: {self._obsolete(champion)}.")
                gate_result.alerts = gate_result.notes[-1:] * (gate_result.decision != "promoted")
        else:
            gate_result = self._contest(challenger, champion)
        if leaks_label(self.threshold_baseline, self.training.labelled):
            gate_result.decision = "held"
            gate_result.reason = (
                f"`{self.threshold_baseline.sensor}` alone gives the answer away, "
                "so it was probably written after the fact. Add it to `ignore`. "
                "If it really is known beforehand, run `forewarn promote`."
            )
        return gate_result

    @cached_property
    def threshold_baseline(self) -> ThresholdBaseline:
        return best_sensor(self.validation, self.selection.kept)

    @cached_property
    def baselines(self) -> dict[str, ForecastMetrics]:
        best = self.threshold_baseline.metrics(self.validation, self.test, self.model.detector.false_warnings_per_day)
        return {
            "as it is now": persistence_baseline(self.test),
            f"a threshold on {self.threshold_baseline.sensor}": best,
        }

    def draft(
        self, candidate: ForecastResult, candidates: list[ForecastResult], is_challenger: bool
    ) -> ModelVersionDraft:
        from forewarn.detectors.forecasting.model_card import draft  # matplotlib is slow to import

        return draft(self, candidate, candidates, is_challenger)

    def add_notes(self, gate_result: GateResult, onnx: bytes | None) -> None:
        if (champion := _forecaster(onnx)) and not self._obsolete(champion):
            add_last_day_metrics(gate_result, self.labelled, champion)
        gate_result.notes += air_blown_off(self.model, self.machine_data)

    def _contest(self, challenger: ForecastResult, champion: ForecastBundle) -> GateResult:
        rows, test = self.labelled.rows, self.split.test
        unseen = champion.metadata.learned_until // rows.every + longest_window(self.model.horizon) + self.model.horizon
        part = slice(max(test.start, rows.position(unseen)), test.stop)
        labelled = self.labelled[part]
        if len(labelled.events) < 2:
            reason = "Too few events are new to both the challenger and the champion to compare them."
            return GateResult(decision="kept", reason=reason, metrics={"challenger": challenger.metrics})
        scores = challenger.scores[part.start - test.start :]
        budget = self.model.detector.false_warnings_per_day
        gate_result = gate.compare_with_champion(
            labelled, scores, champion.score(rows, part), persistence_baseline(labelled), budget
        )
        gate_result.metrics |= self.baselines if part == test else {}
        return gate_result

    def _obsolete(self, champion: ForecastBundle) -> str | None:
        metadata, machine = champion.metadata, self.model.machine
        now = machine.step, self.model.horizon, self.machine_data.running_when
        if (metadata.input_schema.every, metadata.horizon, metadata.running_when) != now:
            return "`every`, `horizon` or `running_when` has changed"
        if machine.learn_since and metadata.learned_until < to_timestamp_ns(machine.learn_since, self.model.zone):
            return "it is from before `learn_since`"
        sensors = self.labelled.rows[self.split.test].sensors
        gone = [name for name in champion.sensors if name not in sensors or np.isnan(sensors[name]).all()]
        return f"`{gone[0]}` is gone" if gone else None

    def _metadata(self, name: str, fitted: ModelGraph) -> ForecastMetadata:
        rows = self.labelled.rows
        return ForecastMetadata(
            model=self.model.name,
            candidate=name,
            input_schema=input_schema_of(self.model),
            running_when=self.machine_data.running_when,
            inputs=fitted.inputs,
            horizon=self.model.horizon,
            leads=fitted.leads,
            learned_until=int(self.validation.rows.steps[-1]) * rows.every,
            typical=self.selection.typical,
        )

    def _outlook(self, events: int, needed: int) -> str:
        if unseen := len(self.labelled.onsets) - events:
            return f" Another {unseen} came when it was not running, or after rows that lack a label."
        if events == 0 and (seen := code_counts(self.model, self.machine_data).most_common(5)):
            return f" The commonest codes are {', '.join(f'`{code}` ({count})' for code, count in seen)}."
        if events < 2:
            return ""
        first, last = (int(step) * self.labelled.rows.every for step in self.labelled.rows.steps[[0, -1]])
        ready = last + min((last - first) * (needed - events) // events, 3650 * DAY)
        return f" At this rate it may be ready by {to_datetime(ready).astimezone(self.model.zone):%Y-%m-%d}."


def _forecaster(onnx: bytes | None) -> ForecastBundle | None:
    bundle = load_bundle(onnx) if onnx else None
    return bundle if isinstance(bundle, ForecastBundle) else None
