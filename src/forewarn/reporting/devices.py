"""What really runs where: the devices' own reports, fetched from the broker and kept in the plant."""

import time
from collections.abc import Iterator
from typing import Literal

from forewarn.documents import VersionedDocument
from forewarn.plant import Plant
from forewarn.results import Problem
from forewarn.times import SECOND, to_datetime
from forewarn_edge.broker import Status, read_statuses

DEVICES = "devices"
"""The `step` of the problems found here."""
BROKER_DOWN = "broker_down"
MAX_SILENCE = 3600
"""Seconds without a report, after which a device counts as gone. It reports twice a minute."""


class Fleet(VersionedDocument):
    """The last report of each device."""

    format: Literal[1] = 1
    devices: dict[str, Status] = {}

    def running_at(self, when: float) -> dict[str, int]:
        """Each device's release at a time, given in seconds since 1970."""
        releases = {}
        for name, status in self.devices.items():
            if earlier := [number for since, number in status.switches if since <= when]:
                releases[name] = earlier[-1]
        return releases

    def versions_of(self, model: str) -> dict[str, int]:
        """The version of a model on each device that runs it."""
        return {name: status.versions[model] for name, status in self.devices.items() if model in status.versions}

    def at(self, machine: str) -> list[Status]:
        """The devices that watch a machine."""
        return [status for status in self.devices.values() if machine in status.machines]


def fleet_of(plant: Plant, refresh: bool = True) -> tuple[Fleet, list[Problem]]:
    """The devices' last reports, and what is wrong with any of them. Without `refresh`, the broker is not asked."""
    path = plant.store / "devices.json"
    if not (plant.config.broker and refresh):
        return Fleet.load(path), []
    try:
        statuses = read_statuses(plant.config.broker)
    except ConnectionError as error:
        message, advice = f"The devices' reports could not be read: {error}.", "Check the broker and its password."
        return Fleet.load(path), [Problem(step=DEVICES, kind=BROKER_DOWN, message=message, advice=advice)]
    statuses = [status for status in statuses if set(status.machines) & set(plant.config.machines)]
    with plant.lock("devices"):
        fleet = Fleet.load(path)
        for status in statuses:
            earlier = fleet.devices[status.device].switches if status.device in fleet.devices else []
            fleet.devices[status.device] = status.model_copy(update={"switches": sorted({*earlier, *status.switches})})
        fleet.save(path)
    return fleet, [problem for status in statuses for problem in _device_problems(status)]


def _device_problems(status: Status) -> Iterator[Problem]:
    def problem(kind: str, what: str, advice: str) -> Problem:
        message = f"Device {status.device} {what}."
        since = last_report if kind == "device_silent" else None
        return Problem(step=DEVICES, kind=kind, subject=status.device, message=message, advice=advice, since=since)

    last_report = int(status.time * SECOND)
    if time.time() - status.time > MAX_SILENCE:
        what = f"has not reported since {to_datetime(last_report):%Y-%m-%d %H:%M} UTC"
        yield problem("device_silent", what, "Check its power, its network and its agent.")
        return
    if status.refusal:
        what = f"still runs release {status.release}: {status.refusal}"
        yield problem("release_refused", what, "Look at its log. It keeps warning with the release that it has.")
    if blind := [model for model, state in status.states.items() if state == "cannot_judge"]:
        what = f"cannot judge {', '.join(blind)}, and so gives no warnings"
        yield problem("device_cannot_judge", what, "Check that its readings arrive. Its log says what it lacks.")
