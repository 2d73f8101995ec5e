"""`forewarn compare`: the papers' tables, on the user's own data. Nothing is registered."""

from collections.abc import Iterator

from forewarn.config import Detector, ModelSpec
from forewarn.data.store.snapshot import Snapshot
from forewarn.detectors.protocol import kind_of
from forewarn.detectors.time_budget import TimeBudget
from forewarn.errors import ForewarnError
from forewarn.reporting.model_card import Table


def compare(model: ModelSpec[Detector], snapshot: Snapshot, budget: TimeBudget, grid: bool) -> Iterator[Table]:
    """The tables of the model's kind. With `grid`, the papers' sensitivity grids too."""
    kind = kind_of(model, snapshot)
    if refusal := kind.trainer().check_trainable():
        raise ForewarnError(f"{model.name} cannot be compared yet. {refusal.reason}")
    return kind.compare(budget, grid)
