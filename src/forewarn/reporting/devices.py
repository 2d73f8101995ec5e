"""What really runs where: the devices' own reports, fetched from the broker and kept in the plant."""

import time
from typing import Literal

from forewarn.documents import VersionedDocument
from forewarn.plant import Plant
from forewarn.times import SECOND, to_datetime
from forewarn_edge.broker import Status, read_statuses

QUIET = 3600
"""Seconds without a report, after which a device counts as gone. It reports twice a minute."""


class Fleet(VersionedDocument):
    format: Literal[1] = 1
    devices: dict[str, Status] = {}

    def running_at(self, when: float) -> dict[str, int]:
        """Each device's release at a time."""
        switches = {
            name: [number for since, number in each.switches if since <= when] for name, each in self.devices.items()
        }
        return {name: numbers[-1] for name, numbers in switches.items() if numbers}


def fleet_of(plant: Plant, refresh: bool = True) -> tuple[Fleet, list[str]]:
    """The devices' last reports, and what is wrong with any of them."""
    path = plant.store / "devices.json"
    if not (plant.config.broker and refresh):
        return Fleet.load(path), []
    try:
        statuses = read_statuses(plant.config.broker)
    except ConnectionError as error:
        return Fleet.load(path), [f"The devices' reports could not be read: {error}."]
    with plant.lock("devices"):
        fleet = Fleet.load(path)
        statuses = [status for status in statuses if set(status.machines) & set(plant.config.machines)]
        for status in statuses:
            earlier = fleet.devices[status.device].switches if status.device in fleet.devices else []
            fleet.devices[status.device] = status.model_copy(update={"switches": sorted({*earlier, *status.switches})})
        fleet.save(path)
    return fleet, [f"Device {status.device} {trouble}." for status in statuses if (trouble := _trouble(status))]


def _trouble(status: Status) -> str | None:
    if time.time() - status.time > QUIET:
        return f"has not reported since {to_datetime(int(status.time * SECOND)):%Y-%m-%d %H:%M} UTC"
    if status.refusal:
        return f"still runs release {status.release}: {status.refusal}"
    return None
