"""Which kinds of detector there are."""

from functools import cache
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any

BUILT_IN = {
    "blow_off": "forewarn.detectors.forecasting.config:BlowOff",
    "fault_codes": "forewarn.detectors.forecasting.config:FaultCodes",
    "cycle_leak": "forewarn.detectors.cycles.config:CycleLeak",
    "anomaly": "forewarn.detectors.anomaly.config:Anomaly",
}
"""The config class of each kind. Other packages add kinds through the entry point group below."""
ENTRY_POINTS = "forewarn.detectors"


def config_class(kind: str) -> Any:
    """The subclass of `Detector` for a kind, or None if the kind is unknown."""
    # Reading the entry points is slow, so a built-in kind does not wait for it.
    path = BUILT_IN.get(kind) or known_kinds().get(kind)
    return resolve_name(path) if path else None


@cache
def known_kinds() -> dict[str, str]:
    """The path of each kind's config class, for built-in and installed kinds."""
    return {point.name: point.value for point in entry_points(group=ENTRY_POINTS)} | BUILT_IN
