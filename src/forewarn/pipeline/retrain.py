"""The retraining step, for one model: label, train, register, and rule on the challenger."""

import json
from collections.abc import Callable, Collection
from functools import cache
from pathlib import Path
from typing import Any

import forewarn
import forewarn_edge
from forewarn.clock import moment
from forewarn.config import Detector, ModelSpec
from forewarn.files import digest
from forewarn.outcomes import Brief, Ruling
from forewarn.pipeline.label import learning_history
from forewarn.registry.submission import Submission
from forewarn.registry.versions import Registry
from forewarn.store.snapshot import Snapshot
from forewarn_edge.grid import NEVER


def fingerprint(model: ModelSpec[Detector], snapshot: Snapshot) -> str:
    """A model is trained again when, and only when, this changes."""
    return digest(snapshot.fingerprint(model.machine_name), model.settings, forewarn.__version__)


def retrain(
    model: ModelSpec[Detector], snapshot: Snapshot, brief: Brief, open_registry: Callable[[], Registry]
) -> Ruling:
    """Reads only the snapshot and the registry, so it can run on a worker that shares no disk with the plant."""
    if (current := fingerprint(model, snapshot)) == brief.fingerprint:
        return Ruling(decision="unchanged", reason="Nothing is new since it was last trained.", fingerprint=current)
    study, submit = study_of(model, snapshot, brief.faulty)
    if (ruling := study.obstacle()) is None:
        registry, trained = open_registry(), study.train_all()
        best = study.best(trained)
        champion = registry.bundle(model.name, brief.champion) if brief.champion else None
        ruling = study.rule(best, champion)
        lineage = _lineage(model, snapshot, current)
        for each in trained:
            submission = submit(study, each, trained, each is best)
            submission.files["config.json"] = json.dumps(model.settings, indent=1).encode()
            version = registry.add(model.name, submission, lineage)
            ruling.challenger = version if each is best else ruling.challenger
    ruling.notes += study.remarks()
    ruling.fingerprint, ruling.against = current, brief.champion
    return ruling


def study_of(
    model: ModelSpec[Any], snapshot: Snapshot, faulty: Collection[str] = ()
) -> tuple[Any, Callable[..., Submission]]:
    """The study of the model's kind, and what writes up its candidates. Both are slow to import."""
    from forewarn.pipeline import forecast, forecast_dossier

    return forecast.Forecast(model, learning_history(snapshot, model), faulty), forecast_dossier.submission


def _lineage(model: ModelSpec[Detector], snapshot: Snapshot, fingerprint: str) -> dict[str, str]:
    return {
        "snapshot": snapshot.id,
        "until": "" if snapshot.until == NEVER else moment(snapshot.until).isoformat(),
        "config": digest(model.settings),
        "code": code_version(),
        "fingerprint": fingerprint,
        "data": "simulated" if model.config.simulated else "measured",
    }


@cache
def code_version() -> str:
    """The release, and a digest of the source, which tells checkouts of one release apart."""
    packages = [Path(package.__path__[0]) for package in (forewarn, forewarn_edge)]
    source = [path.read_bytes() for package in packages for path in sorted(package.rglob("*.py"))]
    return f"{forewarn.__version__}+{digest(*source)[:12]}"
