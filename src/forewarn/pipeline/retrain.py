"""The retraining step, for one model: label, train, register, and rule on the challenger."""

import json
from collections.abc import Callable, Collection
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import forewarn
import forewarn_edge
from forewarn.clock import moment
from forewarn.config import CycleLeak, Detector, ModelSpec
from forewarn.files import digest
from forewarn.outcomes import Brief, Ruling
from forewarn.pipeline.label import learning_history
from forewarn.registry.submission import Submission
from forewarn.registry.versions import Registry
from forewarn.store.snapshot import Snapshot
from forewarn_edge.grid import NEVER

RECIPE = "recipe.json"
"""Among a version's artifacts: with its snapshot, all that it takes to train it again."""


class Study(Protocol):
    """One model's night, as each kind of detector does it. It touches neither the registry nor the disk."""

    @property
    def basis(self) -> str: ...

    def obstacle(self) -> Ruling | None:
        """Why there is nothing to learn from yet, if so."""

    def train_all(self) -> list[Any]: ...

    def best(self, trained: list[Any]) -> Any: ...

    def rule(self, challenger: Any, champion: bytes | None, /) -> Ruling: ...

    def remark(self, ruling: Ruling, champion: bytes | None, /) -> None:
        """Add what people should know of the machine's last day."""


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
    champion = open_registry().bundle(model.name, brief.champion) if brief.champion else None
    if study.basis and study.basis == brief.basis:
        ruling = Ruling(decision="unchanged", reason="No labelled data is new since it was last trained.")
    elif obstacle := study.obstacle():
        ruling = obstacle
    else:
        registry, lineage, trained = open_registry(), _lineage(model, snapshot, current), study.train_all()
        best = study.best(trained)
        ruling = study.rule(best, champion)
        for each in trained:
            submission = submit(study, each, trained, each is best)
            submission.files[f"config/{RECIPE}"] = _recipe(model, brief)
            version = registry.add(model.name, submission, lineage)
            ruling.challenger = version if each is best else ruling.challenger
        champion = champion or (best.bundle.onnx if ruling.decision == "promoted" else None)
    study.remark(ruling, champion)
    ruling.fingerprint, ruling.basis, ruling.against = current, study.basis, brief.champion
    return ruling


def study_of(
    model: ModelSpec[Any], snapshot: Snapshot, faulty: Collection[str] = ()
) -> tuple[Study, Callable[..., Submission]]:
    """The study of the model's kind, and what writes up its candidates. Both are slow to import."""
    if isinstance(model.detector, CycleLeak):
        from forewarn.pipeline import diagnosis, diagnosis_dossier

        return diagnosis.Diagnosis(model, snapshot), diagnosis_dossier.submission
    from forewarn.pipeline import forecast, forecast_dossier

    return forecast.Forecast(model, learning_history(snapshot, model), faulty), forecast_dossier.submission


def _recipe(model: ModelSpec[Detector], brief: Brief) -> bytes:
    machine = model.machine.model_dump(mode="json", by_alias=True, exclude_none=True, exclude={"notify"})
    return json.dumps(
        {"format": 1, "timezone": model.config.timezone, "machine": machine, "faulty": brief.faulty}, indent=1
    ).encode()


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
