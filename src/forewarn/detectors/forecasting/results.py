"""From a trained candidate to a bundle: its out-of-fold scores, calibration, threshold and test."""

from collections.abc import Callable, Iterable, Mapping, Sequence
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
from forewarn.models.forecasting.blend import blend, blend_of_scores
from forewarn.models.forecasting.calibration import Calibration, export, to_ensemble_scale
from forewarn.models.forecasting.protocol import Ensemble, ModelGraph
from forewarn.parallel import in_threads
from forewarn_edge.forecasting.bundle import ForecastBundle, ForecastMetadata, Scores
from forewarn_edge.forecasting.trade_off import TradeOff, WarningBudget
from forewarn_edge.forecasting.warning_policy import warn
from forewarn_edge.grid import Floats, Ints, SensorFrame

SELF_TEST_ROWS = 32
SCALE_ROWS = 400_000
"""At most so many test rows, without their labels, show how an ensemble's scores compare with its members'."""
_PIECE_ROWS = 64_000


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
        rows, final, members = self.labelled.rows, ensemble.final, len(ensemble.by_fold)
        by_fold = [self._bundle(name, model, Calibration()) for model in ensemble.by_fold]
        raw = _scored(rows, zip(by_fold, (fold.block for fold in self.split.folds), strict=True)).probability
        calibration = self._calibration(raw)
        both = _scored(rows, [(self._bundle(name, _with_members(final, members), calibration), self.split.test)])
        scores, newest = replace(both, ahead=both.ahead[:, :-members]), both[-SCALE_ROWS:]
        out_of_fold, is_scored = calibration(raw), ~np.isnan(newest.probability)
        if is_scored.any():
            by_member = newest.ahead[is_scored, -members:]
            out_of_fold = to_ensemble_scale(out_of_fold, by_member, newest.probability[is_scored])
        result = self._result(self._bundle(name, final, calibration), out_of_fold, scores, ensemble.parameters)
        return replace(result, losses=ensemble.losses)

    def blend_of(self, name: str, members: Sequence[ForecastResult]) -> ForecastResult:
        """The mean of other candidates. They have been scored already."""
        raw = np.mean([member.out_of_fold for member in members], axis=0)
        calibration = self._calibration(raw)
        model = blend([member.bundle for member in members])
        inputs = np.array([[each.scores.probability, each.scores.uncertainty] for each in members]).T
        outputs = self._bundle(name, blend_of_scores(model, len(members)), calibration).outputs(
            {"inputs": inputs.copy()}
        )
        unscored = np.isnan(members[0].scores.probability)
        probability, uncertainty = (np.where(unscored, np.nan, outputs[key]) for key in ("probability", "uncertainty"))
        scores = Scores(probability, uncertainty, np.zeros(len(inputs), bool), np.empty((len(inputs), 0), np.float32))
        parameters = {"members": [member.name for member in members]}
        result = self._result(self._bundle(name, model, calibration), calibration(raw), scores, parameters)
        losses = {f"{member.name} {name}": curve for member in members for name, curve in member.losses.items()}
        return replace(result, losses=losses)

    def _calibration(self, raw: Floats) -> Calibration:
        scored = self.validation.scored_mask
        return Calibration.fit(raw[scored], self.validation.y[scored], self.weights(self.validation.rows.steps[scored]))

    def _result(
        self, bundle: ForecastBundle, out_of_fold: Floats, scores: Scores, parameters: Mapping[str, object]
    ) -> ForecastResult:
        """Choose the threshold on the validation rows, and judge the bundle by its scores of the test rows."""
        validation, test, rows = self.validation, self.test, self.labelled.rows
        out_of_fold = out_of_fold.astype(np.float32)
        curve = trade_off(validation, out_of_fold, by_recency=True)
        chosen = choose_threshold(curve, self.budget)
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


def _with_members(model: ModelGraph, members: int) -> ModelGraph:
    """An ensemble with each member's score after its outputs by step ahead, so that one run gives both."""
    graph = model.graph.copy()
    ahead = graph.Concat(model.ahead, model.by_member, axis=1) if model.ahead else model.by_member
    return replace(model, graph=graph, ahead=ahead, leads=[*model.leads, *range(members)])


def _scored(rows: SensorFrame, parts: Iterable[tuple[ForecastBundle, slice]]) -> Scores:
    """Some parts of the rows, each scored by its bundle, joined in order. A score does not depend on the cuts."""
    pieces = [
        (bundle, slice(start, min(start + _PIECE_ROWS, part.stop)))
        for bundle, part in parts
        for start in range(part.start, part.stop, _PIECE_ROWS)
    ]
    scores = in_threads(lambda piece: piece[0].score(rows, piece[1]), pieces)
    return Scores(*map(np.concatenate, zip(*(vars(each).values() for each in scores), strict=True)))
