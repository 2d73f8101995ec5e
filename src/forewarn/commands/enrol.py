"""`forewarn enrol`: the command that ties a device to the plant."""

import shlex

from forewarn.errors import ForewarnError
from forewarn.plant import Plant
from forewarn.stores import channel_of


def enrolment(plant: Plant, machines: list[str]) -> str:
    """The command to run on a device."""
    for name in machines:
        plant.config.machine(name)
    channel = channel_of(plant)
    if (latest := channel.latest()) is None:
        raise ForewarnError("Nothing has been released yet. Run a night that promotes a model first.")
    words = ["forewarn-edge", "enrol", "--releases", channel.url, "--key", latest.keys[0]]
    words += ["--broker", plant.config.broker] if plant.config.broker else []
    return shlex.join(words + [word for name in machines for word in ("--machine", name)])
