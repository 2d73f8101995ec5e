"""Training and judging a forecaster: the kinds `blow_off` and `fault_codes`."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from forewarn.config.candidates import CandidateError
from forewarn.data.machine_data import MachineData
from forewarn.detectors.forecasting.champion import expected_recall, first_unseen_row, load_forecaster, why_obsolete
from forewarn.detectors.forecasting.config import BLEND, THRESHOLD, ForecastSpec
from forewarn.detectors.forecasting.labelling import label_rows
from forewarn.detectors.forecasting.monitoring import add_last_day_metrics, air_blown_off, recent_warnings
from forewarn.detectors.forecasting.readiness import why_too_few_events
from forewarn.detectors.forecasting.results import Exporter, ForecastResult
from forewarn.detectors.protocol import Trainer
from forewarn.evaluation import gate
from forewarn.evaluation.baselines import PERSISTENCE, persistence_baseline
from forewarn.evaluation.decision import BROKEN_CANDIDATES, LOST_SKILL, GateResult
from forewarn.evaluation.forecasts import forecast_metrics
from forewarn.evaluation.leakage import sensor_revealing_label
from forewarn.evaluation.metrics import ForecastMetrics
from forewarn.evaluation.skill import Skill, is_useful, skill_of
from forewarn.evaluation.split import Split, split_by_time
from forewarn.evaluation.trade_off import trade_off
from forewarn.export.bundle import input_schema_of, training_ranges_of
from forewarn.features.selection import Selection, select_sensors, silent_sensors
from forewarn.features.windows import window_features
from forewarn.gc_tuning import release_freed_memory
from forewarn.labels.dataset import LabelledData
from forewarn.models.forecasting import one_sensor
from forewarn.models.forecasting.candidates import LSTM, TREES, has_recurrent, learners, longest_window
from forewarn.models.forecasting.protocol import Candidate, TrainingData
from forewarn.parallel import side_by_side
from forewarn.registry.draft import ModelVersionDraft
from forewarn_edge.features import RowFeatures
from forewarn_edge.forecasting.bundle import ForecastBundle, ForecastMetadata
from forewarn_edge.forecasting.warning_policy import warn

TIE = 0.01
"""Candidates whose validation scores are this close are tied, and the simpler one wins."""


@dataclass(frozen=True)
class ForecastTrainer(Trainer[ForecastResult]):
    """One night's training of one forecaster."""

    model: ForecastSpec
    machine_data: MachineData
    faulty: Collection[str] = ()
    """Sensors known to be broken, which no new model should read."""
    failures: list[str] = field(default_factory=list, init=False)
    """Why some of the user's own candidates could not be trained."""

    @cached_property
    def labelled(self) -> LabelledData:
        return label_rows(self.model, self.machine_data)

    @cached_property
    def split(self) -> Split:
        return split_by_time(self.labelled, longest_window(self.model.detector.candidates, self.model.horizon))

    @cached_property
    def test(self) -> LabelledData:
        return self.labelled[self.split.test]

    @cached_property
    def unseen(self) -> LabelledData:
        """The validation and test rows."""
        return self.labelled[self.split.unseen]

    @cached_property
    def silent(self) -> list[str]:
        """The sensors that have stopped reporting, other than those that the labels need."""
        needed = map(self.model.machine.spelled, self.model.detector.sensors)
        return sorted(set(silent_sensors(self.labelled.rows, self.labelled.running)) - set(needed))

    @cached_property
    def selection(self) -> Selection:
        detector, spelled = self.model.detector, self.model.machine.spelled
        keep = [spelled(name) for name in [*detector.sensors, *detector.correlation.keep]]
        for name in keep:
            self.machine_data.sensor(name)  # says so if there is none
        keep = [name for name in keep if name not in self.silent]
        broken = dict.fromkeys(self.silent, "has stopped reporting") | dict.fromkeys(self.faulty, "is faulty")
        train = np.flatnonzero(self.labelled.scored_mask[self.split.train])
        return select_sensors(self.labelled.rows, train, detector.correlation.threshold, keep, broken)

    @cached_property
    def training(self) -> TrainingData:
        train = self.labelled[self.split.train]
        return TrainingData(train, self.split.folds, self.selection.kept, self.model.detector.seed)

    @cached_property
    def exporter(self) -> Exporter:
        rows = self.labelled.rows
        metadata = ForecastMetadata(
            model=self.model.name,
            candidate="",
            input_schema=input_schema_of(self.model),
            running_when=self.machine_data.running_when,
            inputs=RowFeatures(sensors=self.selection.kept),
            horizon=self.model.horizon,
            learned_until_ns=int(rows.steps[self.split.test.start - 1]) * rows.every,
            typical=self.selection.typical,
            training_ranges=training_ranges_of(rows[: self.split.test.start], rows.sensors),
        )
        return Exporter(self.labelled, self.split, self.model.detector.budget, metadata, self.machine_data.weights)

    @cached_property
    def threshold_baseline(self) -> ForecastResult:
        """The candidate `threshold`. It is a baseline too, so it is trained even if it is not listed."""
        return self.exporter.result_of(THRESHOLD, one_sensor.threshold(self.training))

    def check_trainable(self) -> GateResult | None:
        events = len(self.labelled.events)
        if events < self.model.detector.min_events:
            return GateResult(
                decision="too_few_events", reason=why_too_few_events(self.model, self.machine_data, self.labelled)
            )
        if not self.split.folds or not self.test.outside_event.any():
            reason = f"There are {events} events, but so bunched in time that none can be held out to test on."
            return GateResult(decision="too_few_events", reason=reason)
        if not self.selection.kept:
            return GateResult(decision="no_skill", reason="Every sensor is empty, constant or a counter.")
        return None

    def check_candidates(self) -> None:
        for candidate in self.model.detector.custom_candidates:
            from forewarn.models.custom import try_custom  # scikit-learn is slow to import

            sensors = list(self.labelled.rows.sensors) if self.check_trainable() else self.selection.kept
            try_custom(candidate, len(window_features(sensors, self.model.horizon).names), classes=2)

    def doubt_about_data(self) -> str | None:
        if sensor := self._revealing_sensor:
            return (
                f"`{sensor}` alone gives the answer away, so it was probably written after the fact. "
                "Add it to `ignore`. If it really is known beforehand, run `forewarn promote` with `--reason`."
            )
        return None

    def train_all(self) -> list[ForecastResult]:
        candidates = self.model.detector.candidates
        self.failures.clear()
        trained = self._train(learners(candidates))
        if BLEND in candidates and len(trained) >= 2:
            best_two = sorted(trained, key=lambda each: -each.validation_score)[:2]
            trained.append(self.exporter.blend_of(BLEND, best_two))
        if THRESHOLD in candidates:
            trained.append(self.threshold_baseline)
        if not trained:
            raise CandidateError(" ".join(self.failures))
        return trained

    def best(self, trained: list[ForecastResult]) -> ForecastResult:
        top = max(each.validation_score for each in trained)
        tied = [each for each in trained if each.validation_score >= top - TIE]
        return min(tied, key=lambda each: each.name != THRESHOLD)  # the others are in order already

    def evaluate_gate(self, challenger: ForecastResult, onnx: bytes | None) -> GateResult:
        gate_result = self._judge_alone(challenger)
        if champion := load_forecaster(onnx):
            if reason := why_obsolete(champion, self.model, self.machine_data, self.silent):
                note = f"The champion can no longer be scored: {reason}."
                gate_result.notes.append(note)
                gate_result.open_alert(LOST_SKILL, note)
            else:
                gate_result = self._compare(challenger, champion, is_eligible=gate_result.decision == "promoted")
        if doubt := self.doubt_about_data():
            gate_result.decision, gate_result.reason = "held", doubt
        gate_result.set_alert(BROKEN_CANDIDATES, " ".join(self.failures))
        return gate_result

    def draft(
        self, candidate: ForecastResult, candidates: list[ForecastResult], is_challenger: bool
    ) -> ModelVersionDraft:
        from forewarn.detectors.forecasting.model_card import draft  # matplotlib is slow to import

        return draft(self, candidate, candidates, is_challenger)

    def add_notes(self, gate_result: GateResult, onnx: bytes | None) -> None:
        champion = load_forecaster(onnx)
        if champion and not why_obsolete(champion, self.model, self.machine_data, self.silent):
            gate_result.warnings = recent_warnings(self.labelled, champion)
            if gate_result.against is not None:  # a first champion has not run yet
                add_last_day_metrics(gate_result, self.labelled, champion)
        gate_result.notes += air_blown_off(self.model, self.machine_data)

    def unseen_metrics(self, trained: ForecastResult) -> ForecastMetrics:
        """A candidate's metrics on the validation and test rows together, at its own threshold."""
        probability, threshold = trained.unseen_probability, trained.bundle.metadata.threshold
        warning = warn(self.unseen.rows, probability, threshold, self.model.horizon)
        return forecast_metrics(self.unseen, probability, warning)

    def _train(self, learn: dict[str, Candidate]) -> list[ForecastResult]:
        """The results of the learners, in their order. Networks share torch's random state, so they take turns."""
        training, exporter, results = self.training, self.exporter, {}

        def train(names: Iterable[str]) -> None:
            for name in names:
                release_freed_memory()
                try:
                    results[name] = exporter.result_of(name, learn[name](training))
                except CandidateError as error:
                    self.failures.append(str(error))

        if LSTM in learn:
            train(name for name in learn if name != LSTM)
            # An LSTM needs the memory that another learner would take, so only light work runs beside it.
            side_by_side(lambda: train([LSTM]), lambda: (self.threshold_baseline, self._revealing_sensor))
        elif TREES in learn and len(learn) > 1 and not has_recurrent(learn):
            side_by_side(lambda: train(name for name in learn if name != TREES), lambda: train([TREES]))
        else:
            train(learn)
        return [results[name] for name in learn if name in results]

    def _judge_alone(self, challenger: ForecastResult) -> GateResult:
        """The result as if there were no champion."""
        metrics, naive = self.unseen_metrics(challenger), persistence_baseline(self.unseen)
        simple = self.unseen_metrics(self.threshold_baseline)
        skill = skill_of(trade_off(self.unseen, challenger.unseen_probability), metrics, self.model.detector.budget)
        gate_result = gate.first_champion(skill, metrics, challenger.metrics)
        if skill is not Skill.NONE and naive.caught and metrics.caught <= naive.caught:
            gate_result.decision = "no_skill"
            gate_result.reason = f'The challenger {metrics}, which is no better than "{PERSISTENCE}".'
        gate_result.metrics = {"challenger": metrics, PERSISTENCE: naive, self._baseline_name: simple}
        if gate_result.decision != "promoted" and is_useful(simple) and THRESHOLD not in self.model.detector.candidates:
            gate_result.notes.append(f"Add `{THRESHOLD}` to `candidates`: {self._baseline_name} {simple}.")
        return gate_result

    def _compare(self, challenger: ForecastResult, champion: ForecastBundle, *, is_eligible: bool) -> GateResult:
        rows, test = self.labelled.rows, self.split.test
        shared = slice(max(test.start, first_unseen_row(champion, rows)), test.stop)
        labelled = self.labelled[shared]
        if len(labelled.events) < 2:
            reason = "Too few events are new to both the challenger and the champion to compare them."
            return GateResult(decision="kept", reason=reason, metrics={"challenger": challenger.metrics})
        scores = challenger.scores[shared.start - test.start :], champion.score(rows, shared)
        gate_result = gate.compare_with_champion(
            labelled,
            *scores,
            self.model.detector.budget,
            is_eligible=is_eligible,
            champion_share=expected_recall(champion),
        )
        simple = self.threshold_baseline.scores[shared.start - test.start :]
        gate_result.metrics[PERSISTENCE] = persistence_baseline(labelled)
        gate_result.metrics[self._baseline_name] = forecast_metrics(labelled, simple.probability, simple.warning)
        return gate_result

    @cached_property
    def _revealing_sensor(self) -> str | None:
        return sensor_revealing_label(self.labelled, self.selection.kept)

    @property
    def _baseline_name(self) -> str:
        return f"a threshold on {self.threshold_baseline.bundle.metadata.inputs.sensors[0]}"
