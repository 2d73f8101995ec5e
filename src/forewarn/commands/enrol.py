"""`forewarn enrol`: the command that ties a device to the plant."""

import shlex

from forewarn.errors import ForewarnError
from forewarn.plant import Plant
from forewarn.stores import channel_of, keys_of


def enrolment(plant: Plant, machines: list[str]) -> str:
    """The command to run on a device."""
    for name in machines:
        plant.config.machine(name)
    channel = channel_of(plant)
    if channel.latest() is None:
        raise ForewarnError("Nothing has been released yet. Run a night that promotes a model first.")
    keys = keys_of(plant).public()  # not the channel's, which others may be able to write to
    if not keys:
        raise ForewarnError(
            f"The signing key is missing from {keys_of(plant).folder}. Restore it, or run `forewarn keys rotate`."
        )
    words = ["forewarn-edge", "enrol", "--releases", channel.url, "--key", keys[-1]]
    words += ["--broker", plant.config.broker] if plant.config.broker else []
    return shlex.join(words + [word for name in machines for word in ("--machine", name)])
