"""What the registry keeps of a trained forecaster, besides its bundle: metrics, charts, tables and its model card."""

from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from forewarn.detectors.forecasting.config import FaultCodes
from forewarn.detectors.forecasting.labelling import code_counts
from forewarn.detectors.forecasting.results import ForecastResult
from forewarn.detectors.forecasting.trainer import ForecastTrainer
from forewarn.evaluation.baselines import persistence_baseline
from forewarn.evaluation.forecasts import by_step_ahead, error_by_uncertainty
from forewarn.evaluation.ranking import precision_recall
from forewarn.evaluation.threshold import threshold_index
from forewarn.registry.draft import ModelVersionDraft
from forewarn.reporting import model_charts
from forewarn.reporting.model_card import ModelCard, Table, Timeline, render_model_card
from forewarn.reporting.rendering import local
from forewarn.times import format_duration
from forewarn_edge.features import RowFeatures
from forewarn_edge.forecasting.attribution import top_sensors

_SLICES = 500
_ROUND_BUDGETS = (0.1, 0.5, 1, 2, 5, 10)


def draft(
    trainer: ForecastTrainer, trained: ForecastResult, candidates: list[ForecastResult], is_challenger: bool
) -> ModelVersionDraft:
    """One candidate as the registry keeps it. The challenger gets the fuller report."""
    model, metadata = trainer.model, trained.bundle.metadata
    event = f"code {' or '.join(model.codes)}" if isinstance(model.detector, FaultCodes) else "a blow-off"
    purpose = f"It warns of {event} up to {format_duration(metadata.horizon * metadata.input_schema.every)} ahead"
    if len(metadata.inputs.sensors) == 1:
        purpose += f", from {metadata.inputs.sensors[0]} alone"
    model_card = ModelCard(
        candidate=trained.name,
        purpose=f"{purpose}.",
        result=str(trained.metrics),
        tables=[_periods(trainer), _candidates(candidates)],
    )
    plots = {"precision_recall": _precision_recall(trainer, trained)}
    if is_challenger:
        model_card.tables += [
            _trade_off(trained),
            _warnings(trainer, trained),
            _steps_ahead(trainer, trained),
            _dropped(trainer),
            _codes(trainer),
        ]
        model_card.timeline = _timeline(trainer, trained)
        curves = {each.name: each.trade_off for each in [trainer.threshold_baseline, *candidates]}
        chosen = threshold_index(trained.trade_off, metadata.threshold)
        plots |= {
            "trade_off": (model_charts.trade_off, curves, trained.name, chosen, model.detector.budget.per_day),
            "uncertainty": (model_charts.uncertainty, error_by_uncertainty(trainer.test, trained.scores)),
            "importance": (model_charts.importance, _importance(trainer)),
            "correlation": (model_charts.matrix, "Correlation", trainer.selection.kept, trainer.selection.correlation),
        }
        if trained.losses:
            plots["loss"] = (model_charts.losses, trained.losses)
    naive, test = persistence_baseline(trainer.test), trainer.test.rows
    return ModelVersionDraft(
        trained.name,
        trained.bundle.onnx,
        {
            **trained.parameters,
            "horizon": metadata.horizon,
            "threshold": metadata.threshold,
            "sensors": metadata.inputs.sensors,
        },
        {
            "validation_average_precision": trained.validation_average_precision,
            "validation_net_caught": trained.validation_net_caught,
            **{f"test_{name}": value for name, value in trained.metrics.metrics.items()},
            "test_mean_uncertainty": float(np.nanmean(trained.scores.uncertainty)),
            "as_it_is_now_f1": naive.f1,
            "as_it_is_now_accuracy": naive.accuracy,
        },
        *render_model_card(model, model_card, plots),
        losses=trained.losses,
        test_period=(int(test.steps[0]) * test.every, int(test.steps[-1]) * test.every),
    )


def _precision_recall(trainer: ForecastTrainer, trained: ForecastResult) -> tuple[Any, ...]:
    outside = trainer.test.outside_event
    y = trainer.test.y[outside] == 1
    return model_charts.precision_recall, *precision_recall(y, trained.scores.probability[outside]), y.mean()


def _periods(trainer: ForecastTrainer) -> Table:
    split, rows = trainer.split, []
    blocks = {f"block {number}": fold.block for number, fold in enumerate(split.folds, start=1)}
    for name, part in {"train": split.train, **blocks, "test": split.test}.items():
        labelled = trainer.labelled[part]
        ends = [local(int(step) * labelled.rows.every, trainer.model.zone) for step in labelled.rows.steps[[0, -1]]]
        rows.append([name, *ends, f"{labelled.scored_mask.sum():,}", str(len(labelled.events))])
    title = "Data (each block is scored by the member that did not learn it)"
    if sample := trainer.machine_data.sample:
        since = local(sample.recent_from * trainer.labelled.rows.every, trainer.model.zone)
        title += (
            f". Before {since}, only the rows around events and 1 in {sample.weight:.0f} of the others were read, "
            "so precision and AP there are higher than on all rows"
        )
    return Table(title=title, header=["period", "from", "to", "rows", "events"], rows=rows, on_card=True)


