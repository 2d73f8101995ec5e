"""Training and judging a cycle classifier: the kind `cycle_leak`."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from forewarn.clock import DAY
from forewarn.config import CycleLeak, ModelSpec, code_key
from forewarn.evaluation import classes as judging
from forewarn.files import digest
from forewarn.labels.cycle_classes import UNLABELLED, Classes, Names
from forewarn.models.diagnosers import SIMPLEST_FIRST, Classifier, Trial, classifier, export
from forewarn.models.pieces import Familiarity
from forewarn.outcomes import Accuracy, Ruling
from forewarn.pipeline.bundling import wiring_of, with_reference
from forewarn.pipeline.cycles import classes_of, cutter_for, cycle_rows, labelled_rows, meters_of, normal_class
from forewarn.pipeline.label import load_history, running_rule
from forewarn.store.snapshot import Snapshot
from forewarn_edge.cycles import Cutter, Cycles, Signal
from forewarn_edge.diagnosis import UNKNOWN, CycleCard, Diagnoser
from forewarn_edge.grid import Floats, Ints, Rows
from forewarn_edge.runtime import kind_of

TIE = 0.02
"""Within this much on validation, one sensor beats two, and the simpler model wins."""
RECENT = 20
"""The state of the machine is what most of its last cycles say."""


@dataclass(frozen=True)
class Trained:
    name: str
    fitted: Classifier
    bundle: Diagnoser
    merits: dict[Signal, float]
    said: Names
    record: Accuracy
    """Like `said`, of the exported bundle on the test cycles."""

    @property
    def merit(self) -> float:
        return self.merits[self.bundle.card.signal]


@dataclass(frozen=True)
class Diagnosis:
    model: ModelSpec[CycleLeak]
    snapshot: Snapshot

    @cached_property
    def classes(self) -> Classes:
        return classes_of(self.model, self.snapshot)

    @cached_property
    def rows(self) -> Rows | None:
        return labelled_rows(self.model, self.snapshot, self.classes)

    @cached_property
    def basis(self) -> str:
        """Changes only with the labelled data, so new cycles without a label cause no training."""
        if self.rows is None:
            return digest(self.model.settings)
        names = self.classes.at(self.rows.steps)
        changes = np.flatnonzero(names[1:] != names[:-1])
        readings = [np.nan_to_num(values[names != UNLABELLED]).tobytes() for values in self.rows.sensors.values()]
        return digest(*readings, changes.tolist(), names[np.append(changes, -1)].tolist(), self.model.settings)

    @cached_property
    def cutter(self) -> Cutter:
        assert self.rows is not None
        return cutter_for(self.model, self.rows)

    @cached_property
    def labelled(self) -> tuple[Cycles, Names]:
        """The cycles of classes that have enough of them."""
        cycles, names = self._cut(self.cutter)
        enough = np.isin(names, [name for name, count in self.counts.items() if count >= judging.FEWEST_CYCLES])
        return cycles[enough], names[enough]

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(self._cut(self.cutter)[1].tolist() if self.rows else [])

    @cached_property
    def split(self) -> tuple[Ints, Ints, Ints]:
        return judging.split_by_class(self.labelled[1])

    def obstacle(self) -> Ruling | None:
        if max(self.counts.values(), default=0) < judging.FEWEST_CYCLES:
            reason = f"There are {self.counts.total()} labelled cycles, and a class needs {judging.FEWEST_CYCLES}."
            return Ruling(decision="too_few_events", reason=reason)
        return None

    def train_all(self) -> list[Trained]:
        """With one class there is nothing to tell apart but that class and `unknown`."""
        several = len(np.unique(self.labelled[1])) > 1
        return [
            self._train(name)
            for name in SIMPLEST_FIRST
            if (name in self.model.detector.candidates if several else name == "pieces_lda")
        ]

    @staticmethod
    def best(trained: list[Trained]) -> Trained:
        tied = [each for each in trained if each.merit >= max(other.merit for other in trained) - TIE]
        return min(tied, key=lambda each: each.bundle.card.signal == "exergy")

    def rule(self, challenger: Trained, onnx: bytes | None) -> Ruling:
        (cycles, names), test = self.labelled, self.split[2]
        champion = self._champion(onnx)
        if champion is None or set(names) - set(champion.card.classes):
            return judging.rule(names[test], challenger.said, None)
        theirs, _ = self._cut(champion.card.cutter)
        # The champion cuts in its own way, so each test cycle is paired with its nearest.
        nearest = np.searchsorted(theirs.last + theirs.first, 2 * cycles.first[test]).clip(max=len(theirs.first) - 1)
        said = np.full(len(test), UNKNOWN)
        if len(theirs.first):
            found = np.abs(theirs.first[nearest] - cycles.first[test]) < champion.card.cutter.length
            said = np.where(found, champion.diagnose(theirs[nearest]).classes, said)
        unseen = cycles.first[test] > np.array([champion.card.learned_until[name] for name in names[test]])
        if unseen.sum() < judging.FEWEST_CYCLES:
            return Ruling(decision="kept", reason="Too few labelled cycles are new to both models to compare them.")
        return judging.rule(names[test][unseen], challenger.said[unseen], said[unseen])

    def remark(self, ruling: Ruling, onnx: bytes | None) -> None:
        """Say what the champion makes of the last day's unlabelled cycles."""
        if few := [name for name, count in self.counts.items() if count < judging.FEWEST_CYCLES]:
            ruling.notes.append(f"Left out, with under {judging.FEWEST_CYCLES} cycles: {', '.join(few)}.")
        if (champion := self._champion(onnx)) is None:
            return
        name = self.model.machine_name
        history = load_history(self.snapshot, name, self.model.machine, self.snapshot.newest(name) - DAY)
        cycles = champion.card.cutter.cut(cycle_rows(self.model, history))
        said = champion.diagnose(cycles[self.classes.of_cycles(cycles.first, cycles.last) == UNLABELLED]).classes
        if len(said):
            shares = ", ".join(f"{count:,} `{name}`" for name, count in Counter(said.tolist()).most_common(4))
            ruling.notes.append(
                f"Of the last day's {len(said):,} unlabelled cycles: {shares}; {cycles.rejected} more were rejected."
            )
            if (state := Counter(said[-RECENT:].tolist()).most_common(1)[0][0]) != champion.card.normal:
                ruling.alerts.append(self._verdict(state))
        elif cycles.rejected > len(cycles.first):
            ruling.alerts.append(f"None of the last day's cycles could be judged: {cycles.rejected} were rejected.")

    def curves(self, signal: Signal) -> Floats:
        return self.labelled[0].signal(signal, meters_of(self.model))

    def _train(self, name: str) -> Trained:
        """Choose the signal on validation, then learn from train and validation together."""
        (cycles, names), (train, validation, test), detector = self.labelled, self.split, self.model.detector
        classes, y = np.unique(names, return_inverse=True)

        def fit(signal: Signal, at: Ints) -> tuple[Classifier, Familiarity]:
            curves = self.curves(signal)[at]
            return classifier(name, detector.seed).fit(curves, y[at]), Familiarity.fit(curves, y[at])

        trials = {
            each: Trial.of(*fit(each, train), self.curves(each)[validation], y[validation]) for each in detector.signals
        }
        signal = next(
            each for each in trials if trials[each].merit >= max(trial.merit for trial in trials.values()) - TIE
        )
        seen = np.union1d(train, validation)
        fitted, familiarity = fit(signal, seen)
        card = CycleCard(
            model=self.model.name,
            candidate=name,
            wiring=wiring_of(self.model),
            running_when=running_rule(self.model.machine),
            cutter=self.cutter,
            meters=meters_of(self.model),
            signal=signal,
            classes=classes.tolist(),
            normal=normal_class(self.model, classes.tolist()),
            learned_until={each: int(cycles.first[seen][names[seen] == each].max()) for each in classes.tolist()},
        )
        bundle = Diagnoser(export(fitted, familiarity, trials[signal], card))
        bundle = with_reference(bundle, cycles.first[test[[0, -1]]], {signal: self.curves(signal)[test[[0, -1]]]})
        said = bundle.diagnose(cycles[test]).classes
        merits = {each: trial.merit for each, trial in trials.items()}
        return Trained(name, fitted, bundle, merits, said, judging.accuracy(names[test], said))

    def _cut(self, cutter: Cutter) -> tuple[Cycles, Names]:
        assert self.rows is not None
        cycles = cutter.cut(self.rows)
        names = self.classes.of_cycles(cycles.first, cycles.last)
        return cycles[names != UNLABELLED], names[names != UNLABELLED]

    def _champion(self, onnx: bytes | None) -> Diagnoser | None:
        """The champion, if today's config still lets it be scored."""
        if onnx is None or kind_of(onnx) != "cycles":
            return None
        champion, machine, column = Diagnoser(onnx), self.model.machine, self.model.detector.cycle
        card = champion.card
        then = card.wiring.every, card.meters, card.cutter.column, card.running_when, card.normal
        now = machine.step, meters_of(self.model), column and machine.spelled(column), running_rule(machine)
        return champion if then == (*now, normal_class(self.model, card.classes)) else None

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
