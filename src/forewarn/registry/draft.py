"""One trained candidate, as it is handed to the registry."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass
class ModelVersionDraft:
    """All that the registry keeps of a version."""

    candidate: str
    onnx: bytes
    parameters: Mapping[str, object]
    metrics: dict[str, float]
    description: str
    """The model card, in Markdown."""
    files: dict[str, bytes] = field(default_factory=dict)
    """Plots and tables, by path."""
