"""A detector's `candidates`: built-in ones by name, and a user's own by dotted path."""

import re
from collections.abc import Collection, Iterable
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, field_validator

from forewarn.config.values import ConfigSection
from forewarn.errors import ForewarnError, suggest


class CandidateError(ForewarnError):
    """A user's own candidate cannot be imported, fitted or exported."""


def _dotted_path(path: str) -> str:
    if not re.fullmatch(r"\w+(\.\w+)*[.:]\w+", path):
        raise ValueError(f"`{path}` is not a dotted path. Write one like sklearn.ensemble.RandomForestClassifier")
    return path


DottedPath = Annotated[str, AfterValidator(_dotted_path)]


class CustomCandidate(ConfigSection):
    """A user's own way to learn a model. Nothing is imported until it is checked or trained."""

    name: str
    estimator: DottedPath
    """A scikit-learn classifier or a PyTorch module: its class, or a function that returns one."""
    params: dict[str, JsonValue] = Field(default={})
    sampler: DottedPath | None = None
    """An imbalanced-learn sampler: its class, or a function that returns one."""

    @field_validator("name")
    @classmethod
    def _plain_name(cls, name: str) -> str:
        if not re.fullmatch(r"\w[\w -]{0,63}", name):
            raise ValueError(f"`{name}` cannot name a candidate. Use up to 64 letters, digits, spaces, - and _")
        return name


def candidate_reader(built_in: Collection[str]) -> BeforeValidator:
    """The validator of a `candidates` key whose built-in names are these. A lone candidate needs no brackets."""

    def read_one(given: Any) -> str | CustomCandidate:
        if isinstance(given, dict | CustomCandidate):
            custom = CustomCandidate.model_validate(given)
            if custom.name in built_in:
                raise ValueError(f"`{custom.name}` is the name of a built-in candidate. Choose another")
            return custom
        if not isinstance(given, str) or given not in built_in:
            raise ValueError(f"there is no built-in candidate `{given}`. {suggest(str(given), built_in)}".rstrip("."))
        return given

    def read(given: Any) -> list[str | CustomCandidate]:
        candidates = [read_one(each) for each in (given if isinstance(given, list) else [given])]
        names = [each.name for each in custom_candidates(candidates)]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two candidates are called `{repeated[0]}`")
        return candidates

    return BeforeValidator(read)


def custom_candidates(candidates: Iterable[str | CustomCandidate]) -> list[CustomCandidate]:
    """Those of some candidates that are not built in."""
    return [each for each in candidates if isinstance(each, CustomCandidate)]
