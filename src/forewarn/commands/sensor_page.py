"""What the page of a machine's sensors is filled in with."""

from collections.abc import Sequence
from typing import Any

from forewarn.data.store.scan import Scan
from forewarn.detectors.default_evidence import logged_events
from forewarn.errors import ForewarnError, UsageError
from forewarn.plant import Plant
from forewarn.reporting.periods import ShownPeriod
from forewarn.reporting.time_panels import TimePanels
from forewarn.stores import open_snapshot
from forewarn.times import DAY
from forewarn_edge.grid import FAR_FUTURE

USUAL_SENSORS, MOST_SENSORS = 8, 20
USUAL_STEPS = 86_400
MOST_READINGS = 300_000_000
"""Rows times sensors, for one page. It is eight sensors for a year at one row a second."""


def data_period(plant: Plant, machine: str) -> ShownPeriod:
    """From a machine's first row until just after its last."""
    snapshot = open_snapshot(plant)
    contents = snapshot.contents(machine)
    if contents.last_time is None:
        raise ForewarnError(f"{machine} has no rows yet. They are read by the next night.")
    return ShownPeriod(snapshot.oldest(machine), contents.last_time + contents.every, plant.config.zone)


def sensor_page_context(
    plant: Plant, name: str, start: str = "", end: str = "", sensors: Sequence[str] = ()
) -> dict[str, Any]:
    """Some of a machine's sensors over a period, with what its logs say. By default the first few, lately."""
    machine, whole = plant.config.machine(name), data_period(plant, name)
    snapshot = open_snapshot(plant)
    index = snapshot.contents(name)
    period = ShownPeriod.parse(start, end, whole, min(max(7 * DAY, 300 * index.every), USUAL_STEPS * index.every))
    scan, asked = Scan(snapshot, name, period.start, period.end), list(dict.fromkeys(map(machine.spelled, sensors)))
    _check_size(scan.rows, len(asked) or 1)
    stored_names = {machine.spelled(stored): stored for stored in scan.fields}
    chosen = asked or list(stored_names)[: min(USUAL_SENSORS, MOST_READINGS // max(scan.rows, 1))]
    charts = TimePanels(period, index.every)
    lines = {sensor: charts.line(index.stale_after * index.every) for sensor in chosen}
    present = {stored_names[sensor]: lines[sensor] for sensor in chosen if sensor in stored_names}
    marks = []
    for rows in scan.read(list(present)):
        for stored, values in rows.sensors.items():
            present[stored].add(rows.steps * rows.every, values)
    if scan.rows:
        marks = charts.marks(logged_events(snapshot.label_records(name)))
    return {
        "machine": name,
        "period": period,
        "whole": whole,
        "neighbours": period.neighbours(whole, FAR_FUTURE),
        "sensors": {sensor: sensor in lines for sensor in dict.fromkeys([*stored_names, *chosen])},
        "asked": asked,
        "panels": [charts.sensor(sensor, line, marks) for sensor, line in lines.items()] if scan.rows else [],
        "is_thinned": any(line.is_thinned for line in lines.values()),
        "has_events": bool(marks),
    }


def _check_size(rows: int, sensors: int) -> None:
    if sensors > MOST_SENSORS:
        raise UsageError(f"One page shows at most {MOST_SENSORS} sensors, and {sensors} were chosen.")
    if rows * sensors > MOST_READINGS:
        raise UsageError(
            f"That is {rows * sensors:,} readings, and one page reads at most {MOST_READINGS:,}. "
            "Choose a shorter period or fewer sensors, or use `forewarn export`."
        )
