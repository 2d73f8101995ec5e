"""What each kind gives the plant page to draw."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyarrow as pa

from forewarn.config import Config
from forewarn.data.machine_data import MachineData
from forewarn.data.output import timed_table
from forewarn.data.readings import LABEL_RECORDS, LOG, MAINTENANCE
from forewarn.detectors.protocol import DetectorKind
from forewarn.evaluation.evidence import Event
from plants import MINUTE, compressor_machine, plain_rows


class Ceiling(DetectorKind):
    """Only what a kind must have."""

    trainer = None

    def labels(self, data):
        return pa.array([0, 0, 1, 1, None, 0, 1, 0], pa.int8())

    def score(self, bundle, data, since, explain):
        rows = data.rows[data.rows.position(since // MINUTE) :]
        columns = {"excess": rows.sensors["heat"] - 5, "warning": (rows.sensors["heat"] > 5).astype(np.int8)}
        named = {"sensors": np.where(columns["warning"], "heat; gone", None)} if explain else {}
        return timed_table(rows.times, columns | named)


def test_a_kind_that_only_scores_has_evidence():
    model = Config(machines={"c1": compressor_machine()}).model("c1.leak")
    records = [(MINUTE, MAINTENANCE, "fault", None), (0, MAINTENANCE, "stop", 1), (7 * MINUTE, LOG, "e4", 9 * MINUTE)]
    log = pa.Table.from_pylist([dict(zip(LABEL_RECORDS.names, each, strict=True)) for each in records], LABEL_RECORDS)
    data = MachineData("c1", model.machine, plain_rows(range(8), heat=[1, 1, 1, 9, np.nan, 1, 1, 1]), log)
    kind, bundle = Ceiling(model, None), SimpleNamespace(metadata=SimpleNamespace(threshold=0))
    evidence = kind.evidence(bundle, data, 0)
    assert (evidence.score_name, evidence.threshold, np.flatnonzero(evidence.warning).tolist()) == ("excess", 0, [3])
    assert np.isnan(evidence.score[4]) and evidence.score[3] == 4
    assert evidence.events == [
        Event(MINUTE, MINUTE, "a logged fault"),
        Event(2 * MINUTE, 3 * MINUTE, "a labelled event"),
        Event(6 * MINUTE, 6 * MINUTE, "a labelled event", is_missed=True),
        Event(7 * MINUTE, 9 * MINUTE, "code e4"),
    ]
    assert [kind.driving_sensors(bundle, data, at * MINUTE) for at in (2, 3)] == [[], ["heat"]]
    assert not kind.evidence(bundle, replace(data, label_records=log[:0]), 7 * MINUTE).events[-1].is_missed
