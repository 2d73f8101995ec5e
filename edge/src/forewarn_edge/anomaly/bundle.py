"""An anomaly model. Its metadata says what is normal, and its graph turns the checks into one score."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from forewarn_edge.anomaly import warning_policy
from forewarn_edge.anomaly.explanation import Explanation, explain
from forewarn_edge.anomaly.normal import Normal
from forewarn_edge.anomaly.windows import Windows, windows_of
from forewarn_edge.grid import Floats, Ints, Mask, SensorFrame
from forewarn_edge.metadata import BundleMetadata, SelfTestVectors
from forewarn_edge.running import running
from forewarn_edge.runtime import Runtime

Period = tuple[int, int]
"""The times of a stretch's first and last row."""


class Provenance(BaseModel):
    """What a model learned from. The next night goes on from this, and a device needs none of it.

    Times are in nanoseconds since 1970.
    """

    rows: int
    since: int
    until: int
    anchored_until: int | None = None
    """The last row of the anchored reference. None while the history is too short, and the anchor still moves."""
    set_aside: list[Period] = []
    """The stretches in which earlier champions warned, and that nobody has accepted."""
    accepted: list[Period] = []
    """The stretches that a person has accepted as normal."""
    basis: str = ""
    """A hash of the keys that say which running is normal."""
    settings: str = ""
    """A hash of all the keys that affect training."""


class AnomalyMetadata(BundleMetadata):
    """How to feed and read an anomaly model."""

    kind: Literal["anomaly"] = "anomaly"
    normal: Normal
    provenance: Provenance


@dataclass(frozen=True)
class Scores:
    """One entry for each row in which the machine runs."""

    at: Ints
    """The positions of the rows."""
    score: Floats
    """A warning begins at 1."""
    age: Ints
    warning: Mask

    @property
    def columns(self) -> dict[str, Any]:
        """The scores as the columns of a table."""
        return {"score": self.score, "warning": self.warning.astype(np.int8)}


class AnomalyBundle:
    """A loaded anomaly model, which turns rows into scores and warnings."""

    def __init__(self, onnx: bytes) -> None:
        self.onnx = onnx
        self._run = Runtime(onnx)
        self.metadata = AnomalyMetadata.model_validate_json(self._run.metadata)
        self.normal = self.metadata.normal

    @cached_property
    def sensors(self) -> list[str]:
        """The sensors that it reads, including the one that says whether the machine runs."""
        rule = self.metadata.running_when
        return list(dict.fromkeys([*self.normal.sensors, *([rule.sensor] if rule else [])]))

    @property
    def columns(self) -> list[str]:
        return self.sensors

    @property
    def context(self) -> int:
        """How many earlier rows a warning can depend on, if the machine runs in all of them."""
        spans = self.normal.spans
        return spans.context + self.metadata.input_schema.stale_after + warning_policy.memory(spans)

    def score(self, rows: SensorFrame, first: int = 0) -> Scores:
        """Score the rows from the position `first` on. Some before it are scored too, as a warning may carry over."""
        spans, is_running = self.normal.spans, self.running(rows)
        at = np.flatnonzero(is_running)
        wanted = int(at.searchsorted(first))
        extra = min(wanted, warning_policy.memory(spans))
        at = at[wanted - extra :]
        score, age = self.raw_scores(rows, is_running, at)
        return Scores(at[extra:], score[extra:], age[extra:], warning_policy.warn(score, age, spans)[extra:])

    def running(self, rows: SensorFrame) -> Mask:
        """For each row, whether the machine runs."""
        return running(self._as_learned(rows), self.metadata.running_when)

    def raw_scores(self, rows: SensorFrame, is_running: Mask, at: Ints) -> tuple[Floats, Ints]:
        """The scores of the rows at `at`, and the steps since the machine started."""
        scores, ages = [np.empty(0, np.float32)], [np.empty(0, np.int64)]
        for windows in windows_of(self._as_learned(rows), self.normal.sensors, is_running, self.normal.spans, at):
            scores.append(self._run(evidence(self.normal, windows, self.normal.ratios(windows)), batch=4096)["score"])
            ages.append(windows.age)
        return np.concatenate(scores), np.concatenate(ages)

    def windows(self, rows: SensorFrame, at: Ints) -> Windows:
        """What the checks see of the rows at `at`, in which the machine must be running."""
        normal, rows = self.normal, self._as_learned(rows)
        return Windows.joined(list(windows_of(rows, normal.sensors, self.running(rows), normal.spans, at)))

    def explain(self, rows: SensorFrame, at: int) -> Explanation:
        """The sensors behind the score of the row at `at`, in which the machine must be running."""
        first = max(0, at - self.context)
        return explain(self.normal, self.windows(rows[first : at + 1], np.array([at - first])))

    def score_table(self, rows: SensorFrame) -> tuple[Ints, dict[str, Any]]:
        """The rows in which the machine runs, and their scores."""
        scores = self.score(rows)
        return rows.steps[scores.at], scores.columns

    def run_self_test(self, self_test: SelfTestVectors) -> Floats:
        """The scores of the test inputs."""
        sensors = {name: np.array(values, np.float32) for name, values in self_test.inputs.items()}
        schema = self.metadata.input_schema
        return self.score(SensorFrame(np.array(self_test.steps), sensors, schema.every, schema.stale_after)).score

    def _as_learned(self, rows: SensorFrame) -> SensorFrame:
        stale_after = self.metadata.input_schema.stale_after
        return rows if rows.stale_after == stale_after else replace(rows, stale_after=stale_after)


def evidence(normal: Normal, windows: Windows, ratios: Floats) -> Floats:
    """The graph's input: for each row, the standardised sensors and then the ratios of each check."""
    return np.concatenate([normal.present.standardised(windows.now)[:, None], ratios], axis=1)
