"""What the registry keeps of a trained cycle classifier, besides its bundle."""

from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix

from forewarn.pipeline.diagnosis import Diagnosis, Trained
from forewarn.registry.submission import Submission
from forewarn.reports import charts
from forewarn.reports.digest import Dossier, Table
from forewarn.reports.exhibits import exhibit
from forewarn_edge.diagnosis import UNKNOWN


def submission(study: Diagnosis, trained: Trained, rivals: list[Trained], is_challenger: bool) -> Submission:
    card, truth = trained.bundle.card, study.labelled[1][study.split[2]]
    names = [*card.classes, UNKNOWN]
    counts = confusion_matrix(truth, trained.said, labels=names)
    plots: dict[str, tuple[Any, ...]] = {
        "confusion": (charts.matrix, "Test cycles: true class (rows) by answer", names, counts)
    }
    # The challenger's report shows the paper's auto-encoder too, whichever candidate won.
    for each in rivals if is_challenger else [trained]:
        if encoder := getattr(each.fitted, "encoder", None):
            signal = each.bundle.card.signal
            curves = study.curves(signal)[study.split[2]][[0, -1]]
            plots["loss"] = (charts.losses, encoder.losses)
            plots["reconstruction"] = (charts.reconstruction, signal, curves, encoder.reconstruct(curves))
    dossier = Dossier(
        candidate=f"{trained.name} on {card.signal}",
        purpose=f"It sorts each cycle into one of {len(card.classes)} classes, or calls it unknown.",
        result=str(trained.record),
        tables=[_candidates(rivals), _cycles(study), _inputs(study)],
    )
    return Submission(
        trained.name,
        trained.bundle.onnx,
        {
            **trained.fitted.parameters,
            "signal": card.signal,
            "classes": card.classes,
            "cycle_steps": card.cutter.length,
        },
        {"validation_recall": trained.merit, **{f"test_{name}": value for name, value in trained.record}},
        *exhibit(study.model, dossier, plots),
    )


def _candidates(rivals: list[Trained]) -> Table:
    rows = [
        [
            each.name,
            ", ".join(f"{signal} {merit:.3f}" for signal, merit in each.merits.items()),
            each.bundle.card.signal,
            *(f"{getattr(each.record, score):.3f}" for score in ("accuracy", "precision", "recall", "f1")),
        ]
        for each in rivals
    ]
    header = ["candidate", "validation recall", "signal", "test accuracy", "precision", "recall", "F1"]
    return Table(title="Candidates (chosen by validation alone)", header=header, rows=rows, on_card=True)


def _cycles(study: Diagnosis) -> Table:
    cycles, names = study.labelled
    rows = [[name, *(str(np.sum(names[part] == name)) for part in study.split)] for name in np.unique(names).tolist()]
    title = f"Labelled cycles ({cycles.rejected:,} more were rejected)"
    return Table(title=title, header=["class", "train", "validation", "test"], rows=rows, on_card=True)


def _inputs(study: Diagnosis) -> Table:
    detector = study.model.detector
    units = [
        (detector.flow, detector.flow_unit),
        (detector.pressure, f"{detector.pressure_unit} {detector.pressure_reference}"),
    ]
    return Table(
        title="Sensors", header=["sensor", "read as"], rows=[[name, unit] for name, unit in units if name], on_card=True
    )
