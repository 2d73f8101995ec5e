"""What the registry keeps of a trained forecaster, besides its bundle: metrics, charts, tables and a card."""

from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from forewarn.clock import spell_duration
from forewarn.evaluation.assessment import by_step_ahead, error_by_uncertainty
from forewarn.evaluation.ranking import precision_recall
from forewarn.pipeline.forecast import Forecast, Trained
from forewarn.pipeline.label import code_counts
from forewarn.registry.submission import Submission
from forewarn.reports import charts
from forewarn.reports.digest import Dossier, Table, Timeline
from forewarn.reports.exhibits import exhibit
from forewarn.reports.pages import local
from forewarn_edge.drivers import drivers
from forewarn_edge.features import Current

_SLICES = 500


def submission(study: Forecast, trained: Trained, rivals: list[Trained], is_challenger: bool) -> Submission:
    model, card = study.model, trained.bundle.card
    what = f"code {' or '.join(model.codes)}" if model.codes else "a blow-off"
    dossier = Dossier(
        candidate=trained.name,
        purpose=f"It warns of {what} up to {spell_duration(card.horizon * card.wiring.every)} ahead.",
        result=str(trained.record),
        tables=[_periods(study), _candidates(rivals)],
    )
    plots = {"precision_recall": _precision_recall(study, trained)}
    if is_challenger:
        dossier.tables += [_warnings(study, trained), _steps_ahead(study, trained), _dropped(study), _codes(study)]
        dossier.timeline = _timeline(study, trained)
        plots |= {
            "uncertainty": (charts.uncertainty, error_by_uncertainty(study.test, trained.scores)),
            "importance": (charts.importance, _importance(study)),
            "correlation": (charts.matrix, "Correlation", study.selection.kept, study.selection.correlation),
        }
        plots |= {"loss": (charts.losses, trained.fitted.losses)} if trained.fitted.losses else {}
    naive = study.baselines["as it is now"]
    return Submission(
        trained.name,
        trained.bundle.onnx,
        {
            **trained.fitted.parameters,
            "horizon": card.horizon,
            "threshold": card.threshold,
            "sensors": card.inputs.sensors,
        },
        {
            "validation_average_precision": trained.merit,
            **{f"test_{name}": value for name, value in trained.record.metrics.items()},
            "test_mean_uncertainty": float(np.nanmean(trained.scores.uncertainty)),
            "as_it_is_now_f1": naive.f1,
            "as_it_is_now_accuracy": naive.accuracy,
        },
        *exhibit(model, dossier, plots),
    )


def _precision_recall(study: Forecast, trained: Trained) -> tuple[Any, ...]:
    y = study.test.y[study.test.calm] == 1
    return (charts.precision_recall, *precision_recall(y, trained.scores.probability[study.test.calm]), y.mean())


def _periods(study: Forecast) -> Table:
    rows = []
    for name, part in vars(study.split).items():
        truth = study.truth[part]
        first, last = (local(int(step) * truth.rows.every, study.model.zone) for step in truth.rows.steps[[0, -1]])
        rows.append([name, first, last, f"{truth.judged.sum():,}", str(len(truth.events))])
    return Table(title="Data", header=["period", "from", "to", "rows", "events"], rows=rows, on_card=True)


def _candidates(rivals: list[Trained]) -> Table:
    header = ["candidate", "validation AP", "test AP", "accuracy", "F1", "caught", "false a day"]
    rows = [
        [
            each.name,
            *(f"{score:.3f}" for score in (each.merit, record.average_precision, record.accuracy, record.f1)),
            f"{record.caught} of {record.events}",
            f"{record.false_per_day:.1f}",
        ]
        for each in rivals
        for record in [each.record]
    ]
    return Table(title="Candidates (chosen by validation alone)", header=header, rows=rows, on_card=True)


def _warnings(study: Forecast, trained: Trained) -> Table:
    rows, scores = study.truth.rows, trained.scores
    starts = np.flatnonzero(np.diff(scores.warning.astype(int), prepend=0) > 0)[-5:]
    return Table(
        title="Its last warnings",
        header=["time", "probability", "uncertainty", "driven by"],
        rows=[
            [
                local(int(rows.steps[row]) * rows.every, study.model.zone),
                f"{scores.probability[start]:.2f}",
                f"{scores.uncertainty[start]:.2f}",
                ", ".join(drivers(trained.bundle, rows, row)),
            ]
            for start, row in zip(starts, study.split.test.start + starts, strict=True)
        ],
    )


def _steps_ahead(study: Forecast, trained: Trained) -> Table:
    scores = ["accuracy", "precision", "recall", "auroc"]
    steps = by_step_ahead(study.test, trained.scores, trained.fitted.leads)
    rows = [[f"t+{step['step']}", *(f"{step[score]:.3f}" for score in scores)] for step in steps]
    return Table(title="By step ahead, on test rows", header=["step", *scores], rows=rows)


def _dropped(study: Forecast) -> Table:
    return Table(
        title="Sensors left out", header=["sensor", "why"], rows=list(map(list, study.selection.dropped.items()))
    )


def _codes(study: Forecast) -> Table:
    counts = code_counts(study.model, study.history).most_common(60)
    return Table(title="Alarm codes seen", header=["code", "starts"], rows=[[code, f"{n:,}"] for code, n in counts])


def _timeline(study: Forecast, trained: Trained) -> Timeline:
    steps, every = study.test.rows.steps, study.test.rows.every
    edges = np.unique(np.linspace(steps[0], steps[-1], _SLICES).astype(np.int64))
    peaks = np.full(len(edges), np.nan)
    np.fmax.at(peaks, np.searchsorted(edges, steps, side="right") - 1, trained.scores.probability)
    return Timeline(
        times=(edges * every).tolist(),
        probability=[None if np.isnan(peak) else round(float(peak), 3) for peak in peaks],
        threshold=trained.bundle.card.threshold,
        events=(study.test.events * every).tolist(),
    )


def _importance(study: Forecast) -> dict[str, float]:
    """Mean decrease in impurity, as in the embosser paper, on a sample of the training rows."""
    lesson = study.lesson
    at = lesson.sample(6000, np.random.default_rng(0))
    forest = RandomForestClassifier(30, max_depth=8, max_samples=0.5, class_weight="balanced", random_state=0)
    forest.fit(Current(sensors=lesson.sensors).matrix(lesson.truth.rows, at), lesson.truth.y[at])
    return dict(zip(lesson.sensors, forest.feature_importances_.tolist(), strict=True))
