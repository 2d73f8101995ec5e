"""The kind `anomaly`, as the rest of Forewarn sees it."""

from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from forewarn.config import ModelSpec
from forewarn.data.machine_data import MachineData, load_training_period
from forewarn.data.output import timed_table
from forewarn.detectors.anomaly.config import Anomaly
from forewarn.detectors.anomaly.known_events import KnownEvents
from forewarn.detectors.anomaly.periods import overlaps, rows_in, warning_periods
from forewarn.detectors.protocol import DetectorKind
from forewarn.evaluation.evidence import Event, Evidence
from forewarn.times import DAY
from forewarn_edge.anomaly.bundle import AnomalyBundle
from forewarn_edge.anomaly.warning_policy import THRESHOLD, stretches
from forewarn_edge.grid import step_of

if TYPE_CHECKING:
    from forewarn.detectors.anomaly.trainer import AnomalyTrainer


class AnomalyDetection(DetectorKind[ModelSpec[Anomaly]]):
    """Warns of departures from normal running."""

    bundle_type = AnomalyBundle
    score_columns = ("score", "warning")
    needs_drift_on_readings = False

    def trainer(self, faulty: Collection[str] = ()) -> "AnomalyTrainer":
        from forewarn.detectors.anomaly.trainer import AnomalyTrainer  # slow to import

        healthy = [period.bounds(self.model.zone) for period in self.model.detector.healthy]
        return AnomalyTrainer(self.model, load_training_period(self.snapshot, self.model, periods=healthy), faulty)

    def labels(self, data: MachineData) -> pa.Array:
        """1 in a logged failure. Of any other row, nothing is known."""
        is_failure = rows_in(data.rows, KnownEvents(self.model, data).failures)
        return pa.array(is_failure.astype(np.int8), mask=~is_failure)

    def score(self, bundle: AnomalyBundle, data: MachineData, since: int, explain: bool) -> pa.Table:
        """A row for each one in which the machine runs."""
        rows = data.rows
        scores = bundle.score(rows, rows.position(step_of(since, rows.every)))
        columns = scores.columns
        if explain:
            columns["sensors"], columns["explanation"] = np.full((2, len(scores.at)), None)
            for start in stretches(scores.warning)[:, 0].tolist():
                found = bundle.explain(rows, int(scores.at[start]))
                columns["sensors"][start], columns["explanation"][start] = "; ".join(found.sensors), str(found)
        return timed_table(rows.times[scores.at], columns)

    def evidence(self, bundle: AnomalyBundle, data: MachineData, since: int) -> Evidence:
        rows, known, reference = data.rows, KnownEvents(self.model, data), bundle.normal.present
        first = rows.position(step_of(since, rows.every))
        scores, shown = bundle.score(rows, first), rows[first:]
        score, warning = np.full(len(shown), np.nan, np.float32), np.zeros(len(shown), bool)
        score[scores.at - first], warning[scores.at - first] = scores.score, scores.warning
        values = shown.matrix(bundle.normal.sensors)
        expected = np.where(np.isnan(score)[:, None], np.nan, values - reference.departures(values))
        warned, lead = warning_periods(rows, scores), known.margin * rows.every
        events = [Event(*each, "an alarm") for each in known.alarms] + [
            Event(start, end, "a logged failure", start >= since and not overlaps((start - lead, end), warned))
            for start, end in known.failures
        ]
        return Evidence(
            times=shown.steps * rows.every,
            score=score,
            warning=warning,
            score_name="score",
            threshold=THRESHOLD,
            events=sorted((event for event in events if event.end >= since), key=lambda event: event.start),
            follow_up=DAY,
            expected={name: expected[:, at] for at, name in enumerate(bundle.normal.sensors) if reference.follows[at]},
            learned_until=bundle.metadata.provenance.until,
        )

    def driving_sensors(self, bundle: AnomalyBundle, data: MachineData, time: int) -> list[str]:
        at = data.rows.position(step_of(time, data.rows.every))
        return bundle.explain(data.rows, at).sensors if at < len(data.rows) and bundle.running(data.rows)[at] else []

    def margin(self, bundle: AnomalyBundle) -> int:
        return bundle.context
