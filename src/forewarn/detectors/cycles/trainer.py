"""Training and judging a cycle classifier: the kind `cycle_leak`."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from forewarn.config import ModelSpec
from forewarn.config.candidates import CandidateError
from forewarn.data.machine_data import running_rule
from forewarn.data.store.snapshot import Snapshot
from forewarn.detectors.cycles.config import CycleLeak
from forewarn.detectors.cycles.dataset import (
    air_cost,
    classes_of,
    labelled_rows,
    leaks_of,
    normal_class,
    segmenter_for,
    training_rows,
    unit_conversion,
)
from forewarn.detectors.cycles.monitoring import judge_last_day
from forewarn.detectors.cycles.segmentation import has_cycles
from forewarn.detectors.cycles.sizing import SizingMetrics
from forewarn.detectors.protocol import Trainer
from forewarn.evaluation import classification
from forewarn.evaluation.class_split import split_by_class
from forewarn.evaluation.classification import MIN_CYCLES, classification_metrics
from forewarn.evaluation.decision import BROKEN_CANDIDATES, GateResult
from forewarn.evaluation.metrics import ClassificationMetrics
from forewarn.export.bundle import input_schema_of, with_self_test
from forewarn.hashing import short_hash
from forewarn.labels.cycle_classes import UNLABELLED, ClassNames, ClassTimeline
from forewarn.models.custom import try_custom
from forewarn.models.cycles.calibration import ValidationCalibration, export
from forewarn.models.cycles.candidates import SIMPLEST, Classifier, classifiers
from forewarn.models.cycles.leak_estimator import LeakEstimator
from forewarn.models.cycles.novelty import NoveltyDetector
from forewarn.models.cycles.piecewise_lda import PIECES
from forewarn.registry.draft import ModelVersionDraft
from forewarn_edge.cycles.bundle import UNKNOWN, CycleBundle, CycleMetadata
from forewarn_edge.cycles.segmentation import Cycles, CycleSegmenter, Signal
from forewarn_edge.grid import Floats, Ints, SensorFrame
from forewarn_edge.kinds import load_bundle

TIE = 0.02
"""Within this much on validation, one sensor beats two, and the simpler model wins."""


@dataclass(frozen=True)
class CycleResult:
    """One candidate after training."""

    name: str
    classifier: Classifier
    bundle: CycleBundle
    validation_recalls: dict[Signal, float]
    predicted: ClassNames
    metrics: ClassificationMetrics
    """Like `predicted`, of the exported bundle on the test cycles."""
    sizing: SizingMetrics | None

    @property
    def validation_recall(self) -> float:
        """The mean over the classes, with the signal that was chosen."""
        return self.validation_recalls[self.bundle.metadata.signal]


@dataclass(frozen=True)
class CycleTrainer(Trainer[CycleResult]):
    """One night's training of one cycle classifier."""

    model: ModelSpec[CycleLeak]
    snapshot: Snapshot
    failures: list[str] = field(default_factory=list, init=False)
    """Why some of the user's own candidates could not be trained."""

    @cached_property
    def classes(self) -> ClassTimeline:
        return classes_of(self.model, self.snapshot)

    @cached_property
    def rows(self) -> SensorFrame | None:
        return labelled_rows(self.model, self.snapshot, self.classes)

    @cached_property
    def labels_hash(self) -> str:
        """Changes only with the labelled data, so new cycles without a label cause no training."""
        if self.rows is None:
            return short_hash(self.model.settings)
        names = self.classes.at(self.rows.steps)
        changes = np.flatnonzero(names[1:] != names[:-1])
        readings = [np.nan_to_num(values[names != UNLABELLED]).tobytes() for values in self.rows.sensors.values()]
        labels = changes.tolist(), names[np.append(changes, -1)].tolist()
        sized = sorted(leaks_of(self.model, labels[1]))  # so that a champion that sizes no leaks gets a successor
        return short_hash(*readings, *labels, self.model.settings, *sized)

    @cached_property
    def segmenter(self) -> CycleSegmenter:
        return segmenter_for(self.model, self._training_rows)

    @cached_property
    def counts(self) -> Counter[str]:
        """The labelled cycles of each class."""
        return Counter(self._all_cycles[1].tolist()) if self._has_labels and self._has_cycles else Counter()

    @cached_property
    def labelled_cycles(self) -> tuple[Cycles, ClassNames]:
        """The cycles of classes that have enough of them."""
        cycles, names = self._all_cycles
        enough = np.isin(names, [name for name, count in self.counts.items() if count >= MIN_CYCLES])
        return cycles[enough], names[enough]

    @cached_property
    def split(self) -> tuple[Ints, Ints, Ints]:
        """The places among `labelled_cycles` of train, validation and test."""
        return split_by_class(self.labelled_cycles[1])

    def check_trainable(self) -> GateResult | None:
        if self._has_labels and not self._has_cycles:
            reason = (
                f"No cycles were found: nothing in `{self.model.detector.sensors[0]}` repeats about once a `period`. "
                "Check the sensor and `period`, and that the machine cycled in the labelled times."
            )
            return GateResult(decision="too_few_events", reason=reason)
        if max(self.counts.values(), default=0) < MIN_CYCLES:
            reason = f"There are {self.counts.total()} labelled cycles, and a class needs {MIN_CYCLES}."
            return GateResult(decision="too_few_events", reason=reason)
        return None

    def check_candidates(self) -> None:
        for candidate in self.model.detector.custom_candidates:
            classes = sum(count >= MIN_CYCLES for count in self.counts.values())
            try_custom(candidate, 2 * PIECES, max(2, classes))

    def train_all(self) -> list[CycleResult]:
        """With one class there is nothing to tell apart but that class and `unknown`, so one candidate is enough."""
        detector, trained = self.model.detector, []
        candidates = detector.candidates if len(np.unique(self.labelled_cycles[1])) > 1 else [SIMPLEST]
        self.failures.clear()
        for name, make_classifier in classifiers(candidates, detector.seed).items():
            try:
                trained.append(self._train(name, make_classifier))
            except CandidateError as error:
                self.failures.append(str(error))
        if not trained:
            raise CandidateError(" ".join(self.failures))
        return trained

    def best(self, trained: list[CycleResult]) -> CycleResult:
        top = max(each.validation_recall for each in trained)
        tied = [each for each in trained if each.validation_recall >= top - TIE]
        return min(tied, key=lambda each: len(each.bundle.metadata.units.sensors(each.bundle.metadata.signal)))

    def evaluate_gate(self, challenger: CycleResult, onnx: bytes | None) -> GateResult:
        names, champion = self.labelled_cycles[1], self._champion(onnx)
        if champion is None or not self._knows_all(champion, challenger):
            gate_result = classification.evaluate_gate(names[self.split[2]], challenger.predicted, None)
        else:
            gate_result = self._compare(challenger, champion)
        gate_result.set_alert(BROKEN_CANDIDATES, " ".join(self.failures))
        return gate_result

    def draft(self, candidate: CycleResult, candidates: list[CycleResult], is_challenger: bool) -> ModelVersionDraft:
        from forewarn.detectors.cycles.model_card import draft  # matplotlib is slow to import

        return draft(self, candidate, candidates, is_challenger)

    def add_notes(self, gate_result: GateResult, onnx: bytes | None) -> None:
        if few := [name for name, count in self.counts.items() if count < MIN_CYCLES]:
            gate_result.notes.append(f"Left out, with under {MIN_CYCLES} cycles: {', '.join(few)}.")
        if champion := self._champion(onnx):
            judge_last_day(gate_result, champion, self.model, self.snapshot, self.classes)

    def curves(self, signal: Signal) -> Floats:
        """One signal of all `labelled_cycles`, of shape (cycles, POINTS)."""
        return self.labelled_cycles[0].signal(signal, unit_conversion(self.model))

    def _train(self, name: str, make_classifier: Callable[[], Classifier]) -> CycleResult:
        """Choose the signal on validation, then learn from train and validation together."""
        (cycles, names), (train, validation, test) = self.labelled_cycles, self.split
        classes, y = np.unique(names, return_inverse=True)

        def fit(signal: Signal, part: Ints) -> tuple[Classifier, NoveltyDetector]:
            curves = self.curves(signal)[part]
            return make_classifier().fit(curves, y[part]), NoveltyDetector.fit(curves, y[part])

        calibrations = {
            each: ValidationCalibration.fit(*fit(each, train), self.curves(each)[validation], y[validation])
            for each in self.model.detector.signals
        }
        recalls = {each: calibration.mean_recall for each, calibration in calibrations.items()}
        signal = next(each for each in recalls if recalls[each] >= max(recalls.values()) - TIE)
        seen = np.union1d(train, validation)
        classifier, novelty_detector = fit(signal, seen)
        leaks = leaks_of(self.model, classes.tolist())
        metadata = CycleMetadata(
            model=self.model.name,
            candidate=name,
            input_schema=input_schema_of(self.model),
            running_when=running_rule(self.model.machine),
            segmenter=self.segmenter,
            units=unit_conversion(self.model),
            signal=signal,
            classes=classes.tolist(),
            normal=normal_class(self.model, classes.tolist()),
            leaks=leaks,
            cost=air_cost(self.model) if leaks else None,
            training_ranges={
                sensor: (float(each.min()), float(each.max())) for sensor, each in cycles[seen].curves.items()
            },
            learned_until_step={each: int(cycles.first[seen][names[seen] == each].max()) for each in classes.tolist()},
        )
        leak_estimator = self._leak_estimator(metadata, y)
        bundle = CycleBundle(export(classifier, novelty_detector, calibrations[signal], leak_estimator, metadata))
        bundle = with_self_test(bundle, cycles.first[test[[0, -1]]], {signal: self.curves(signal)[test[[0, -1]]]})
        found = bundle.classify(cycles[test])
        sizing = SizingMetrics.of([leaks.get(each) for each in names[test]], found.leaks) if found.leaks else None
        metrics = classification_metrics(names[test], found.classes)
        return CycleResult(name, classifier, bundle, recalls, found.classes, metrics, sizing)

    def _leak_estimator(self, metadata: CycleMetadata, y: Ints) -> LeakEstimator | None:
        if not metadata.leaks or metadata.normal is None:
            return None
        number, (train, validation, _) = metadata.classes.index, self.split
        leaks = {number(name): leak for name, leak in metadata.leaks.items()}
        return LeakEstimator.fit(self.curves(metadata.signal), y, train, validation, number(metadata.normal), leaks)

    def _knows_all(self, champion: CycleBundle, challenger: CycleResult) -> bool:
        """Whether the champion has every class of the challenger, with the same cylinder and rate."""
        old, new = champion.metadata, challenger.bundle.metadata
        return all(name in old.classes and old.leaks.get(name) == new.leaks.get(name) for name in new.classes)

    def _compare(self, challenger: CycleResult, champion: CycleBundle) -> GateResult:
        (cycles, names), test = self.labelled_cycles, self.split[2]
        starts, y_true = cycles.first[test], names[test]
        unseen = starts > np.array([champion.metadata.learned_until_step[name] for name in y_true])
        if unseen.sum() < MIN_CYCLES:
            return GateResult(decision="kept", reason="Too few labelled cycles are new to both models to compare them.")
        # The champion cuts in its own way, so each test cycle is paired with its nearest.
        theirs, _ = self._cut(champion.metadata.segmenter)
        predicted = np.full(len(test), UNKNOWN)
        if len(theirs.first):
            nearest = np.searchsorted(theirs.last + theirs.first, 2 * starts).clip(max=len(theirs.first) - 1)
            found = np.abs(theirs.first[nearest] - starts) < champion.metadata.segmenter.length
            predicted = np.where(found, champion.classify(theirs[nearest]).classes, predicted)
        return classification.evaluate_gate(y_true[unseen], challenger.predicted[unseen], predicted[unseen])

    @cached_property
    def _has_labels(self) -> bool:
        return self.rows is not None and bool((self.classes.at(self.rows.steps) != UNLABELLED).any())

    @cached_property
    def _training_rows(self) -> SensorFrame:
        assert self.rows is not None
        return training_rows(self.rows, self.classes)

    @cached_property
    def _has_cycles(self) -> bool:
        return has_cycles(self._training_rows, self.segmenter)

    @cached_property
    def _all_cycles(self) -> tuple[Cycles, ClassNames]:
        return self._cut(self.segmenter)

    def _cut(self, segmenter: CycleSegmenter) -> tuple[Cycles, ClassNames]:
        assert self.rows is not None
        cycles = segmenter.cut(self.rows)
        names = self.classes.of_cycles(cycles.first, cycles.last)
        return cycles[names != UNLABELLED], names[names != UNLABELLED]

    def _champion(self, onnx: bytes | None) -> CycleBundle | None:
        """The champion, if today's config still lets it be scored."""
        champion = load_bundle(onnx) if onnx else None
        if not isinstance(champion, CycleBundle):
            return None
        machine, column = self.model.machine, self.model.detector.cycle
        metadata = champion.metadata
        then = (
            metadata.input_schema.every,
            metadata.units,
            metadata.segmenter.column,
            metadata.running_when,
            metadata.normal,
        )
        now = machine.step, unit_conversion(self.model), column and machine.spelled(column), running_rule(machine)
        return champion if then == (*now, normal_class(self.model, metadata.classes)) else None