def _candidates(candidates: list[ForecastResult]) -> Table:
    def row(trained: ForecastResult) -> list[str]:
        test = trained.metrics
        validation = trained.validation_average_precision, trained.validation_net_caught
        scores = [f"{score:.3f}" for score in (*validation, test.average_precision, test.accuracy, test.f1)]
        return [trained.name, *scores, f"{test.caught} of {test.events}", f"{test.false_per_day:.1f}"]

    header = [
        "candidate",
        "validation AP",
        "validation net caught",
        "test AP",
        "accuracy",
        "F1",
        "caught",
        "false a day",
    ]
    rows = [row(each) for each in candidates]
    return Table(title="Candidates (chosen by validation alone)", header=header, rows=rows, on_card=True)


def _trade_off(trained: ForecastResult) -> Table:
    """The chosen threshold, and the loosest that would keep to each of some round budgets."""
    curve = trained.trade_off
    chosen = threshold_index(curve, trained.bundle.metadata.threshold)
    per_day = np.array(curve.false_warnings) / curve.running_days
    at_most = np.maximum.accumulate(per_day[::-1])[::-1]
    places = {chosen, *(int(np.argmax(at_most <= budget)) for budget in _ROUND_BUDGETS)}
    rows = [
        [
            f"{curve.thresholds[place]:.3g}{' (chosen)' if place == chosen else ''}",
            f"{curve.caught[place] / curve.events:.0%}",
            f"{per_day[place]:.2f}",
            f"{curve.time_share[place]:.1%}",
        ]
        for place in sorted(places, reverse=True)
    ]
    header = ["threshold", "events caught", "false a day", "time in false warning"]
    return Table(title="The trade-off, on validation rows", header=header, rows=rows)


def _warnings(trainer: ForecastTrainer, trained: ForecastResult) -> Table:
    rows, scores = trainer.labelled.rows, trained.scores
    starts = np.flatnonzero(np.diff(scores.warning.astype(int), prepend=0) > 0)[-5:]
    return Table(
        title="Its last warnings",
        header=["time", "probability", "uncertainty", "driven by"],
        rows=[
            [
                local(int(rows.steps[row]) * rows.every, trainer.model.zone),
                f"{scores.probability[start]:.2f}",
                f"{scores.uncertainty[start]:.2f}",
                ", ".join(top_sensors(trained.bundle, rows, row)),
            ]
            for start, row in zip(starts, trainer.split.test.start + starts, strict=True)
        ],
    )


def _steps_ahead(trainer: ForecastTrainer, trained: ForecastResult) -> Table:
    scores = ["accuracy", "precision", "recall", "auroc"]
    steps = by_step_ahead(trainer.test, trained.scores, trained.bundle.metadata.leads)
    rows = [[f"t+{step['step']}", *(f"{step[score]:.3f}" for score in scores)] for step in steps]
    return Table(title="By step ahead, on test rows", header=["step", *scores], rows=rows)


def _dropped(trainer: ForecastTrainer) -> Table:
    return Table(
        title="Sensors left out", header=["sensor", "why"], rows=list(map(list, trainer.selection.dropped.items()))
    )


def _codes(trainer: ForecastTrainer) -> Table:
    counts = code_counts(trainer.model, trainer.machine_data).most_common(60)
    return Table(title="Alarm codes seen", header=["code", "starts"], rows=[[code, f"{n:,}"] for code, n in counts])


def _timeline(trainer: ForecastTrainer, trained: ForecastResult) -> Timeline:
    steps, every = trainer.test.rows.steps, trainer.test.rows.every
    edges = np.unique(np.linspace(steps[0], steps[-1], _SLICES).astype(np.int64))
    peaks = np.full(len(edges), np.nan)
    np.fmax.at(peaks, np.searchsorted(edges, steps, side="right") - 1, trained.scores.probability)
    return Timeline(
        times=(edges * every).tolist(),
        probability=[None if np.isnan(peak) else round(float(peak), 3) for peak in peaks],
        threshold=trained.bundle.metadata.threshold,
        events=(trainer.test.events * every).tolist(),
    )


def _importance(trainer: ForecastTrainer) -> dict[str, float]:
    """Mean decrease in impurity, as in the embosser paper, on a sample of the training rows."""
    training = trainer.training
    at = training.sample(6000, np.random.default_rng(0))
    forest = RandomForestClassifier(30, max_depth=8, max_samples=0.5, class_weight="balanced", random_state=0)
    forest.fit(RowFeatures(sensors=training.sensors).matrix(training.labelled.rows, at), training.labelled.y[at])
    return dict(zip(training.sensors, forest.feature_importances_.tolist(), strict=True))
