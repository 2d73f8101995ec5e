"""Training a registered version again from its lineage."""

import json
from dataclasses import dataclass
from datetime import UTC

from forewarn.clock import parse_time
from forewarn.config import Config, Machine
from forewarn.pipeline.records import registry_of
from forewarn.pipeline.retrain import RECIPE, code_version, study_of
from forewarn.pipeline.snapshot import open_snapshot
from forewarn.plant import Plant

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
    config = Config(timezone=recipe["timezone"], machines={name.partition(".")[0]: machine})
    snapshot = open_snapshot(plant, tags["snapshot"], parse_time(tags["until"], UTC) if tags["until"] else None)
    study, submit = study_of(config.model(name), snapshot, recipe["faulty"])
    trained = study.train_all()
    again = submit(study, next(each for each in trained if each.name == tags["candidate"]), trained, False).metrics
    metrics = {metric: (then, again[metric]) for metric, then in sorted(registry.metrics(name, number).items())}
    return Reproduction(metrics, tags["code"] == code_version())
