"""The order of a night. The DAG and `forewarn run` are both built from it; `night` says what each step does."""

from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from forewarn.config import Config


class Step(NamedTuple):
    name: str
    needs: tuple[str, ...] = ()
    each: Literal["machines", "models"] | None = None

    def subjects(self, config: "Config") -> list[str]:
        return list(getattr(config, self.each)) if self.each else [""]


INTAKE = (Step("ingest", each="machines"), Step("validate", ("ingest",), "machines"), Step("snapshot", ("validate",)))
TRAINING = Step("retrain", ("snapshot",), "models")
"""Given a `remote` and a `registry`, it never touches the plant's folder."""
STEPS = (
    *INTAKE,
    Step("drift", ("snapshot",), "machines"),
    TRAINING,
    Step("gate", ("drift", "retrain")),
    Step("release", ("gate",)),
    Step("prune", ("release",)),
    Step("email", ("ingest", "validate", "snapshot", "drift", "retrain", "gate", "release", "prune")),
)
