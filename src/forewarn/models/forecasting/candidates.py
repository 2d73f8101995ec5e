"""The candidates of a forecaster by name, simplest first."""

from collections.abc import Collection
from importlib import import_module

from forewarn.models.forecasting.protocol import Candidate

_MODULES = {
    "aldnet": "aldnet_candidate",
    "trees": "trees",
    "aldnet_windows": "aldnet_candidate",
    "lstm": "lstm",
    "lstm_paper": "lstm",
}
STOPPED_EARLY = ("lstm_paper",)
"""These need validation to stay apart from what they learn."""


def simplest_first(names: Collection[str]) -> list[str]:
    return [name for name in _MODULES if name in names]


def candidate(name: str) -> Candidate:
    """Imported on demand: a plant that uses only trees never waits for torch."""
    return getattr(import_module(f"forewarn.models.forecasting.{_MODULES[name]}"), name)
