"""The retraining step, for one model: label, train, register, and judge the challenger."""

import logging
from collections.abc import Callable
from datetime import tzinfo
from functools import cache
from pathlib import Path
from typing import Any

import forewarn
import forewarn_edge
from forewarn.config import Detector, ModelSpec
from forewarn.data.store.snapshot import Snapshot
from forewarn.detectors.protocol import Trainer, kind_of
from forewarn.evaluation.decision import GateResult, TrainingContext
from forewarn.export.bundle import input_schema_of
from forewarn.hashing import short_hash
from forewarn.pipeline.recipe import Recipe
from forewarn.pipeline.revision import retune_champion
from forewarn.pipeline.steps.snapshot import tonights_snapshot
from forewarn.pipeline.version_decisions import before_the_gate
from forewarn.plant import Plant
from forewarn.registry.draft import ModelVersionDraft
from forewarn.registry.mlflow_registry import Registry
from forewarn.results import RunState
from forewarn.stores import registry_of
from forewarn.times import format_time, to_datetime
from forewarn_edge.grid import FAR_FUTURE
from forewarn_edge.manifest import sha256_of

logger = logging.getLogger(__name__)


def run(plant: Plant, night: RunState, name: str) -> RunState:
    """Retrain one model on tonight's snapshot."""
    model = plant.config.model(name)
    snapshot = tonights_snapshot(plant, night, model.machine_name)
    if snapshot is None:
        logger.info("%s: not trained, because tonight's snapshot has no rows of %s.", name, model.machine_name)
        return RunState()
    gate_result = retrain(model, snapshot, night.training_contexts[name], lambda: registry_of(plant))
    return RunState(gate_results={name: gate_result})


def inputs_hash(model: ModelSpec[Detector], snapshot: Snapshot) -> str:
    """A hash of the data and settings of a model. It is trained again when this changes."""
    settings = model.settings, input_schema_of(model).model_dump(mode="json")
    return short_hash(snapshot.inputs_hash(model.machine_name), *settings, forewarn.__version__)


def retrain(
    model: ModelSpec[Detector], snapshot: Snapshot, context: TrainingContext, open_registry: Callable[[], Registry]
) -> GateResult:
    """Train, register and judge a model's candidates.

    It reads only the snapshot and the registry, so it can run on a worker that shares no disk with the plant.
    """
    if (current := inputs_hash(model, snapshot)) == context.inputs_hash:
        reason = "Nothing is new since it was last trained."
        return GateResult(decision="unchanged", reason=reason, alerts=context.last_alerts, inputs_hash=current)
    kind, open_registry = kind_of(model, snapshot), cache(open_registry)
    champion = revision = revised = challenger = None
    if context.champion:
        champion = open_registry().bundle(model.name, context.champion)
        revision, revised = retune_champion(kind, champion, context, open_registry())
    trainer = kind.trainer(context.faulty).continue_from(revised, context.doubtful_since)
    if trainer.labels_hash and trainer.labels_hash == context.labels_hash:
        gate_result = GateResult(decision="unchanged", reason="No labelled data is new since it was last trained.")
    elif refusal := trainer.check_trainable():
        gate_result = refusal
    else:
        logger.info("%s: training on the snapshot %s.", model.name, snapshot.id)
        candidates = trainer.train_all()
        challenger = trainer.best(candidates)
        gate_result = trainer.evaluate_gate(challenger, revised)
        registry, lineage = open_registry(), _lineage(model, snapshot, current)
        for candidate in candidates:
            draft = trainer.draft(candidate, candidates, candidate is challenger)
            draft.files |= Recipe.of(model, context).files
            tags = lineage | _test_period(draft, model.zone) | before_the_gate(draft, challenger.name)
            version = registry.add(model.name, draft, tags, after=context.highest_version)
            logger.info("%s: registered %s as version %s.", model.name, candidate.name, version)
            if candidate is challenger:
                gate_result.challenger, gate_result.bundle_sha256 = version, sha256_of(draft.onnx)
    gate_result.inputs_hash, gate_result.labels_hash = current, trainer.labels_hash
    gate_result.against, gate_result.revision = context.champion, revision
    if champion is None and challenger and gate_result.decision == "promoted":
        promoted = gate_result.model_copy(deep=True)
        gate_result.if_promoted = _with_notes(promoted, trainer, challenger.bundle.onnx, context)
    return _with_notes(gate_result, trainer, champion, context)


def _with_notes(
    gate_result: GateResult, trainer: Trainer[Any], champion: bytes | None, context: TrainingContext
) -> GateResult:
    """The result with the last day's notes, and with the earlier alerts that nothing has closed."""
    trainer.add_notes(gate_result, champion)
    for topic, message in context.open_alerts.items():
        if message and topic not in gate_result.alerts_by_topic:
            gate_result.open_alert(topic, message)
    return gate_result


def _lineage(model: ModelSpec[Detector], snapshot: Snapshot, inputs_hash: str) -> dict[str, str]:
    return {
        "snapshot": snapshot.id,
        "until": "" if snapshot.until == FAR_FUTURE else to_datetime(snapshot.until).isoformat(),
        "newest_row": to_datetime(snapshot.newest(model.machine_name)).astimezone(model.zone).isoformat(),
        "config": short_hash(model.settings),
        "code": code_version(),
        "fingerprint": inputs_hash,
        "data": "simulated" if model.config.simulated else "measured",
    }


def _test_period(draft: ModelVersionDraft, zone: tzinfo) -> dict[str, str]:
    if draft.test_period is None:
        return {}
    first, last = (format_time(time, zone) for time in draft.test_period)
    return {"test_period": f"{first} to {last} ({zone})"}


@cache
def code_version() -> str:
    """The release, and a hash of the source, which tells checkouts of one release apart."""
    packages = [Path(package.__path__[0]) for package in (forewarn, forewarn_edge)]
    source = [path.read_bytes() for package in packages for path in sorted(package.rglob("*.py"))]
    return f"{forewarn.__version__}+{short_hash(*source)[:12]}"
