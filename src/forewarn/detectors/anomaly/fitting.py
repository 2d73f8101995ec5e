"""From a machine's normal rows to an anomaly model's bundle."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from forewarn.config.candidates import CustomCandidate
from forewarn.data.machine_data import MachineData
from forewarn.detectors.anomaly.champion import basis_of, settings_of
from forewarn.detectors.anomaly.normal_rows import NormalRows, is_long
from forewarn.detectors.anomaly.periods import rows_in
from forewarn.export.bundle import input_schema_of, with_self_test
from forewarn.export.onnx_builder import Graph
from forewarn.features.selection import silent_sensors, unusable_reason
from forewarn.models.anomaly.learning import LearnedNormal, NormalLearner
from forewarn.models.anomaly.residuals import anchored, largest_ratio, widened, with_anchor_of_some
from forewarn_edge.anomaly.bundle import AnomalyBundle, AnomalyMetadata, Provenance
from forewarn_edge.anomaly.normal import Check, Normal
from forewarn_edge.anomaly.windows import Windows, windows_of
from forewarn_edge.grid import Mask

MIN_ROWS = 100
ANCHOR_DAYS = 14
"""The first champion that has seen so many days is the anchor of all later ones."""
_ACCEPTED_ROWS = 5000
_SELF_TEST_ROWS = 64


def usable_sensors(data: MachineData, normal: Mask, faulty: Collection[str]) -> tuple[list[str], dict[str, str]]:
    """The sensors to watch, and why each other one is left out. A constant one is watched: it should stay so."""
    broken = dict.fromkeys(silent_sensors(data.rows, data.running), "has stopped reporting")
    broken |= dict.fromkeys(faulty, "looks faulty")
    reasons = {
        name: broken.get(name) or unusable_reason(data.rows.held(name)[normal], may_be_constant=True)
        for name in data.rows.sensors
    }
    return [name for name, why in reasons.items() if not why], {name: why for name, why in reasons.items() if why}


@dataclass(frozen=True)
class AnomalyFit:
    """What all candidates share: the limits that are learned from the normal rows, less any that are `held_out`."""

    rows: NormalRows
    sensors: list[str]
    predecessor: AnomalyBundle | None = None
    held_out: Mask | None = None

    @cached_property
    def chosen(self) -> Mask:
        """The rows that it may learn from."""
        return self.rows.mask if self.held_out is None else self.rows.mask & ~self.held_out

    @cached_property
    def learned(self) -> LearnedNormal:
        oldest = int(self.rows.rows.steps[0]) * self.rows.rows.every
        return self._learner.learn(self.chosen, sum(last >= oldest for _, last in self.rows.set_aside))

    @cached_property
    def anchored_until(self) -> int | None:
        """The last row of the anchor, or None if there is too little history to fix one."""
        if self._inherited_anchor:
            return self._inherited_anchor[1]
        return int(self.learned.sample.times[-1]) if self.learned.sample.calendar_days >= ANCHOR_DAYS else None

    @cached_property
    def normal(self) -> Normal:
        """What was learned, with the earlier anchor, and with room for each long stretch that a person accepted."""
        normal, rows, running = self.learned.normal, self.rows.rows, self.rows.events.data.running
        if self._inherited_anchor:
            normal = anchored(normal, self._inherited_anchor[0])
        for period in self.rows.accepted:
            at = np.flatnonzero(rows_in(rows, [period]) & self.rows.mask)
            if len(at) and is_long(period, normal.spans, rows.every):
                parts = windows_of(rows, self.sensors, running, normal.spans, at[:: 1 + len(at) // _ACCEPTED_ROWS])
                normal = widened(normal, Windows.joined(list(parts)))
        return normal

    def bundle(self, candidate: str | CustomCandidate) -> AnomalyBundle:
        """Raises CandidateError if a user's own candidate cannot be fitted."""
        model, data = self.rows.events.model, self.rows.events.data
        graph = Graph(["rows", 1 + len(Check), len(self.sensors)])
        if isinstance(candidate, str):
            name, score = candidate, largest_ratio(graph)
        else:
            from forewarn.models.anomaly.outlier_detector import fit_outlier_detector  # scikit-learn is slow to import

            detector = fit_outlier_detector(candidate, self.learned, model.detector.seed)
            name, score = candidate.name, detector.to_onnx(graph)
        ranges = zip(self.normal.present.low.tolist(), self.normal.present.high.tolist(), strict=True)
        metadata = AnomalyMetadata(
            model=model.name,
            candidate=name,
            input_schema=input_schema_of(model),
            running_when=data.running_when,
            training_ranges=dict(zip(self.sensors, ranges, strict=True)),
            normal=self.normal,
            provenance=self._provenance(),
        )
        bundle = AnomalyBundle(graph.export({"score": (score, ["rows"])}, metadata))
        after = int(np.flatnonzero(self.chosen)[-1]) + 1
        last = data.rows[max(0, after - _SELF_TEST_ROWS) : after]
        return with_self_test(bundle, last.steps, {sensor: last.held(sensor) for sensor in bundle.sensors})

    def _provenance(self) -> Provenance:
        model, rows, at = self.rows.events.model, self.rows.rows, np.flatnonzero(self.chosen)
        return Provenance(
            rows=len(at),
            since=int(rows.steps[at[0]]) * rows.every,
            until=int(rows.steps[at[-1]]) * rows.every,
            anchored_until=self.anchored_until,
            set_aside=self.rows.set_aside,
            accepted=self.rows.accepted,
            basis=basis_of(model),
            settings=settings_of(model),
        )

    @cached_property
    def _learner(self) -> NormalLearner:
        rows, events, earlier = self.rows.rows, self.rows.events, self.predecessor
        slow = earlier.normal.spans.slow if earlier and earlier.metadata.provenance.anchored_until else None
        budget, accepted = events.model.detector.false_warnings_per_week, rows_in(rows, self.rows.accepted)
        return NormalLearner(rows, self.sensors, events.data.running, budget, accepted, slow)

    @cached_property
    def _inherited_anchor(self) -> tuple[Normal, int] | None:
        """If the sensors or the settings have changed, it is learned again from its own period, where that can be.

        A sensor that came later has no readings there. It alone is anchored to tonight's rows.
        """
        earlier = self.predecessor
        if earlier is None or (until := earlier.metadata.provenance.anchored_until) is None:
            return None
        same_settings = earlier.metadata.provenance.settings == settings_of(self.rows.events.model)
        if earlier.normal.sensors == self.sensors and same_settings:
            return earlier.normal, until
        rows = self.rows.rows
        then = self.chosen & (rows.steps * rows.every <= until)
        had_readings = [name for name in self.sensors if not np.isnan(rows.held(name)[then]).all()]
        if np.count_nonzero(then) < MIN_ROWS or not had_readings:
            return None
        if had_readings == self.sensors:
            return self._learner.learn(then).normal, until
        older = replace(self._learner, sensors=had_readings).learn(then).normal
        return with_anchor_of_some(self.learned.normal, older), until
