"""The rules for names and values that the plant and the device share."""

import re
import unicodedata

SWITCH = {"true": 1.0, "false": 0.0, "on": 1.0, "off": 0.0, "yes": 1.0, "no": 0.0}

STATES = {
    **dict.fromkeys(["running", "run", "open", "opened", "active", "loaded", "enabled", "ein"], 1.0),
    **dict.fromkeys(["stopped", "stop", "closed", "inactive", "unloaded", "disabled", "aus"], 0.0),
}
"""Words for a state that is on or off."""
LARGEST = 1e30
"""Anything beyond this is a logger's way of saying that it has no reading."""


def name_key(name: str) -> str:
    """What two spellings of one column have in common: `Motor Current` is `motor_current`."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name)).casefold()
