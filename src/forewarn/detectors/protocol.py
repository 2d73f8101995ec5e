"""What Forewarn needs from a kind of detector. docs/extending.md shows how to write one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

import pyarrow as pa

from forewarn.config import Detector, ModelSpec
from forewarn.data.machine_data import MachineData
from forewarn.data.store.snapshot import Snapshot
from forewarn.detectors.default_evidence import evidence_from_scores
from forewarn.detectors.time_budget import TimeBudget
from forewarn.errors import UsageError
from forewarn.evaluation.decision import GateResult, ReplayedNight
from forewarn.evaluation.evidence import Evidence
from forewarn.export.bundle import input_schema_of, with_input_schema
from forewarn.registry.draft import ModelVersionDraft
from forewarn.reporting.model_card import Table
from forewarn_edge.bundle import Bundle
from forewarn_edge.grid import Floats, SensorFrame
from forewarn_edge.kinds import load_bundle


class TrainedCandidate(Protocol):
    """One candidate after training."""

    @property
    def name(self) -> str: ...

    @property
    def bundle(self) -> Bundle: ...


CandidateT = TypeVar("CandidateT", bound=TrainedCandidate)
SpecT = TypeVar("SpecT", bound=ModelSpec[Any])


class Trainer(Protocol[CandidateT]):
    """Trains and judges one model for one night. It touches neither the registry nor the disk.

    A `champion` is the bytes of the released bundle. It may be of another kind, if the config has changed.
    """

    @property
    def labels_hash(self) -> str:
        """A hash of the labelled data, if training can wait until that changes. Empty to train on every new row."""
        return ""

    def continue_from(self, champion: bytes | None, doubtful_since: int | None, /) -> Self:
        """The trainer that knows the champion, and the start of the earliest open drift finding, in nanoseconds.

        Only a kind that learns what is normal needs them.
        """
        return self

    def check_trainable(self) -> GateResult | None:
        """The reason why nothing can be learned yet, or None."""

    def check_candidates(self) -> None:
        """Raise ForewarnError if a candidate cannot be used, however much data there is. For `forewarn check`."""
        return

    def doubt_about_data(self) -> str | None:
        """What looks wrong with data that is enough to train on, if anything. For `forewarn check`."""
        return None

    def train_all(self) -> list[CandidateT]:
        """Train every candidate."""

    def best(self, candidates: list[CandidateT], /) -> CandidateT:
        """Choose the challenger."""

    def evaluate_gate(self, challenger: CandidateT, champion: bytes | None, /) -> GateResult:
        """Decide whether the challenger should become the champion."""

    def draft(self, candidate: CandidateT, candidates: list[CandidateT], is_challenger: bool, /) -> ModelVersionDraft:
        """What the registry keeps of a candidate: its bundle, metrics and model card."""

    def add_notes(self, gate_result: GateResult, champion: bytes | None, /) -> None:
        """Add notes, alerts and `last_day_figures` on the machine's last day. By default there are none."""
        return


@dataclass(frozen=True)
class RevisedBundle:
    """A champion's weights with today's settings."""

    bundle: Bundle
    changes: list[str]
    """What differs, each as a phrase that can follow "with"."""


@dataclass(frozen=True)
class DetectorKind(ABC, Generic[SpecT]):
    """The work of one kind of detector, for one model on one snapshot.

    A kind implements `trainer`, `labels` and `score`. The other methods are optional.
    """

    model: SpecT
    snapshot: Snapshot

    bundle_type: ClassVar[type[Bundle]]
    """The class that loads and runs its bundles, at the plant and on the device."""
    score_columns: ClassVar[tuple[str, ...]]
    """The columns that `score` returns after `timestamp`."""
    has_drift_signals: ClassVar[bool] = False
    """Whether drift should be judged on `drift_signals`, and not on the raw readings."""
    needs_drift_on_readings: ClassVar[bool] = True
    """Whether, without such signals, it keeps the machine's other models from using theirs."""

    @abstractmethod
    def trainer(self, faulty: Collection[str] = ()) -> Trainer[Any]:
        """Tonight's trainer. No model should read the `faulty` sensors."""

    @classmethod
    def training_modules(cls, model: SpecT) -> list[str]:
        """The modules that training imports late. `forewarn run` imports them on another core, before it needs them."""
        return []

    @abstractmethod
    def labels(self, data: MachineData) -> pa.Array:
        """The label of each row, or null where it is unknown."""

    def extra_columns(self, data: MachineData) -> dict[str, Floats]:
        """What its bundles read besides the sensors, as columns for `forewarn export`."""
        return {}

    @abstractmethod
    def score(self, bundle: Any, data: MachineData, since: int, explain: bool) -> pa.Table:
        """A bundle's scores from the time `since`, in nanoseconds. With `explain`, warnings name their sensors."""

    def evidence(self, bundle: Any, data: MachineData, since: int) -> Evidence:
        """A bundle's scores from the time `since` beside the real events, for the plant page.

        By default it is made from `score`, `labels`, the machine's logs and any `threshold` in the bundle's metadata.
        To add to that: `replace(super().evidence(bundle, data, since), expected={"oil": ...})`.
        """
        scores, threshold = self.score(bundle, data, since, False), getattr(bundle.metadata, "threshold", None)
        return evidence_from_scores(scores, self.labels(data), data, threshold, self.margin(bundle) * data.rows.every)

    def driving_sensors(self, bundle: Any, data: MachineData, time: int) -> list[str]:
        """The sensors behind the score at one of `evidence`'s times, strongest first. Empty if the kind cannot tell.

        By default they are from the column `sensors` that `score` adds with `explain`, joined there by "; ".
        """
        scores = self.score(bundle, data, time, True)
        named = scores["sensors"][:1].drop_null().to_pylist() if "sensors" in scores.column_names else []
        return [sensor for text in named for sensor in text.split("; ") if sensor in data.rows.sensors]

    def margin(self, bundle: Any) -> int:
        """The steps that `data` must hold before and after a period, for the `evidence` on it to be right."""
        return 1440

    def revise(self, champion: bytes, trained_with: Detector | None) -> RevisedBundle | None:
        """The champion with today's settings, or None if it has them or cannot take them.

        By default these are the keys that say how a device reads the machine. `trained_with` is the detector's
        config on the champion's night, if the registry still has it.
        """
        bundle, wanted = load_bundle(champion), input_schema_of(self.model)
        current = bundle.metadata.input_schema
        is_renamed = any(self.model.machine.spelled(sensor) != sensor for sensor in bundle.sensors)
        if current == wanted or current.every != wanted.every or is_renamed:
            return None
        changed = [f"`{key}`" for key, value in wanted if value != getattr(current, key)]
        return RevisedBundle(with_input_schema(bundle, wanted), [f"today's {', '.join(changed)}"])

    def drift_signals(self, since: int) -> SensorFrame:
        """The rows on which drift is judged, from the time `since`, in nanoseconds."""
        raise NotImplementedError

    def backtest(self, nights: int, on_night: Callable[[str], None]) -> list[ReplayedNight] | None:
        """Replay the last nights. None if the kind cannot be replayed."""
        return None

    def compare(self, budget: TimeBudget, grid: bool) -> Iterator[Table]:
        """The tables of `forewarn compare`."""
        raise UsageError(f"A `{self.model.detector.kind}` detector has no tables to compare.")


def kind_of(model: ModelSpec[Any], snapshot: Snapshot) -> DetectorKind[Any]:
    """The implementation of a model's kind, bound to the model and a snapshot."""
    return resolve_name(model.detector.implementation)(model, snapshot)
