"""Which kinds of bundle a device can run."""

import json
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any

from forewarn_edge.bundle import Bundle
from forewarn_edge.runtime import Runtime
from forewarn_edge.stream.scorer import StreamScorer

BUILT_IN = {
    "forecast": "forewarn_edge.forecasting.scorer:ForecastScorer",
    "cycles": "forewarn_edge.cycles.scorer:CycleScorer",
    "anomaly": "forewarn_edge.anomaly.scorer:AnomalyScorer",
}
"""The scorer for each `kind` in a bundle's metadata. Other packages add kinds through the entry point group below."""
ENTRY_POINTS = "forewarn_edge.scorers"


def scorer_class(kind: str) -> type[StreamScorer[Any]]:
    """The scorer of a kind. A bundle can only name a kind that is installed; it never names code."""
    if kind in BUILT_IN:
        return resolve_name(BUILT_IN[kind])
    for point in entry_points(group=ENTRY_POINTS, name=kind):
        return point.load()
    raise ValueError(
        f"no installed package can run a model of the kind `{kind}`. Upgrade the agent, or add that package"
    )


def load_bundle(onnx: bytes) -> Bundle:
    """Load a bundle of any kind."""
    kind = json.loads(Runtime(onnx).metadata)["kind"]
    return scorer_class(kind).bundle_type(onnx)
