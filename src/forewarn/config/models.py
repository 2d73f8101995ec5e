"""A model as the config defines it."""

from dataclasses import dataclass
from datetime import tzinfo
from typing import TYPE_CHECKING, Generic, TypeVar

from forewarn.config.detectors import Detector
from forewarn.config.machines import Machine

if TYPE_CHECKING:
    from forewarn.config.root import Config

_MACHINE_SETTINGS = {"every", "stale_after", "running_when", "sensors", "ignore", "learn_since", "history"}
DetectorT = TypeVar("DetectorT", bound=Detector, covariant=True)


@dataclass(frozen=True)
class ModelSpec(Generic[DetectorT]):
    """One registry entry, with the parts of the config that define it."""

    name: str
    machine_name: str
    machine: Machine
    detector: DetectorT
    config: "Config"

    @property
    def zone(self) -> tzinfo:
        """The plant's time zone."""
        return self.config.zone

    @property
    def settings(self) -> dict[str, object]:
        """Every key that affects what the model learns, as JSON."""
        return {
            "machine": self.machine.model_dump(mode="json", include=_MACHINE_SETTINGS),
            "detector": self.detector.training_settings,
        }


def machine_of(model: str) -> str:
    """The machine in a model's name. Names of machines have no dots, so this works for past models too."""
    return model.partition(".")[0]
