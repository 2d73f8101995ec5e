"""The keys that all detectors share. Each kind's package has a subclass with its own keys."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, SerializeAsAny
from pydantic_core import PydanticCustomError

from forewarn.config.candidates import CustomCandidate
from forewarn.config.kinds import config_class, known_kinds
from forewarn.config.values import ConfigSection
from forewarn.errors import suggest

if TYPE_CHECKING:
    from forewarn.config.machines import Machine
    from forewarn.config.models import ModelSpec


class Detector(ConfigSection):
    """One thing to warn about on one machine."""

    implementation: ClassVar[str]
    """The kind's `DetectorKind`, as `module:class`. It is imported only when there is work for it."""
    is_held_by_sensor_faults: ClassVar[bool] = True
    """Whether its promotions wait while drift finds a faulty sensor."""

    kind: str
    promotion: Literal["auto", "manual"] = "auto"
    seed: int = Field(0, ge=0, lt=2**24)

    @property
    def sensors(self) -> list[str]:
        """The sensors that every file of the machine must have."""
        return []

    @property
    def label_columns(self) -> list[str]:
        """The columns that hold alarm codes, classes or cycle numbers. They are never sensors."""
        return []

    @property
    def alarm_columns(self) -> list[str]:
        """The label columns that show an alarm code. Running during an alarm is not learned as normal."""
        return []

    @property
    def optional_label_columns(self) -> list[str]:
        """The label columns that a file may lack."""
        return []

    @property
    def custom_candidates(self) -> list[CustomCandidate]:
        """The user's own candidates. Training imports the code that they name."""
        return []

    @property
    def training_settings(self) -> dict[str, Any]:
        """The keys that affect what its models learn, as JSON."""
        return self.model_dump(mode="json", exclude={"promotion"})

    def check_against(self, machine: "Machine") -> None:
        """Raise ValueError if it does not suit the machine. The message follows the detector's name."""

    def models(self, spec: "ModelSpec[Any]") -> "list[ModelSpec[Any]]":
        """Its models. By default there is one, `spec`, which is named `MACHINE.DETECTOR`."""
        return [spec]


def _by_kind(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    if given.get("kind") is None:
        raise PydanticCustomError("no_kind", "`kind` is missing")
    kind = str(given["kind"])
    if (config := config_class(kind)) is None:
        context = {"kind": kind, "hint": suggest(kind, known_kinds())}
        raise PydanticCustomError("unknown_kind", "unknown kind `{kind}`. {hint}", context)
    return config.model_validate(given)


AnyDetector = Annotated[SerializeAsAny[Detector], BeforeValidator(_by_kind)]
"""A detector of any kind, read by that kind's config class."""
