"""Training a registered version again from its lineage."""

import json
from dataclasses import dataclass
from datetime import UTC

from forewarn.config import Config, Machine, machine_of
from forewarn.detectors.protocol import kind_of
from forewarn.pipeline.steps.retrain import RECIPE, code_version
from forewarn.plant import Plant
from forewarn.stores import open_snapshot, registry_of
from forewarn.times import parse_time

TOLERANCE = 1e-3
"""Processors round differently."""


@dataclass(frozen=True)
class Reproduction:
    metrics: dict[str, tuple[float, float]]
    """As registered, and now."""
    same_code: bool

    @property
    def matches(self) -> bool:
        return all(abs(then - now) <= TOLERANCE for then, now in self.metrics.values())


def reproduce(plant: Plant, name: str, number: int) -> Reproduction:
    """With the settings of its night, not today's. Nothing is registered."""
    registry = registry_of(plant)
    tags, recipe = registry.version(name, number).tags, json.loads(registry.files(name, number, "config")[RECIPE])
    machine = Machine.model_validate(recipe["machine"])
    config = Config(timezone=recipe["timezone"], machines={machine_of(name): machine})
    snapshot = open_snapshot(plant, tags["snapshot"], parse_time(tags["until"], UTC) if tags["until"] else None)
    trainer = kind_of(config.model(name), snapshot).trainer(recipe["faulty"])
    trained = trainer.train_all()
    again = trainer.draft(next(each for each in trained if each.name == tags["candidate"]), trained, False).metrics
    metrics = {metric: (then, again[metric]) for metric, then in sorted(registry.metrics(name, number).items())}
    return Reproduction(metrics, tags["code"] == code_version())
