"""Bringing a champion up to date with the config, as a new version with the same weights."""

from typing import Any

from forewarn.detectors.protocol import DetectorKind
from forewarn.evaluation.decision import ChampionRevision, TrainingContext
from forewarn.hashing import short_hash
from forewarn.pipeline.recipe import Recipe
from forewarn.pipeline.version_decisions import DECISION_TAGS
from forewarn.registry.draft import ModelVersionDraft
from forewarn.registry.mlflow_registry import Registry
from forewarn_edge.manifest import sha256_of

REVISION_OF = "revision_of"
"""The tag that names the version in which a revision's weights were trained."""


def retune_champion(
    kind: DetectorKind[Any], champion: bytes, context: TrainingContext, registry: Registry
) -> tuple[ChampionRevision | None, bytes]:
    """Register a revision, if the config calls for one. Returns it, and the champion's bundle as it should now be."""
    name, number = kind.model.name, context.champion
    assert number is not None
    recipe = Recipe.registered(registry, name, number)
    then = recipe.model(name) if recipe else None
    revised = kind.revise(champion, then.detector if then else None)
    if revised is None:
        return None, champion
    original, onnx, changes = registry.version(name, number), revised.bundle.onnx, " and ".join(revised.changes)
    trained_as = original.tags.get(REVISION_OF, str(number))
    report = {f"report/{file}": content for file, content in registry.files(name, number, "report").items()}
    draft = ModelVersionDraft(
        candidate=revised.bundle.metadata.candidate,
        onnx=onnx,
        parameters={"changes": changes},
        metrics=registry.metrics(name, number),
        description=f"Version {number} with {changes}. Its metrics and charts are those of version {trained_as}.",
        files=report | Recipe.of(kind.model, context).files,
        losses=registry.losses(name, number),
    )
    lineage = {key: value for key, value in original.tags.items() if key not in DECISION_TAGS}
    lineage |= {REVISION_OF: trained_as, "fingerprint": short_hash(onnx)}
    version = registry.add(name, draft, lineage, after=context.highest_version)
    reason = f"Version {version} is version {number} with {changes}."
    return ChampionRevision(version=version, bundle_sha256=sha256_of(onnx), reason=reason), onnx
