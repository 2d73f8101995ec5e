"""The rules for names and values that the plant and the device share."""

import re
import unicodedata

SWITCH = {"true": 1.0, "false": 0.0, "on": 1.0, "off": 0.0, "yes": 1.0, "no": 0.0}

LARGEST = 1e30
"""Anything beyond this is a logger's way of saying that it has no reading."""


def name_key(name: str) -> str:
    """What two spellings of one column have in common: `Motor Current` is `motor_current`."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name)).casefold()
