"""What the registry keeps of a trained forecaster, besides its bundle: metrics, charts, tables and a card."""

from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from forewarn.detectors.forecasting.labelling import code_counts
from forewarn.detectors.forecasting.trainer import ForecastResult, ForecastTrainer
from forewarn.evaluation.forecasts import by_step_ahead, error_by_uncertainty
from forewarn.evaluation.ranking import precision_recall
from forewarn.registry.draft import ModelVersionDraft
from forewarn.reporting import model_charts
from forewarn.reporting.model_card import ModelCard, Table, Timeline, render_model_card
from forewarn.reporting.rendering import local
from forewarn.times import format_duration
from forewarn_edge.features import RowFeatures
from forewarn_edge.forecasting.attribution import top_sensors

_SLICES = 500


def draft(
    trainer: ForecastTrainer, trained: ForecastResult, candidates: list[ForecastResult], is_challenger: bool
) -> ModelVersionDraft:
    model, metadata = trainer.model, trained.bundle.metadata
    what = f"code {' or '.join(model.codes)}" if model.codes else "a blow-off"
    model_card = ModelCard(
        candidate=trained.name,
        purpose=f"It warns of {what} up to {format_duration(metadata.horizon * metadata.input_schema.every)} ahead.",
        result=str(trained.metrics),
        tables=[_periods(trainer), _candidates(candidates)],
    )
    plots = {"precision_recall": _precision_recall(trainer, trained)}
    if is_challenger:
        model_card.tables += [
            _warnings(trainer, trained),
            _steps_ahead(trainer, trained),
            _dropped(trainer),
            _codes(trainer),
        ]
        model_card.timeline = _timeline(trainer, trained)
        plots |= {
            "uncertainty": (model_charts.uncertainty, error_by_uncertainty(trainer.test, trained.scores)),
            "importance": (model_charts.importance, _importance(trainer)),
            "correlation": (model_charts.matrix, "Correlation", trainer.selection.kept, trainer.selection.correlation),
        }
        plots |= {"loss": (model_charts.losses, trained.fitted.losses)} if trained.fitted.losses else {}
    naive = trainer.baselines["as it is now"]
    return ModelVersionDraft(
        trained.name,
        trained.bundle.onnx,
        {
            **trained.fitted.parameters,
            "horizon": metadata.horizon,
            "threshold": metadata.threshold,
            "sensors": metadata.inputs.sensors,
        },
        {
            "validation_average_precision": trained.validation_score,
            **{f"test_{name}": value for name, value in trained.metrics.metrics.items()},
            "test_mean_uncertainty": float(np.nanmean(trained.scores.uncertainty)),
            "as_it_is_now_f1": naive.f1,
            "as_it_is_now_accuracy": naive.accuracy,
        },
        *render_model_card(model, model_card, plots),
    )


def _precision_recall(trainer: ForecastTrainer, trained: ForecastResult) -> tuple[Any, ...]:
    y = trainer.test.y[trainer.test.outside_event] == 1
    return (
        model_charts.precision_recall,
        *precision_recall(y, trained.scores.probability[trainer.test.outside_event]),
        y.mean(),
    )


def _periods(trainer: ForecastTrainer) -> Table:
    rows = []
    for name, part in vars(trainer.split).items():
        labelled = trainer.labelled[part]
        first, last = (
            local(int(step) * labelled.rows.every, trainer.model.zone) for step in labelled.rows.steps[[0, -1]]
        )
        rows.append([name, first, last, f"{labelled.scored_mask.sum():,}", str(len(labelled.events))])
    return Table(title="Data", header=["period", "from", "to", "rows", "events"], rows=rows, on_card=True)


def _candidates(candidates: list[ForecastResult]) -> Table:
    header = ["candidate", "validation AP", "test AP", "accuracy", "F1", "caught", "false a day"]
    rows = [
        [
            each.name,
            *(
                f"{score:.3f}"
                for score in (each.validation_score, metrics.average_precision, metrics.accuracy, metrics.f1)
            ),
            f"{metrics.caught} of {metrics.events}",
            f"{metrics.false_per_day:.1f}",
        ]
        for each in candidates
        for metrics in [each.metrics]
    ]
    return Table(title="Candidates (chosen by validation alone)", header=header, rows=rows, on_card=True)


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
    steps = by_step_ahead(trainer.test, trained.scores, trained.fitted.leads)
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
