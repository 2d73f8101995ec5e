"""`forewarn accept`: taking a machine's reported changes as normal."""

from collections.abc import Collection

from forewarn.drift.results import Finding
from forewarn.drift.state import DriftState
from forewarn.errors import UsageError, suggest
from forewarn.plant import Plant
from forewarn.stores import commit, drift_path


def accept(plant: Plant, name: str, sensors: Collection[str] = ()) -> list[Finding]:
    """Take the findings of some of a machine's sensors, or of all, as normal. Returns them."""
    plant.config.machine(name)
    with plant.lock(f"drift {name}"):
        state = DriftState.load(drift_path(plant, name))
        found = [finding.sensor for finding in state.drift.findings]
        for sensor in sensors:
            if sensor not in found:
                raise UsageError(f"{name} has no finding on `{sensor}`. {suggest(sensor, found)}")
        if accepted := state.accept(sensors):
            state.save(drift_path(plant, name))
            commit(plant, f"Accept the findings of {name}")
        return accepted
