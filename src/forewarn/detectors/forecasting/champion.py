"""A forecaster's champion under today's config: whether it still fits, and its threshold for a new budget."""

from collections.abc import Collection

from forewarn.data.machine_data import MachineData
from forewarn.detectors.forecasting.config import ForecastSpec
from forewarn.evaluation.threshold import choose_threshold, threshold_index, tighten_to_budget
from forewarn.evaluation.trade_off import trade_off
from forewarn.export.bundle import with_metadata
from forewarn.labels.dataset import LabelledData
from forewarn.times import to_timestamp_ns
from forewarn_edge.forecasting.bundle import ForecastBundle
from forewarn_edge.forecasting.trade_off import WarningBudget
from forewarn_edge.grid import SensorFrame
from forewarn_edge.kinds import load_bundle

MAX_UNSEEN_ROWS = 1_000_000
"""The newest rows on which a new threshold is checked."""


def load_forecaster(onnx: bytes | None) -> ForecastBundle | None:
    """The bundle, if there is one and it is a forecaster's."""
    bundle = load_bundle(onnx) if onnx else None
    return bundle if isinstance(bundle, ForecastBundle) else None


def why_obsolete(
    champion: ForecastBundle, model: ForecastSpec, machine_data: MachineData, silent: Collection[str]
) -> str | None:
    """Why a champion cannot be compared with a challenger any more, if so."""
    metadata, machine = champion.metadata, model.machine
    now = machine.step, model.horizon, machine_data.running_when
    if (metadata.input_schema.every, metadata.horizon, metadata.running_when) != now:
        return "`every`, `horizon` or `running_when` has changed"
    if machine.learn_since and metadata.learned_until_ns < to_timestamp_ns(machine.learn_since, model.zone):
        return "it is from before `learn_since`"
    for sensor in champion.sensors:
        if sensor not in machine_data.rows.sensors or sensor in silent:
            return f"`{sensor}` is gone"
    return None


def first_unseen_row(champion: ForecastBundle, rows: SensorFrame) -> int:
    """The first row whose inputs and label touch nothing that the champion learned from."""
    metadata = champion.metadata
    return rows.position(metadata.learned_until_ns // rows.every + metadata.inputs.context + metadata.horizon + 1)


def expected_recall(champion: ForecastBundle) -> float:
    """The share of events that its threshold caught on validation, or 1 if its bundle does not say."""
    curve = champion.metadata.trade_off
    return curve.caught[threshold_index(curve, champion.metadata.threshold)] / curve.events if curve else 1


def with_budget(
    champion: ForecastBundle, labelled: LabelledData, old: WarningBudget, new: WarningBudget
) -> ForecastBundle:
    """The champion with a threshold for a new budget, chosen as a challenger's is."""
    rows, metadata = labelled.rows, champion.metadata
    part = slice(max(first_unseen_row(champion, rows), len(rows) - MAX_UNSEEN_ROWS), None)
    unseen, probability = labelled[part], champion.score(rows, part).probability
    curve = metadata.trade_off or trade_off(unseen, probability)
    threshold = tighten_to_budget(unseen, probability, choose_threshold(curve, new), new)
    # The evidence has grown since the old threshold was chosen. Still, it must only move the way that was asked for.
    if new.per_day <= old.per_day and new.time_share <= old.time_share:
        threshold = max(threshold, metadata.threshold)
    elif new.per_day >= old.per_day and new.time_share >= old.time_share:
        threshold = min(threshold, metadata.threshold)
    return with_metadata(champion, threshold=threshold, budget=new)
