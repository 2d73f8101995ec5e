"""`forewarn accept`: taking a machine's reported changes as normal."""

from forewarn.drift.monitor import DriftMonitor
from forewarn.drift.results import Drift
from forewarn.plant import Plant
from forewarn.stores import drift_path


def accept(plant: Plant, name: str) -> Drift:
    """Take a machine's reported changes as normal. Returns what was accepted."""
    plant.config.machine(name)
    with plant.lock(f"drift {name}"):
        monitor = DriftMonitor.load(drift_path(plant, name))
        accepted = monitor.drift
        if accepted.findings:
            monitor.accept()
            monitor.save(drift_path(plant, name))
        return accepted
