"""What really runs where: the devices' own reports, fetched from the broker and kept in the plant."""

import time
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from forewarn.documents import VersionedDocument
from forewarn.errors import UsageError, suggest
from forewarn.plant import Plant
from forewarn.reporting.device_problems import DEVICES, device_problems
from forewarn.reporting.state import ReportState
from forewarn.results import Problem
from forewarn_edge.broker import read_statuses
from forewarn_edge.status import Status

__all__ = ["BROKER_DOWN", "DEVICES", "Fleet", "fleet_of", "retire"]
BROKER_DOWN = "broker_down"


class Losses(BaseModel):
    """What a device has lost since some report of the plant, by cause."""

    counts: dict[str, int]
    noticed: int
    """When the plant last saw a count rise, in nanoseconds since 1970."""


class Fleet(VersionedDocument):
    """The last report of each device."""

    format: Literal[1, 2] = 2
    devices: dict[str, Status] = {}
    retired: dict[str, Status] = {}
    losses: dict[str, Losses] = {}

    @property
    def ever(self) -> dict[str, Status]:
        """The devices, with those that are retired."""
        return self.retired | self.devices

    def running_at(self, when: float) -> dict[str, int]:
        """Each device's release at a time, given in seconds since 1970."""
        releases = {}
        for name, status in self.ever.items():
            earlier = [number for since, number in status.switches if since - status.clock_error <= when]
            if earlier and (name in self.devices or when <= status.time - status.clock_error):
                releases[name] = earlier[-1]
        return releases

    def versions_of(self, model: str) -> dict[str, int]:
        """The version of a model on each device that runs it."""
        return {name: status.versions[model] for name, status in self.devices.items() if model in status.versions}

    def at(self, machine: str) -> list[Status]:
        """The devices that watch a machine."""
        return [status for status in self.devices.values() if machine in status.machines]

    def add(self, status: Status, reported: int) -> None:
        """Take in a device's report. Its losses add to those noticed since the time `reported`."""
        name, earlier = status.device, self.ever.get(status.device)
        if earlier and (earlier.time, earlier.run, earlier.serial) == (status.time, status.run, status.serial):
            return
        self.retired.pop(name, None)
        switches = sorted({*(earlier.switches if earlier else []), *status.switches})
        self.devices[name] = status.model_copy(update={"switches": switches})
        before = earlier.lost if earlier and earlier.id == status.id else {}
        # A count can fall, if it was not saved before a power cut.
        rises = {cause: count - before.get(cause, 0) for cause, count in status.lost.items()}
        if rises := {cause: rise for cause, rise in rises.items() if rise > 0}:
            counts = self.lost_since(name, reported)
            counts |= {cause: counts.get(cause, 0) + rise for cause, rise in rises.items()}
            self.losses[name] = Losses(counts=counts, noticed=time.time_ns())

    def lost_since(self, device: str, reported: int) -> dict[str, int]:
        """A device's losses that the plant has noticed after a time, in nanoseconds since 1970."""
        losses = self.losses.get(device)
        return dict(losses.counts) if losses and losses.noticed > reported else {}


def fleet_of(plant: Plant, refresh: bool = True) -> tuple[Fleet, list[Problem]]:
    """The devices' last reports, and what is wrong with any of them. Without `refresh`, the broker is not asked."""
    if not (plant.config.broker and refresh):
        return Fleet.load(_path(plant)), []
    try:
        statuses = read_statuses(plant.config.broker)
    except ConnectionError as error:
        message, advice = f"The devices' reports could not be read: {error}.", "Check the broker and its password."
        return Fleet.load(_path(plant)), [Problem(step=DEVICES, kind=BROKER_DOWN, message=message, advice=advice)]
    reported, machines = ReportState.of(plant).time or 0, plant.config.machines.keys()
    with plant.lock("devices"):
        fleet = Fleet.load(_path(plant))
        for status in statuses:
            if machines & set(status.machines):
                fleet.add(status, reported)
        fleet.format = 2
        fleet.save(_path(plant))
    # A device whose report the broker has lost is judged by its last known one.
    problems: list[Problem] = []
    for status in fleet.devices.values():
        if watched := [name for name in status.machines if name in machines]:
            only = watched[0] if len(watched) == 1 else None
            problems += device_problems(status, fleet.lost_since(status.device, reported), only)
    return fleet, problems


def retire(plant: Plant, device: str) -> None:
    """Stop expecting reports from a device. What it ran stays in the history, and a new report brings it back."""
    fleet_of(plant)
    with plant.lock("devices"):
        fleet = Fleet.load(_path(plant))
        if device not in fleet.ever:
            raise UsageError(f"No device called `{device}` has reported. {suggest(device, fleet.devices)}")
        fleet.retired[device], fleet.format = fleet.ever[device], 2
        fleet.devices.pop(device, None)
        fleet.save(_path(plant))


def _path(plant: Plant) -> Path:
    return plant.store / "devices.json"
