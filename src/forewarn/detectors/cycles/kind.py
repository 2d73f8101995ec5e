"""The kind `cycle_leak`, as the rest of Forewarn sees it."""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

import pyarrow as pa

from forewarn.config import Detector, ModelSpec
from forewarn.data.machine_data import MachineData
from forewarn.data.output import timed_table
from forewarn.detectors.cycles.config import CycleLeak
from forewarn.detectors.cycles.dataset import air_cost, classes_of, cycle_counts, cycle_features, cycle_rows
from forewarn.detectors.cycles.evidence import MARGIN_CYCLES, cycle_evidence
from forewarn.detectors.default_evidence import logged_events
from forewarn.detectors.protocol import DetectorKind, RevisedBundle
from forewarn.detectors.time_budget import TimeBudget
from forewarn.evaluation.evidence import Evidence
from forewarn.export.bundle import with_metadata
from forewarn.labels.cycle_classes import UNLABELLED
from forewarn.reporting.model_card import Table
from forewarn_edge.cycles.bundle import CycleBundle, count_column
from forewarn_edge.grid import FAR_FUTURE, Floats, SensorFrame, step_of
from forewarn_edge.kinds import load_bundle

if TYPE_CHECKING:
    from forewarn.detectors.cycles.trainer import CycleTrainer


class CycleClassification(DetectorKind[ModelSpec[CycleLeak]]):
    """Gives each machine cycle a class. The training code is slow to import, so it is imported when needed."""

    bundle_type = CycleBundle
    score_columns = ("class", "probability")
    has_drift_signals = True

    def trainer(self, faulty: Collection[str] = ()) -> "CycleTrainer":
        from forewarn.detectors.cycles.trainer import CycleTrainer

        return CycleTrainer(self.model, self.snapshot)

    def labels(self, data: MachineData) -> pa.Array:
        names = classes_of(self.model, self.snapshot).at(data.rows.steps)
        return pa.array(names, pa.string(), mask=names == UNLABELLED)

    def extra_columns(self, data: MachineData) -> dict[str, Floats]:
        """The count of cycles, if a column marks them."""
        if self.model.detector.cycle is None:
            return {}
        column = self.model.machine.spelled(self.model.detector.cycle)
        return {count_column(column): cycle_counts(data, column)}

    def score(self, bundle: CycleBundle, data: MachineData, since: int, explain: bool) -> pa.Table:
        """A row for each cycle, timed at its start."""
        every = data.rows.every
        cycles = bundle.metadata.segmenter.cut(cycle_rows(self.model, data))
        cycles = cycles[cycles.first >= step_of(since, every)]
        columns = bundle.classify(cycles).columns
        if "cylinder" in columns:  # it is text even if no cycle has one
            columns["cylinder"] = pa.array(columns["cylinder"], pa.string())
        return timed_table((cycles.first * every).astype("datetime64[ns]"), columns)

    def revise(self, champion: bytes, trained_with: Detector | None) -> RevisedBundle | None:
        """A device prices a leak by what its bundle says, so new prices are released too."""
        revised, cost = super().revise(champion, trained_with), air_cost(self.model)
        bundle = revised.bundle if revised else load_bundle(champion)
        if not isinstance(bundle, CycleBundle) or bundle.metadata.cost in (None, cost):
            return revised
        changes = [*(revised.changes if revised else []), "today's cost of air"]
        return RevisedBundle(with_metadata(bundle, cost=cost), changes)

    def evidence(self, bundle: CycleBundle, data: MachineData, since: int) -> Evidence:
        """All the cycles in `data`, since whether a warning is on depends on those before."""
        scores, labelled = self.score(bundle, data, -FAR_FUTURE, False), classes_of(self.model, self.snapshot)
        return cycle_evidence(bundle, scores, labelled, logged_events(data.label_records))

    def margin(self, bundle: CycleBundle) -> int:
        return MARGIN_CYCLES * bundle.metadata.segmenter.length

    def drift_signals(self, since: int) -> SensorFrame:
        """Each cycle's mean, peak and swing."""
        return cycle_features(self.model, self.snapshot, since)

    def compare(self, budget: TimeBudget, grid: bool) -> Iterator[Table]:
        from forewarn.detectors.cycles.compare import paper_tables

        return paper_tables(self.trainer(), budget)
