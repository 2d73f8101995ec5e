"""The kinds `blow_off` and `fault_codes`, as the rest of Forewarn sees them."""

from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from forewarn.config import Detector
from forewarn.data.machine_data import MachineData
from forewarn.data.output import timed_table
from forewarn.detectors.forecasting.config import Forecaster, ForecastSpec
from forewarn.detectors.forecasting.evidence import forecast_evidence
from forewarn.detectors.forecasting.labelling import label_rows, load_history
from forewarn.detectors.protocol import DetectorKind, RevisedBundle
from forewarn.detectors.time_budget import TimeBudget
from forewarn.evaluation.decision import ReplayedNight
from forewarn.evaluation.events import FALSE_AFTER
from forewarn.evaluation.evidence import Evidence
from forewarn.reporting.model_card import Table
from forewarn_edge.forecasting.attribution import top_sensors
from forewarn_edge.forecasting.bundle import ForecastBundle
from forewarn_edge.grid import step_of

if TYPE_CHECKING:
    from forewarn.detectors.forecasting.trainer import ForecastTrainer


class Forecasting(DetectorKind[ForecastSpec]):
    """Warns ahead of events. The training code is slow to import, so each method imports what it needs."""

    bundle_type = ForecastBundle
    score_columns = ("probability", "uncertainty", "warning")

    def trainer(self, faulty: Collection[str] = ()) -> "ForecastTrainer":
        from forewarn.detectors.forecasting.trainer import ForecastTrainer

        return ForecastTrainer(self.model, load_history(self.snapshot, self.model), faulty)

    @classmethod
    def training_modules(cls, model: ForecastSpec) -> list[str]:
        from forewarn.models.forecasting.candidates import modules_of

        return [f"{__package__}.model_card", *modules_of(model.detector.candidates)]

    def labels(self, data: MachineData) -> pa.Array:
        return pa.array(label_rows(self.model, data).y, from_pandas=True).cast(pa.int8())

    def score(self, bundle: ForecastBundle, data: MachineData, since: int, explain: bool) -> pa.Table:
        """A row for each one in which the machine runs."""
        rows = data.rows
        first = rows.position(step_of(since, rows.every))
        scores = bundle.score(rows, slice(first, None))
        columns = scores.columns
        warning = columns["warning"]
        if explain:
            columns["sensors"] = np.full(len(warning), None)
            for start in np.flatnonzero(np.diff(warning, prepend=0) > 0).tolist():
                columns["sensors"][start] = "; ".join(top_sensors(bundle, rows, first + start))
        return timed_table(rows[first:].times, columns).filter(~np.isnan(scores.probability))

    def evidence(self, bundle: ForecastBundle, data: MachineData, since: int) -> Evidence:
        return forecast_evidence(self.model, bundle, data, since)

    def driving_sensors(self, bundle: ForecastBundle, data: MachineData, time: int) -> list[str]:
        return top_sensors(bundle, data.rows, data.rows.position(step_of(time, data.rows.every)))

    def margin(self, bundle: ForecastBundle) -> int:
        return bundle.context + (FALSE_AFTER + 1) * self.model.horizon + self.model.merge_within

    def revise(self, champion: bytes, trained_with: Detector | None) -> RevisedBundle | None:
        """A new budget moves the threshold too."""
        from forewarn.detectors.forecasting.champion import load_forecaster, why_obsolete, with_budget

        revised = super().revise(champion, trained_with)
        if (bundle := load_forecaster(revised.bundle.onnx if revised else champion)) is None:
            return revised
        old, new = bundle.metadata.budget, self.model.detector.budget
        if old is None and isinstance(trained_with, Forecaster):
            old = trained_with.budget
        if old is None or old == new:
            return revised
        data = load_history(self.snapshot, self.model)
        if why_obsolete(bundle, self.model, data, silent=()):
            return revised
        bundle = with_budget(bundle, label_rows(self.model, data), old, new)
        change = f"a threshold of {bundle.metadata.threshold:.3g} for today's budget of false warnings"
        return RevisedBundle(bundle, [*(revised.changes if revised else []), change])

    def backtest(self, nights: int, on_night: Callable[[str], None]) -> list[ReplayedNight]:
        from forewarn.detectors.forecasting.backtest import backtest

        return backtest(self.model, self.snapshot, nights, on_night)

    def compare(self, budget: TimeBudget, grid: bool) -> Iterator[Table]:
        from forewarn.detectors.forecasting.compare import paper_tables

        return paper_tables(self.trainer(), budget, grid)
