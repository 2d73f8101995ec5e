"""Scoring the stored rows again with one version of a model, for the plant page. Times are in nanoseconds."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from forewarn.commands.score import check_usable
from forewarn.data.machine_data import MachineData, load_machine_data
from forewarn.detectors.protocol import DetectorKind, kind_of
from forewarn.errors import ForewarnError
from forewarn.plant import Plant
from forewarn.reporting.outcomes import Outcomes
from forewarn.reporting.periods import ShownPeriod
from forewarn.reporting.registry_reader import RegistryReader
from forewarn.stores import bundle_of, open_snapshot
from forewarn_edge.bundle import Bundle
from forewarn_edge.kinds import load_bundle

USUAL_STEPS, MOST_STEPS = 86_400, 600_000
"""The steps that a page scores unless it is asked for more, and the most that it will."""


@dataclass(frozen=True)
class ScoredVersion:
    """One version of a model, on the newest snapshot."""

    plant: Plant
    model: str
    number: int

    @cached_property
    def kind(self) -> DetectorKind[Any]:
        return kind_of(self.plant.config.model(self.model), open_snapshot(self.plant))

    @cached_property
    def bundle(self) -> Bundle:
        what, reader = f"version {self.number} of {self.model}", RegistryReader(self.plant, patience=15)
        onnx = reader.read(what, lambda _: bundle_of(self.plant, self.model, self.number))
        if onnx is None:
            cause = "does not answer" if reader.is_down else "does not have it, or not as it was judged"
            raise ForewarnError(f"Version {self.number} of {self.model} cannot be scored: the registry {cause}.")
        bundle = load_bundle(onnx)
        if not isinstance(bundle, self.kind.bundle_type):
            raise ForewarnError(f"Version {self.number} of {self.model} was trained as another `kind`.")
        return bundle

    @property
    def margin(self) -> int:
        return self.kind.margin(self.bundle) * self.kind.model.machine.step

    def judge(self, period: ShownPeriod, ahead: int = 0) -> tuple[MachineData, Outcomes] | None:
        """Its evidence from just before a period until after it. None if the machine has no rows then."""
        model, snapshot = self.kind.model, self.kind.snapshot
        wider = replace(period, start=period.start - self.margin, end=period.end + max(self.margin, ahead))
        newest, every = snapshot.newest(model.machine_name), model.machine.step
        if period.end <= snapshot.oldest(model.machine_name) or period.start > newest:
            return None
        data = load_machine_data(replace(snapshot, until=wider.end), model.machine_name, model.machine, wider.start)
        if data.rows.position(period.start // every) == len(data.rows):
            return None
        check_usable(self.bundle, self.kind, data)
        evidence = self.kind.evidence(self.bundle, data, period.start - every)
        if not ahead and wider.end < min(newest, period.end + evidence.follow_up):  # what followed is not yet in sight
            return self.judge(period, evidence.follow_up)
        return data, Outcomes(evidence, min(newest, wider.end), data.rows.stale_after * every)
