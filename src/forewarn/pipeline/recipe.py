"""A version's recipe: with its snapshot, all that it takes to train it again."""

from typing import Any, Literal, Self

from forewarn.config import Config, Detector, Machine, ModelSpec, machine_of
from forewarn.documents import VersionedDocument
from forewarn.evaluation.decision import TrainingContext
from forewarn.registry.mlflow_registry import Registry

FOLDER, FILE = "config", "recipe.json"
"""Its place among a version's artifacts."""


class Recipe(VersionedDocument):
    """The config of a model's machine on one night, and what training knew of its sensors and its champion."""

    format: Literal[1] = 1
    timezone: str
    machine: dict[str, Any]
    faulty: list[str]
    doubtful_since: int | None = None
    champion: int | None = None

    @classmethod
    def of(cls, model: ModelSpec[Detector], context: TrainingContext) -> Self:
        machine = model.machine.model_dump(mode="json", by_alias=True, exclude_none=True, exclude={"notify"})
        known = context.model_dump(include={"faulty", "doubtful_since", "champion"})
        return cls(timezone=model.config.timezone, machine=machine, **known)

    @classmethod
    def registered(cls, registry: Registry, name: str, version: int) -> Self | None:
        """The recipe of a version, if the registry has it."""
        content = registry.files(name, version, FOLDER).get(FILE)
        return cls.parse(content, f"The recipe of version {version} of {name}") if content else None

    @property
    def files(self) -> dict[str, bytes]:
        """The recipe as a version's artifacts, by path."""
        return {f"{FOLDER}/{FILE}": self.model_dump_json(indent=1).encode()}

    def model(self, name: str) -> ModelSpec[Detector] | None:
        """A model as it was configured that night. None if it had another name then."""
        config = Config(timezone=self.timezone, machines={machine_of(name): Machine.model_validate(self.machine)})
        return config.models.get(name)
