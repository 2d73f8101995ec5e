"""What the registry keeps of a trained cycle classifier, besides its bundle."""

from typing import Any, Protocol, runtime_checkable

import numpy as np
from sklearn.metrics import confusion_matrix

from forewarn.detectors.cycles.trainer import CycleResult, CycleTrainer
from forewarn.evaluation.classification import OneClassMetrics
from forewarn.registry.draft import ModelVersionDraft
from forewarn.reporting import model_charts
from forewarn.reporting.model_card import ModelCard, Table, render_model_card
from forewarn_edge.cycles.bundle import UNKNOWN, CycleMetadata


@runtime_checkable
class HasEncoder(Protocol):
    """A classifier with a `StackedAutoEncoder`. Naming that class would import torch."""

    encoder: Any


def draft(
    trainer: CycleTrainer, trained: CycleResult, candidates: list[CycleResult], is_challenger: bool
) -> ModelVersionDraft:
    """One candidate as the registry keeps it."""
    metadata, y_true = trained.bundle.metadata, trainer.labelled_cycles[1][trainer.split[2]]
    names = [*metadata.classes, UNKNOWN]
    counts = confusion_matrix(y_true, trained.predicted, labels=names)
    plots: dict[str, tuple[Any, ...]] = {
        "confusion": (model_charts.matrix, "Test cycles: true class (rows) by answer", names, counts)
    }
    # The challenger's report shows the paper's auto-encoder too, whichever candidate won.
    for each in candidates if is_challenger else [trained]:
        if isinstance(each.classifier, HasEncoder):
            encoder, signal = each.classifier.encoder, each.bundle.metadata.signal
            curves = trainer.curves(signal)[trainer.split[2]][[0, -1]]
            plots["loss"] = (model_charts.losses, encoder.losses)
            plots["reconstruction"] = (model_charts.reconstruction, signal, curves, encoder.reconstruct(curves))
    model_card = ModelCard(
        candidate=f"{trained.name} on {metadata.signal}",
        purpose=_purpose(metadata),
        result=f"{trained.metrics}. {trained.sizing}".removesuffix(".") if trained.sizing else str(trained.metrics),
        tables=[*([_candidates(candidates)] if len(metadata.classes) > 1 else []), _cycles(trainer), _inputs(trainer)],
    )
    tested, every = trainer.labelled_cycles[0][trainer.split[2]], metadata.input_schema.every
    return ModelVersionDraft(
        trained.name,
        trained.bundle.onnx,
        {
            **trained.classifier.parameters,
            "signal": metadata.signal,
            "classes": metadata.classes,
            "cycle_steps": metadata.segmenter.length,
        },
        _metrics(trained),
        *render_model_card(trainer.model, model_card, plots),
        losses=trained.classifier.encoder.losses if isinstance(trained.classifier, HasEncoder) else {},
        test_period=(int(tested.first.min()) * every, int(tested.last.max()) * every),
    )


def _purpose(metadata: CycleMetadata) -> str:
    if len(metadata.classes) == 1:
        return f"It tells cycles of the class `{metadata.classes[0]}` from unknown ones."
    sizes = " It also gives the cylinder and the rate of a leak of any size." if metadata.leaks else ""
    return f"It sorts each cycle into one of {len(metadata.classes)} classes, or calls it unknown.{sizes}"


def _metrics(trained: CycleResult) -> dict[str, float]:
    """A model of one class has no accuracy to claim."""
    if isinstance(trained.metrics, OneClassMetrics):
        return {"test_cycles": trained.metrics.cycles, "test_unrecognised": trained.metrics.unrecognised}
    metrics = {"validation_recall": trained.validation_recall}
    metrics |= {f"test_{name}": value for name, value in trained.metrics}
    if sizing := trained.sizing:
        metrics |= {"test_leak_error": sizing.error, "test_leak_coverage": sizing.coverage}
    return metrics


def _candidates(candidates: list[CycleResult]) -> Table:
    rows = [
        [
            each.name,
            ", ".join(f"{signal} {recall:.3f}" for signal, recall in each.validation_recalls.items()),
            each.bundle.metadata.signal,
            *(f"{getattr(each.metrics, score):.3f}" for score in ("accuracy", "precision", "recall", "f1")),
        ]
        for each in candidates
    ]
    header = ["candidate", "validation recall", "signal", "test accuracy", "precision", "recall", "F1"]
    return Table(title="Candidates (chosen by validation alone)", header=header, rows=rows, on_card=True)


def _cycles(trainer: CycleTrainer) -> Table:
    cycles, names = trainer.labelled_cycles
    rows = [[name, *(str(np.sum(names[part] == name)) for part in trainer.split)] for name in np.unique(names).tolist()]
    title = f"Labelled cycles ({cycles.rejected:,} more were rejected)"
    return Table(title=title, header=["class", "train", "validation", "test"], rows=rows, on_card=True)


def _inputs(trainer: CycleTrainer) -> Table:
    detector = trainer.model.detector
    units = [
        (detector.flow, detector.flow_unit),
        (detector.pressure, f"{detector.pressure_unit} {detector.pressure_reference}"),
    ]
    return Table(
        title="Sensors", header=["sensor", "read as"], rows=[[name, unit] for name, unit in units if name], on_card=True
    )
