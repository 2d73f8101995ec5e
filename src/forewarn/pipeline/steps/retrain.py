"""The retraining step, for one model: label, train, register, and rule on the challenger."""

import json
from collections.abc import Callable
from functools import cache
from pathlib import Path

import forewarn
import forewarn_edge
from forewarn.config import Detector, ModelSpec
from forewarn.data.store.snapshot import Snapshot
from forewarn.detectors.protocol import kind_of
from forewarn.evaluation.decision import GateResult, TrainingContext
from forewarn.hashing import short_hash
from forewarn.pipeline.steps.snapshot import tonights_snapshot
from forewarn.plant import Plant
from forewarn.registry.mlflow_registry import Registry
from forewarn.results import RunState
from forewarn.stores import registry_of
from forewarn.times import to_datetime
from forewarn_edge.grid import FAR_FUTURE
from forewarn_edge.manifest import sha256_of

RECIPE = "recipe.json"
"""Among a version's artifacts: with its snapshot, all that it takes to train it again."""


def run(plant: Plant, night: RunState, name: str) -> RunState:
    """Retrain one model on tonight's snapshot."""
    model = plant.config.model(name)
    snapshot = tonights_snapshot(plant, night, model.machine_name)
    if snapshot is None:
        return RunState()
    gate_result = retrain(model, snapshot, night.training_contexts[name], lambda: registry_of(plant))
    return RunState(gate_results={name: gate_result})


def inputs_hash(model: ModelSpec[Detector], snapshot: Snapshot) -> str:
    """A model is trained again when, and only when, this changes."""
    return short_hash(snapshot.inputs_hash(model.machine_name), model.settings, forewarn.__version__)


def retrain(
    model: ModelSpec[Detector], snapshot: Snapshot, context: TrainingContext, open_registry: Callable[[], Registry]
) -> GateResult:
    """Reads only the snapshot and the registry, so it can run on a worker that shares no disk with the plant."""
    if (current := inputs_hash(model, snapshot)) == context.inputs_hash:
        return GateResult(decision="unchanged", reason="Nothing is new since it was last trained.", inputs_hash=current)
    trainer = kind_of(model, snapshot).trainer(context.faulty)
    champion = open_registry().bundle(model.name, context.champion) if context.champion else None
    if trainer.labels_hash and trainer.labels_hash == context.labels_hash:
        gate_result = GateResult(decision="unchanged", reason="No labelled data is new since it was last trained.")
    elif refusal := trainer.check_trainable():
        gate_result = refusal
    else:
        registry, lineage = open_registry(), _lineage(model, snapshot, current)
        candidates = trainer.train_all()
        challenger = trainer.best(candidates)
        gate_result = trainer.evaluate_gate(challenger, champion)
        for candidate in candidates:
            draft = trainer.draft(candidate, candidates, candidate is challenger)
            draft.files[f"config/{RECIPE}"] = _recipe(model, context)
            version = registry.add(model.name, draft, lineage, after=context.highest_version)
            if candidate is challenger:
                gate_result.challenger, gate_result.bundle_sha256 = version, sha256_of(draft.onnx)
        if champion is None and gate_result.decision == "promoted":
            champion = challenger.bundle.onnx
    trainer.add_notes(gate_result, champion)
    gate_result.inputs_hash = current
    gate_result.labels_hash = trainer.labels_hash
    gate_result.against = context.champion
    return gate_result


def _recipe(model: ModelSpec[Detector], context: TrainingContext) -> bytes:
    machine = model.machine.model_dump(mode="json", by_alias=True, exclude_none=True, exclude={"notify"})
    return json.dumps(
        {"format": 1, "timezone": model.config.timezone, "machine": machine, "faulty": context.faulty}, indent=1
    ).encode()


def _lineage(model: ModelSpec[Detector], snapshot: Snapshot, inputs_hash: str) -> dict[str, str]:
    return {
        "snapshot": snapshot.id,
        "until": "" if snapshot.until == FAR_FUTURE else to_datetime(snapshot.until).isoformat(),
        "config": short_hash(model.settings),
        "code": code_version(),
        "fingerprint": inputs_hash,
        "data": "simulated" if model.config.simulated else "measured",
    }


@cache
def code_version() -> str:
    """The release, and a digest of the source, which tells checkouts of one release apart."""
    packages = [Path(package.__path__[0]) for package in (forewarn, forewarn_edge)]
    source = [path.read_bytes() for package in packages for path in sorted(package.rglob("*.py"))]
    return f"{forewarn.__version__}+{short_hash(*source)[:12]}"
