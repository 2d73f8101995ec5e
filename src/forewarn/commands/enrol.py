"""`forewarn enrol`: the command that ties a device to the plant."""

import shlex

from forewarn.errors import ForewarnError
from forewarn.pipeline.steps.release import release
from forewarn.plant import Plant
from forewarn.stores import channel_of, keys_of, publisher_of


def enrolment(plant: Plant, machines: list[str]) -> str:
    """The command to run on a device."""
    blocks = [plant.config.machine(name).live for name in machines]
    channel = channel_of(plant)
    if any(blocks) and publisher_of(plant).live != plant.config.live:
        release(plant, set_aliases=False)  # so that the device can listen, and record, before the first night
    if channel.latest() is None:
        raise ForewarnError(
            "Nothing has been released yet. Run a night that promotes a model first. "
            "To record readings before there is a model, give the machine a `live` block."
        )
    keys = keys_of(plant).public()  # not the channel's, which others may be able to write to
    if not keys:
        raise ForewarnError(
            f"The signing key is missing from {keys_of(plant).folder}. Restore it, or run `forewarn keys rotate`."
        )
    words = ["forewarn-edge", "enrol", "--releases", channel.url, "--key", keys[-1]]
    words += ["--broker", plant.config.broker] if plant.config.broker else []
    return shlex.join(words + [word for name in machines for word in ("--machine", name)])
