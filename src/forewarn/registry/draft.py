"""One trained candidate, as it is handed to the registry."""

from collections.abc import Mapping, Sequence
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
    losses: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """Each loss curve of its training, by a name of letters, digits and spaces."""
    test_period: tuple[int, int] | None = None
    """The times of the first and the last row that it was tested on, in nanoseconds since 1970."""
