"""`forewarn accept`: taking a machine's reported changes as normal."""

from forewarn.drift.results import Drift
from forewarn.drift.state import DriftState
from forewarn.plant import Plant
from forewarn.stores import drift_path


def accept(plant: Plant, name: str) -> Drift:
    """Take a machine's reported changes as normal. Returns what was accepted."""
    plant.config.machine(name)
    with plant.lock(f"drift {name}"):
        state = DriftState.load(drift_path(plant, name))
        accepted = state.drift
        if accepted.findings:
            state.accept()
            state.save(drift_path(plant, name))
        return accepted
