"""What the registry keeps of a trained anomaly model, besides its bundle."""

import numpy as np

from forewarn.detectors.anomaly.trainer import AnomalyResult, AnomalyTrainer
from forewarn.registry.draft import ModelVersionDraft
from forewarn.reporting import model_charts
from forewarn.reporting.model_card import ModelCard, Table, render_model_card
from forewarn.times import format_duration, format_time
from forewarn_edge.anomaly.normal import Check, Normal
from forewarn_edge.anomaly.warning_policy import THRESHOLD

_LAST_STRETCHES = 10


def draft(trainer: AnomalyTrainer, trained: AnomalyResult, candidates: list[AnomalyResult]) -> ModelVersionDraft:
    """One candidate as the registry keeps it."""
    rows, provenance, normal = trainer.data.rows, trained.bundle.metadata.provenance, trained.bundle.normal
    first, last = np.flatnonzero(trainer.held_out)[[0, -1]].tolist()
    scores = trained.tested.score(rows[: last + 1], first)
    twin = "" if trained.tested is trained.bundle else " (trained without the test rows, which it then learned too)"
    model_card = ModelCard(
        candidate=trained.name,
        purpose=(
            f"It warns when the machine departs from the {format_duration(provenance.rows * rows.every)} of normal "
            "running that it learned. Planted faults show its sensitivity; they are no accuracy on real ones."
        ),
        result=f"{trained.trial}{twin}",
        tables=[_candidates(candidates), _periods(trainer, trained), _sensors(normal, trainer.sensors[1])],
    )
    times = rows.steps[scores.at] * rows.every
    plots = {"scores": (model_charts.anomaly_scores, times, scores.score, THRESHOLD, trainer.model.zone)}
    return ModelVersionDraft(
        trained.name,
        trained.bundle.onnx,
        {"sensors": len(normal.sensors), "rows": provenance.rows, **normal.spans.model_dump()},
        {f"test_{name}": value for name, value in trained.trial.metrics.items()},
        *render_model_card(trainer.model, model_card, plots),
        test_period=(int(times[0]), int(times[-1])),
    )


def _candidates(candidates: list[AnomalyResult]) -> Table:
    faults = list(dict.fromkeys(kind for each in candidates for kind in each.trial.planted))
    rows = [
        [
            each.name,
            str(each.trial.warnings),
            *("{} of {}".format(*each.trial.planted.get(kind, (0, 0))) for kind in faults),
            f"{each.trial.failures_found} of {each.trial.failures}" if each.trial.failures else "none logged",
        ]
        for each in candidates
    ]
    title = "Candidates on the test rows, and the planted faults that they found (in standard deviations)"
    return Table(title=title, header=["candidate", "warnings", *faults, "failures"], rows=rows, on_card=True)


def _periods(trainer: AnomalyTrainer, trained: AnomalyResult) -> Table:
    provenance = trained.bundle.metadata.provenance
    periods = {
        "learned": [(provenance.since, provenance.until)],
        "the anchor": [(provenance.since, provenance.anchored_until)] if provenance.anchored_until else [],
        "left out: unlike the rest": trained.fit.learned.screened,
        "left out: in warning": provenance.set_aside,
        "accepted as normal": provenance.accepted,
    }
    rows = [
        [what, *(format_time(time, trainer.model.zone) for time in period)]
        for what, found in periods.items()
        for period in found[-_LAST_STRETCHES:]
    ]
    return Table(title="What it learned from", header=["rows", "from", "to"], rows=rows, on_card=True)


def _sensors(normal: Normal, dropped: dict[str, str]) -> Table:
    """A sensor that follows no other has a range. One that does also has a distance from what they say."""
    (below, above), rows = normal.limits[0], []
    level = normal.present.mean + normal.centres[Check.LEVEL]
    for place, sensor in enumerate(normal.sensors):
        weights = np.abs(normal.present.weights[:, place]) * (np.arange(len(normal.sensors)) != place)
        leaders = ", ".join(normal.sensors[each] for each in np.argsort(-weights)[:2] if weights[each])
        low, high = level[place] - below[Check.LEVEL, place], level[place] + above[Check.LEVEL, place]
        distance = f"{max(below[Check.RELATION, place], above[Check.RELATION, place]):.2g}" if leaders else ""
        seen = f"{normal.present.low[place]:.4g} to {normal.present.high[place]:.4g}"
        rows.append([sensor, seen, f"{low:.4g} to {high:.4g}", leaders, distance])
    rows += [[sensor, f"not watched: it {why}", "", "", ""] for sensor, why in dropped.items()]
    return Table(
        title="Sensors",
        header=["sensor", "seen", "level warns outside", "mainly follows", "within"],
        rows=rows,
        on_card=True,
    )
