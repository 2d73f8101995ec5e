"""Training and judging an anomaly model."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from forewarn.config import ModelSpec
from forewarn.config.candidates import CandidateError, CustomCandidate
from forewarn.data.machine_data import MachineData
from forewarn.detectors.anomaly import gate, monitoring
from forewarn.detectors.anomaly.champion import can_score, load_predecessor, settings_of
from forewarn.detectors.anomaly.config import Anomaly
from forewarn.detectors.anomaly.fitting import MIN_ROWS, AnomalyFit, usable_sensors
from forewarn.detectors.anomaly.known_events import KnownEvents
from forewarn.detectors.anomaly.normal_rows import NormalRows, is_long
from forewarn.detectors.anomaly.periods import is_covered, overlaps, rows_in
from forewarn.detectors.anomaly.trial import Trial, TrialResult, warns_in
from forewarn.detectors.protocol import Trainer
from forewarn.evaluation.decision import BROKEN_CANDIDATES, GateResult
from forewarn.registry.draft import ModelVersionDraft
from forewarn.times import DAY, format_duration, format_time
from forewarn_edge.anomaly.bundle import AnomalyBundle
from forewarn_edge.grid import Mask

MIN_NEW_ROWS = 40
TEST_SHARE, TEST_DAYS = 0.2, 3
"""The newest normal rows are held out: this share of them, but no more than so many days of running."""
LITTLE_HISTORY = 7 * DAY
STALE_AFTER, MORE_ROWS = 7 * DAY, 1.25
"""A challenger that does as well as the champion replaces it if it is so much newer, or has so many times its rows."""


@dataclass(frozen=True)
class AnomalyResult:
    """One candidate after training."""

    name: str
    bundle: AnomalyBundle
    fit: AnomalyFit
    tested: AnomalyBundle
    """The bundle itself or, if that learned from the held-out rows too, its twin that did not."""
    trial: TrialResult


@dataclass(frozen=True)
class AnomalyTrainer(Trainer[AnomalyResult]):
    """One night's training of one anomaly model."""

    model: ModelSpec[Anomaly]
    data: MachineData
    faulty: Collection[str] = ()
    predecessor: AnomalyBundle | None = None
    doubtful_since: int | None = None
    failures: list[str] = field(default_factory=list, init=False)
    """Why some of the user's own candidates could not be trained."""

    def continue_from(self, champion: bytes | None, doubtful_since: int | None) -> Self:
        return replace(self, predecessor=load_predecessor(champion, self.model), doubtful_since=doubtful_since)

    @cached_property
    def normal(self) -> NormalRows:
        doubts = [time for time in (self.doubtful_since, self._wrongly_accepted_since) if time is not None]
        normal = NormalRows(self._events, min(doubts, default=None))
        return normal.after(self.predecessor) if self.predecessor else normal

    @cached_property
    def sensors(self) -> tuple[list[str], dict[str, str]]:
        """Those that it watches, and why it does not watch the others."""
        return usable_sensors(self.data, self.normal.mask, self.faulty)

    @cached_property
    def why_obsolete(self) -> str | None:
        """Why the champion must go, even if a challenger does no better."""
        if (champion := self.predecessor) is None:
            return "its `kind`, `healthy`, `every`, `running_when` or `learn_since` has changed"
        if gone := [sensor for sensor in champion.normal.sensors if sensor not in self.sensors[0]]:
            return f"`{gone[0]}` can no longer be watched"
        if champion.metadata.provenance.settings != settings_of(self.model):
            return "its settings have changed"
        if self._wrongly_accepted_since is not None:
            return "it learned as normal something that has since been judged a fault"
        if any(not is_covered(each, champion.metadata.provenance.accepted) for each in self.normal.accepted):
            return "it warned of something that has been accepted as normal"
        return None

    @cached_property
    def held_out(self) -> Mask:
        """The newest normal rows. A champion that is to be compared with has not learned from them either."""
        rows = self.data.rows
        at = np.flatnonzero(self.normal.mask & ~rows_in(rows, self.normal.accepted))
        count = min(int(TEST_SHARE * len(at)), max(TEST_DAYS * DAY // rows.every, MIN_NEW_ROWS))
        if self.predecessor and not self.why_obsolete:
            new = int(np.sum(rows.steps[at] * rows.every > self.predecessor.metadata.provenance.until))
            count = min(count, new // 2) if new >= MIN_NEW_ROWS else 0
        held_out = np.zeros(len(rows), bool)
        held_out[at[len(at) - count :]] = True
        return held_out

    def check_trainable(self) -> GateResult | None:
        if (count := np.count_nonzero(self.normal.mask) if len(self.data.rows) else 0) < MIN_ROWS:
            where = " in the `healthy` periods" if self.model.detector.healthy else ""
            reason = f"There are {count} rows of normal running{where}, and {MIN_ROWS} are needed."
            return GateResult(decision="too_few_events", reason=reason)
        if not self.sensors[0]:
            reasons = "; ".join(f"`{sensor}` {why}" for sensor, why in list(self.sensors[1].items())[:5])
            return GateResult(decision="no_skill", reason=f"There is no sensor to watch: {reasons}.")
        if not self.held_out.any():
            return GateResult(decision="unchanged", reason="There is too little new normal running to learn from.")
        return None

    def check_candidates(self) -> None:
        from forewarn.models.anomaly.outlier_detector import fitted_onnx

        for candidate in self.model.detector.custom_candidates:
            fitted_onnx(candidate, np.random.default_rng(0).normal(size=(300, 4)).astype(np.float32), seed=0)

    def train_all(self) -> list[AnomalyResult]:
        self.failures.clear()
        trained = []
        for candidate in self.model.detector.candidates:
            try:
                trained.append(self._train(candidate))
            except CandidateError as error:
                self.failures.append(str(error))
        if not trained:
            raise CandidateError(" ".join(self.failures))
        return trained

    def best(self, candidates: list[AnomalyResult]) -> AnomalyResult:
        """Of those within the budget, the one that finds the most faults. In a tie, the first in the config wins."""
        budget = self.model.detector.false_warnings_per_week
        return max(
            candidates,
            key=lambda each: (not gate.is_over_budget(each.trial, budget), each.trial.failures_found, each.trial.found),
        )

    def evaluate_gate(self, challenger: AnomalyResult, champion: bytes | None) -> GateResult:
        if silenced := self._silenced_by(challenger.bundle):
            reason = f"The challenger would end the warning that began at {silenced}, and nobody has accepted that."
            result = GateResult(decision="kept", reason=reason)
        elif self.predecessor and not self.why_obsolete:
            result = gate.compare(challenger.trial, self._trial.run(self.predecessor), self._gain(challenger.bundle))
        else:
            subject = "Trained without the newest rows, it"
            result = gate.judge_alone(challenger.trial, self.model.detector.false_warnings_per_week, subject)
            if champion and result.decision == "promoted":
                result.reason = f"The champion is out of date: {self.why_obsolete}. {result.reason}"
        if (seen := challenger.bundle.metadata.provenance.rows) * self.data.rows.every < LITTLE_HISTORY:
            running = format_duration(seen * self.data.rows.every)
            result.reason += f" It has seen only {seen:,} rows ({running}) of normal running, so its limits are wide."
        result.set_alert(BROKEN_CANDIDATES, " ".join(self.failures))
        return result

    def draft(
        self, candidate: AnomalyResult, candidates: list[AnomalyResult], is_challenger: bool
    ) -> ModelVersionDraft:
        from forewarn.detectors.anomaly.model_card import draft  # matplotlib is slow to import

        return draft(self, candidate, candidates)

    def add_notes(self, gate_result: GateResult, champion: bytes | None) -> None:
        if (bundle := load_predecessor(champion, self.model)) and len(self.data.rows) and can_score(bundle, self.data):
            monitoring.judge_last_days(gate_result, bundle, self.normal)

    @cached_property
    def _events(self) -> KnownEvents:
        return KnownEvents(self.model, self.data)

    @cached_property
    def _wrongly_accepted_since(self) -> int | None:
        """The start of a stretch that the champion learned as accepted, if its verdict has been corrected."""
        accepted = self.predecessor.metadata.provenance.accepted if self.predecessor else []
        false, real = self._events.verdicts("false"), self._events.verdicts("fault", "real", "acted")
        return min((each[0] for each in accepted if overlaps(each, real) and not overlaps(each, false)), default=None)

    @cached_property
    def _fit(self) -> AnomalyFit:
        return AnomalyFit(self.normal, self.sensors[0], self.predecessor, self.held_out)

    @cached_property
    def _trial(self) -> Trial:
        normal = self._fit.normal
        deviations = dict(zip(normal.sensors, normal.present.scale.tolist(), strict=True))
        return Trial(self.normal.events, self.held_out, deviations, normal.spans, self.model.detector.seed)

    def _train(self, candidate: str | CustomCandidate) -> AnomalyResult:
        """With no champion to compare with, the bundle that ships also learns the held-out rows that are calm."""
        fit = self._fit
        bundle = tested = fit.bundle(candidate)
        if self.why_obsolete:
            fit = AnomalyFit(self.normal.after(tested), self.sensors[0], self.predecessor)
            bundle = fit.bundle(candidate)
        return AnomalyResult(bundle.metadata.candidate, bundle, fit, tested, self._trial.run(tested))

    def _silenced_by(self, challenger: AnomalyBundle) -> str | None:
        """When the champion's lasting warning began, if the challenger would not go on with it."""
        rows, champion = self.data.rows, self.predecessor
        if champion is None or not set(champion.normal.sensors) <= set(challenger.normal.sensors):
            return None
        if champion.metadata.provenance.settings != challenger.metadata.provenance.settings:
            return None
        yesterday = int(rows.steps[-1]) * rows.every - DAY
        for first, last in self.normal.set_aside:
            is_lasting = last > yesterday and is_long((first, last), champion.normal.spans, rows.every)
            if is_lasting and not warns_in(challenger, rows, (max(first, yesterday), last)):
                return format_time(first, self.model.zone)
        return None

    def _gain(self, challenger: AnomalyBundle) -> str | None:
        assert self.predecessor
        new, old = challenger.metadata.provenance, self.predecessor.metadata.provenance
        if added := [sensor for sensor in challenger.normal.sensors if sensor not in self.predecessor.normal.sensors]:
            return f"also watches `{added[0]}`"
        if new.rows >= MORE_ROWS * old.rows or new.until - old.until >= STALE_AFTER:
            return f"has learned from another {format_duration(new.until - old.until)}"
        return None
