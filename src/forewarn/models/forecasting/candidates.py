"""The candidates of a forecaster that learn from its rows."""

from collections.abc import Collection
from functools import partial
from pkgutil import resolve_name
from typing import NamedTuple

from forewarn.config.candidates import CustomCandidate, custom_candidates
from forewarn.features.windows import WINDOW, window_features
from forewarn.models.forecasting.protocol import Candidate


class _BuiltIn(NamedTuple):
    module: str
    late_imports: tuple[str, ...] = ()
    """Slow imports that it makes only when it trains."""
    is_recurrent: bool = False


TREES, LSTM = "trees", "lstm"
_BUILT_IN = {
    "aldnet": _BuiltIn("aldnet_candidate"),
    TREES: _BuiltIn("trees", ("onnxmltools.convert.xgboost",)),
    "aldnet_windows": _BuiltIn("aldnet_candidate"),
    LSTM: _BuiltIn("lstm", is_recurrent=True),
    "lstm_paper": _BuiltIn("lstm", is_recurrent=True),
}
"""Simplest first. Each is imported on demand, so a plant that uses only trees never waits for torch."""


def learners(candidates: Collection[str | CustomCandidate]) -> dict[str, Candidate]:
    """The training function of each candidate by name, simplest first. `threshold` and `blend` are not among them."""
    found: dict[str, Candidate] = {}
    for name, built_in in _BUILT_IN.items():
        if name in candidates:
            found[name] = resolve_name(f"{__package__}.{built_in.module}:{name}")
    for candidate in custom_candidates(candidates):
        found[candidate.name] = partial(resolve_name(f"{__package__}.custom_candidate:custom"), candidate)
    return found


def modules_of(candidates: Collection[str | CustomCandidate]) -> list[str]:
    """The modules that the built-in ones among some candidates import."""
    chosen = [built_in for name, built_in in _BUILT_IN.items() if name in candidates]
    return [module for each in chosen for module in (f"{__package__}.{each.module}", *each.late_imports)]


def longest_window(candidates: Collection[str | CustomCandidate], horizon: int) -> int:
    """The most steps that any of the candidates looks back."""
    steps = window_features([], horizon).context
    return steps + 2 * WINDOW if has_recurrent(candidates) else steps


def has_recurrent(candidates: Collection[str | CustomCandidate]) -> bool:
    """Whether any of the candidates is an LSTM."""
    return any(built_in.is_recurrent and name in candidates for name, built_in in _BUILT_IN.items())
