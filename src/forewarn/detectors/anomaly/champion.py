"""An anomaly model's champion under today's config: what its successor takes over from it."""

from forewarn.config import ModelSpec
from forewarn.data.machine_data import MachineData
from forewarn.detectors.anomaly.config import Anomaly
from forewarn.hashing import short_hash
from forewarn_edge.anomaly.bundle import AnomalyBundle
from forewarn_edge.kinds import load_bundle


def basis_of(model: ModelSpec[Anomaly]) -> str:
    """A hash of the keys that say which running is normal. When it changes, the model starts afresh."""
    machine = model.machine.model_dump(mode="json", include={"every", "running_when", "learn_since"})
    return short_hash(machine, model.detector.model_dump(mode="json", include={"healthy"}))


def settings_of(model: ModelSpec[Anomaly]) -> str:
    """A hash of the detector's own keys."""
    return short_hash(model.detector.training_settings)


def load_predecessor(onnx: bytes | None, model: ModelSpec[Anomaly]) -> AnomalyBundle | None:
    """The bundle, if it is an anomaly model's with today's idea of which running is normal."""
    bundle = load_bundle(onnx) if onnx else None
    return bundle if isinstance(bundle, AnomalyBundle) and bundle.metadata.provenance.basis == basis_of(model) else None


def can_score(bundle: AnomalyBundle, data: MachineData) -> bool:
    """Whether the machine still has the sensors and the step that the bundle was trained on."""
    return bundle.metadata.input_schema.every == data.rows.every and set(bundle.sensors) <= set(data.rows.sensors)
