"""One trained candidate, as it is handed to the registry."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass
class Submission:
    candidate: str
    onnx: bytes
    parameters: Mapping[str, object]
    metrics: dict[str, float]
    card: str
    """In Markdown."""
    files: dict[str, bytes] = field(default_factory=dict)
    """Plots and tables, by path."""
