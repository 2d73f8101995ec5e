"""`forewarn reproduce`: training a registered version again from its lineage."""

import math
from dataclasses import dataclass
from datetime import UTC

from forewarn.config import Detector, ModelSpec
from forewarn.detectors.protocol import kind_of
from forewarn.errors import ForewarnError
from forewarn.pipeline.recipe import Recipe
from forewarn.pipeline.revision import REVISION_OF
from forewarn.pipeline.steps.retrain import code_version
from forewarn.plant import Plant
from forewarn.stores import open_snapshot, registry_of
from forewarn.times import parse_time

TOLERANCE = 1e-3
"""Processors round differently."""


@dataclass(frozen=True)
class Reproduction:
    """The result of training a version again."""

    metrics: dict[str, tuple[float, float]]
    """As registered, and now."""
    same_code: bool

    @property
    def matches(self) -> bool:
        return all(abs(then - now) <= TOLERANCE for then, now in self.metrics.values())


def reproduce(plant: Plant, name: str, number: int) -> Reproduction:
    """Train a version again with the settings of its night, not today's. Nothing is registered."""
    registry = registry_of(plant)
    number = int(registry.version(name, number).tags.get(REVISION_OF, number))
    tags, recipe = registry.version(name, number).tags, Recipe.registered(registry, name, number)
    if recipe is None or (model := recipe.model(name)) is None:
        raise ForewarnError(f"The registry has no recipe for version {number} of {name} under that name.")
    _refuse_unknown_code(model, plant)
    snapshot = open_snapshot(plant, tags["snapshot"], parse_time(tags["until"], UTC) if tags["until"] else None)
    champion = registry.bundle(name, recipe.champion or 0) if recipe.champion in registry.numbers(name) else None
    trainer = kind_of(model, snapshot).trainer(recipe.faulty).continue_from(champion, recipe.doubtful_since)
    if refusal := trainer.check_trainable():
        raise ForewarnError(f"Version {number} of {name} cannot be trained again. {refusal.reason}")
    trained = {each.name: each for each in trainer.train_all()}
    if tags["candidate"] not in trained:
        raise ForewarnError(f"The candidate `{tags['candidate']}` could not be trained. Run `forewarn check`.")
    now = trainer.draft(trained[tags["candidate"]], list(trained.values()), False).metrics
    metrics = {metric: (then, now.get(metric, math.nan)) for metric, then in registry.metrics(name, number).items()}
    return Reproduction(dict(sorted(metrics.items())), tags["code"] == code_version())


def _refuse_unknown_code(model: ModelSpec[Detector], plant: Plant) -> None:
    """Whoever can write to the registry must not get to choose what code runs here."""
    known = {
        path
        for each in plant.config.models.values()
        for candidate in each.detector.custom_candidates
        for path in (candidate.estimator, candidate.sampler)
    }
    for candidate in model.detector.custom_candidates:
        for path in (candidate.estimator, candidate.sampler):
            if path and path not in known:
                raise ForewarnError(
                    f"That version's recipe names `{path}`, and today's config does not, so it is not imported. "
                    "If you trust it, add it to `candidates` and run this again."
                )
