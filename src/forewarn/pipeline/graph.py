"""The steps of a night, and their order. The DAG and `forewarn run` are both built from this list."""

from typing import Literal, NamedTuple


class Step(NamedTuple):
    """One step. Its code is the function `run` in the module of its name under `steps`."""

    name: str
    needs: tuple[str, ...] = ()
    """The steps that come before it, and whose results it is given."""
    each: Literal["machines", "models"] | None = None
    """What it runs once for. None if it runs once for the whole plant."""


_INGEST = Step("ingest", each="machines")
_VALIDATE = Step("validate", ("ingest",), "machines")
_SNAPSHOT = Step("snapshot", ("validate", "registry"))
INTAKE = (_INGEST, _VALIDATE, _SNAPSHOT)
"""The steps that take in new files."""
TRAINING = Step("retrain", ("snapshot",), "models")
"""Given a `remote` and a `registry`, it never touches the plant's folder."""
_BEFORE_EMAIL = (
    _INGEST,
    _VALIDATE,
    Step("registry"),
    _SNAPSHOT,
    Step("drift", ("snapshot",), "machines"),
    TRAINING,
    Step("gate", ("snapshot", "drift", "retrain")),
    Step("release", ("registry", "gate")),
    Step("prune", ("registry", "release")),
)
EMAIL = Step("email", tuple(step.name for step in _BEFORE_EMAIL))
STEPS = (*_BEFORE_EMAIL, EMAIL)
