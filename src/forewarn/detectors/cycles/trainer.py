"""Training and judging a cycle classifier: the kind `cycle_leak`."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from forewarn.config import ModelSpec, code_key
from forewarn.data.machine_data import load_machine_data, running_rule
from forewarn.data.store.snapshot import Snapshot
from forewarn.detectors.cycles.config import CycleLeak
from forewarn.detectors.cycles.dataset import (
    classes_of,
    cycle_rows,
    labelled_rows,
    normal_class,
    segmenter_for,
    unit_conversion,
)
from forewarn.evaluation import classification as judging
from forewarn.evaluation.decision import GateResult
from forewarn.evaluation.metrics import ClassificationMetrics
from forewarn.export.bundle import input_schema_of, with_self_test
from forewarn.hashing import short_hash
from forewarn.labels.cycle_classes import UNLABELLED, ClassNames, ClassTimeline
from forewarn.models.cycles.candidates import SIMPLEST_FIRST, Classifier, ValidationCalibration, classifier, export
from forewarn.models.cycles.novelty import NoveltyDetector
from forewarn.registry.draft import ModelVersionDraft
from forewarn.times import DAY
from forewarn_edge.cycles.bundle import UNKNOWN, CycleBundle, CycleMetadata
from forewarn_edge.cycles.segmentation import Cycles, CycleSegmenter, Signal
from forewarn_edge.grid import Floats, Ints, SensorFrame
from forewarn_edge.kinds import load_bundle

TIE = 0.02
"""Within this much on validation, one sensor beats two, and the simpler model wins."""
RECENT = 20
"""The state of the machine is what most of its last cycles say."""


@dataclass(frozen=True)
class CycleResult:
    name: str
    fitted: Classifier
    bundle: CycleBundle
    validation_scores: dict[Signal, float]
    y_pred: ClassNames
    metrics: ClassificationMetrics
    """Like `said`, of the exported bundle on the test cycles."""

    @property
    def validation_score(self) -> float:
        return self.validation_scores[self.bundle.metadata.signal]


@dataclass(frozen=True)
class CycleTrainer:
    model: ModelSpec[CycleLeak]
    snapshot: Snapshot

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
        return short_hash(*readings, changes.tolist(), names[np.append(changes, -1)].tolist(), self.model.settings)

    @cached_property
    def segmenter(self) -> CycleSegmenter:
        assert self.rows is not None
        return segmenter_for(self.model, self.rows)

    @cached_property
    def labelled_cycles(self) -> tuple[Cycles, ClassNames]:
        """The cycles of classes that have enough of them."""
        cycles, names = self._cut(self.segmenter)
        enough = np.isin(names, [name for name, count in self.counts.items() if count >= judging.FEWEST_CYCLES])
        return cycles[enough], names[enough]

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(self._cut(self.segmenter)[1].tolist() if self.rows else [])

    @cached_property
    def split(self) -> tuple[Ints, Ints, Ints]:
        return judging.split_by_class(self.labelled_cycles[1])

    def check_trainable(self) -> GateResult | None:
        if max(self.counts.values(), default=0) < judging.FEWEST_CYCLES:
            reason = f"There are {self.counts.total()} labelled cycles, and a class needs {judging.FEWEST_CYCLES}."
            return GateResult(decision="too_few_events", reason=reason)
        return None

    def train_all(self) -> list[CycleResult]:
        """With one class there is nothing to tell apart but that class and `unknown`."""
        several = len(np.unique(self.labelled_cycles[1])) > 1
        return [
            self._train(name)
            for name in SIMPLEST_FIRST
            if (name in self.model.detector.candidates if several else name == "pieces_lda")
        ]

    @staticmethod
    def best(trained: list[CycleResult]) -> CycleResult:
        tied = [
            each for each in trained if each.validation_score >= max(other.validation_score for other in trained) - TIE
        ]
        return min(tied, key=lambda each: each.bundle.metadata.signal == "exergy")

    def evaluate_gate(self, challenger: CycleResult, onnx: bytes | None) -> GateResult:
        (cycles, names), test = self.labelled_cycles, self.split[2]
        champion = self._champion(onnx)
        if champion is None or set(names) - set(champion.metadata.classes):
            return judging.evaluate_gate(names[test], challenger.y_pred, None)
        theirs, _ = self._cut(champion.metadata.segmenter)
        # The champion cuts in its own way, so each test cycle is paired with its nearest.
        nearest = np.searchsorted(theirs.last + theirs.first, 2 * cycles.first[test]).clip(max=len(theirs.first) - 1)
        y_pred = np.full(len(test), UNKNOWN)
        if len(theirs.first):
            found = np.abs(theirs.first[nearest] - cycles.first[test]) < champion.metadata.segmenter.length
            y_pred = np.where(found, champion.classify(theirs[nearest]).classes, y_pred)
        unseen = cycles.first[test] > np.array([champion.metadata.learned_until[name] for name in names[test]])
        if unseen.sum() < judging.FEWEST_CYCLES:
            return GateResult(decision="kept", reason="Too few labelled cycles are new to both models to compare them.")
        return judging.evaluate_gate(names[test][unseen], challenger.y_pred[unseen], y_pred[unseen])

    def draft(self, candidate: CycleResult, candidates: list[CycleResult], is_challenger: bool) -> ModelVersionDraft:
        from forewarn.detectors.cycles.model_card import draft  # matplotlib is slow to import

        return draft(self, candidate, candidates, is_challenger)

    def add_notes(self, gate_result: GateResult, onnx: bytes | None) -> None:
        """Say what the champion makes of the last day's unlabelled cycles."""
        if few := [name for name, count in self.counts.items() if count < judging.FEWEST_CYCLES]:
            gate_result.notes.append(f"Left out, with under {judging.FEWEST_CYCLES} cycles: {', '.join(few)}.")
        if (champion := self._champion(onnx)) is None:
            return
        name = self.model.machine_name
        machine_data = load_machine_data(self.snapshot, name, self.model.machine, self.snapshot.newest(name) - DAY)
        cycles = champion.metadata.segmenter.cut(cycle_rows(self.model, machine_data))
        y_pred = champion.classify(cycles[self.classes.of_cycles(cycles.first, cycles.last) == UNLABELLED]).classes
        if len(y_pred):
            shares = ", ".join(f"{count:,} `{name}`" for name, count in Counter(y_pred.tolist()).most_common(4))
            gate_result.notes.append(
                f"Of the last day's {len(y_pred):,} unlabelled cycles: {shares}; {cycles.rejected} more were rejected."
            )
            if (state := Counter(y_pred[-RECENT:].tolist()).most_common(1)[0][0]) != champion.metadata.normal:
                gate_result.alerts.append(self._verdict(state))
        elif cycles.rejected > len(cycles.first):
            gate_result.alerts.append(
                f"None of the last day's cycles could be judged: {cycles.rejected} were rejected."
            )

    def curves(self, signal: Signal) -> Floats:
        return self.labelled_cycles[0].signal(signal, unit_conversion(self.model))

    def _train(self, name: str) -> CycleResult:
        """Choose the signal on validation, then learn from train and validation together."""
        (cycles, names), (train, validation, test), detector = self.labelled_cycles, self.split, self.model.detector
        classes, y = np.unique(names, return_inverse=True)

        def fit(signal: Signal, at: Ints) -> tuple[Classifier, NoveltyDetector]:
            curves = self.curves(signal)[at]
            return classifier(name, detector.seed).fit(curves, y[at]), NoveltyDetector.fit(curves, y[at])

        trials = {
            each: ValidationCalibration.of(*fit(each, train), self.curves(each)[validation], y[validation])
            for each in detector.signals
        }
        signal = next(
            each
            for each in trials
            if trials[each].validation_score >= max(trial.validation_score for trial in trials.values()) - TIE
        )
        seen = np.union1d(train, validation)
        fitted, novelty_detector = fit(signal, seen)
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
            learned_until={each: int(cycles.first[seen][names[seen] == each].max()) for each in classes.tolist()},
        )
        bundle = CycleBundle(export(fitted, novelty_detector, trials[signal], metadata))
        bundle = with_self_test(bundle, cycles.first[test[[0, -1]]], {signal: self.curves(signal)[test[[0, -1]]]})
        y_pred = bundle.classify(cycles[test]).classes
        validation_scores = {each: trial.validation_score for each, trial in trials.items()}
        return CycleResult(name, fitted, bundle, validation_scores, y_pred, judging.accuracy(names[test], y_pred))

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

    def _verdict(self, state: str) -> str:
        detector, config = self.model.detector, self.model.config
        if state == UNKNOWN:
            return "Its latest cycles are like no class that it has learned. Have the circuit checked."
        leak = {code_key(name): leak for name, leak in detector.classes.items()}.get(state)
        if leak is None or not leak.leak:
            return f"Its latest cycles are of class `{state}`."
        energy = leak.leak * 60 / 1000 * detector.hours_per_year * detector.kwh_per_m3
        money = f", or {energy * config.price_per_kwh:,.0f} {config.currency}," if config.price_per_kwh else ""
        place = f"Cylinder {leak.cylinder}" if leak.cylinder else "The circuit"
        return f"{place} leaks about {leak.leak:g} L/min. That wastes {energy:,.0f} kWh{money} a year."
