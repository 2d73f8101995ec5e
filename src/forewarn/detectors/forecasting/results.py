"""From a trained candidate to a bundle: its out-of-fold scores, calibration, threshold and test."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from forewarn.evaluation.forecasts import forecast_metrics, ranking_score
from forewarn.evaluation.metrics import ForecastMetrics
from forewarn.evaluation.split import Split
from forewarn.evaluation.threshold import choose_threshold, net_caught, threshold_index, tighten_to_budget
from forewarn.evaluation.trade_off import trade_off
from forewarn.export.bundle import with_metadata, with_self_test
from forewarn.labels.dataset import LabelledData
from forewarn.models.forecasting.blend import blend
from forewarn.models.forecasting.calibration import Calibration, export, to_ensemble_scale
from forewarn.models.forecasting.protocol import Ensemble, ModelGraph
from forewarn_edge.forecasting.bundle import ForecastBundle, ForecastMetadata, Scores
from forewarn_edge.forecasting.trade_off import TradeOff, WarningBudget
from forewarn_edge.forecasting.warning_policy import warn
from forewarn_edge.grid import Floats, Ints

SELF_TEST_ROWS = 32
SCALE_ROWS = 400_000
"""At most so many test rows, without their labels, show how an ensemble's scores compare with its members'."""


@dataclass(frozen=True)
class ForecastResult:
    """One candidate after training."""

    name: str
    bundle: ForecastBundle
    out_of_fold: Floats
    """The probability of each validation row, from the member that did not learn it, on the ensemble's scale."""
    trade_off: TradeOff
    """Of those probabilities, weighted by recency. The threshold was chosen from it."""
    validation_average_precision: float
    validation_net_caught: float
    """The share of the events that was caught, less the cost of the false warnings."""
    scores: Scores
    metrics: ForecastMetrics
    """Like `scores`, of the exported bundle on the test rows."""
    parameters: Mapping[str, object]
    losses: dict[str, list[float]] = field(default_factory=dict)

    @property
    def validation_score(self) -> float:
        """What candidates are chosen by. Events are what counts, and the ranking of rows rewards an early warning."""
        return (self.validation_average_precision + self.validation_net_caught) / 2

    @property
    def unseen_probability(self) -> Floats:
        """For the validation rows and then the test rows."""
        return np.append(self.out_of_fold, self.scores.probability)


@dataclass(frozen=True)
class Exporter:
    """Makes the results of one night's candidates, which share their rows, split and budget."""

    labelled: LabelledData
    split: Split
    budget: WarningBudget
    metadata: ForecastMetadata
    """What all their bundles have in common."""
    weights: Callable[[Ints], Floats]
    """How many rows of the history the row at each step stands for. A sample has more than its share of events."""

    @cached_property
    def validation(self) -> LabelledData:
        return self.labelled[self.split.validation]

    @cached_property
    def test(self) -> LabelledData:
        return self.labelled[self.split.test]

    def result_of(self, name: str, ensemble: Ensemble) -> ForecastResult:
        """Score each block with the member that did not learn it, and export the ensemble."""
        blocks = [
            self._bundle(name, model, Calibration()).score(self.labelled.rows, fold.block).probability
            for model, fold in zip(ensemble.by_fold, self.split.folds, strict=True)
        ]
        raw, final = np.concatenate(blocks), ensemble.final
        calibration = self._calibration(raw)
        # One more run of the ensemble gives each member's scores, in place of its outputs by step ahead.
        by_member = replace(final, ahead=final.by_member, leads=range(len(ensemble.by_fold)))
        newest = slice(max(self.split.test.start, self.split.test.stop - SCALE_ROWS), None)
        scores = self._bundle(name, by_member, calibration).score(self.labelled.rows, newest)
        out_of_fold, is_scored = calibration(raw), ~np.isnan(scores.probability)
        if is_scored.any():
            out_of_fold = to_ensemble_scale(out_of_fold, scores.ahead[is_scored], scores.probability[is_scored])
        result = self._result(self._bundle(name, final, calibration), out_of_fold, ensemble.parameters)
        return replace(result, losses=ensemble.losses)

    def blend_of(self, name: str, members: Sequence[ForecastResult]) -> ForecastResult:
        """The mean of other candidates. They have been scored already."""
        raw = np.mean([member.out_of_fold for member in members], axis=0)
        calibration = self._calibration(raw)
        bundle = self._bundle(name, blend([member.bundle for member in members]), calibration)
        result = self._result(bundle, calibration(raw), {"members": [member.name for member in members]})
        losses = {f"{member.name} {name}": curve for member in members for name, curve in member.losses.items()}
        return replace(result, losses=losses)

    def _calibration(self, raw: Floats) -> Calibration:
        scored = self.validation.scored_mask
        return Calibration.fit(raw[scored], self.validation.y[scored], self.weights(self.validation.rows.steps[scored]))

    def _result(self, bundle: ForecastBundle, out_of_fold: Floats, parameters: Mapping[str, object]) -> ForecastResult:
        """Choose the threshold on the validation rows, and test the bundle."""
        validation, test, rows = self.validation, self.test, self.labelled.rows
        out_of_fold = out_of_fold.astype(np.float32)
        curve = trade_off(validation, out_of_fold, by_recency=True)
        chosen = choose_threshold(curve, self.budget)
        scores = bundle.score(rows, self.split.test)
        threshold = tighten_to_budget(test, scores.probability, chosen, self.budget)
        scores = replace(scores, warning=warn(test.rows, scores.probability, threshold, test.horizon))
        bundle = with_metadata(bundle, threshold=threshold, budget=self.budget, trade_off=curve)
        last = rows[: np.flatnonzero(self.labelled.running)[-1] + 1][-SELF_TEST_ROWS:]
        net = net_caught(curve, self.budget)[threshold_index(curve, chosen)]
        return ForecastResult(
            name=bundle.metadata.candidate,
            bundle=with_self_test(bundle, last.steps, {sensor: last.sensors[sensor] for sensor in bundle.sensors}),
            out_of_fold=out_of_fold,
            trade_off=curve,
            validation_average_precision=ranking_score(validation, out_of_fold),
            validation_net_caught=float(net) / max(curve.events, 1),
            scores=scores,
            metrics=forecast_metrics(test, scores.probability, scores.warning),
            parameters=parameters,
        )

    def _bundle(self, name: str, model: ModelGraph, calibration: Calibration) -> ForecastBundle:
        changes = {"candidate": name, "inputs": model.inputs, "leads": list(model.leads)}
        return ForecastBundle(export(model, calibration, self.metadata.model_copy(update=changes)))
