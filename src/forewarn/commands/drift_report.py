"""`forewarn drift`: Evidently's report on every sensor of a machine."""

from pathlib import Path

from forewarn.drift.evidently_report import evidently_page
from forewarn.drift.monitor import FEWEST_DAYS, DriftMonitor
from forewarn.errors import ForewarnError
from forewarn.pipeline.steps.drift import observe
from forewarn.plant import Plant
from forewarn.stores import drift_path, open_snapshot
from forewarn.times import to_datetime
from forewarn_edge.files import write_atomically


def write_drift_report(plant: Plant, name: str) -> Path:
    """Write the page for the last snapshot, findings first, and return its path. What is known of drift stays."""
    plant.config.machine(name)
    monitor = DriftMonitor.load(drift_path(plant, name))
    comparison = observe(plant, name, open_snapshot(plant), monitor)
    page = comparison and evidently_page(comparison, monitor.drift.findings, all_sensors=True)
    if not page:
        raise ForewarnError(
            f"The last day of {name} cannot be compared. That takes a day on which it ran with working sensors, "
            f"and {FEWEST_DAYS} such days before."
        )
    path = plant.reports / "drift" / name / f"{to_datetime(monitor.newest):%Y-%m-%d}-all-sensors.html"
    write_atomically(path, page.encode())
    return path
