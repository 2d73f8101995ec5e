"""The candidates that classify cycles."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Protocol, Self

from forewarn.config.candidates import CustomCandidate, custom_candidates
from forewarn.export.onnx_builder import Graph
from forewarn.models.custom import fit_custom
from forewarn.models.cycles.piecewise_lda import PiecewiseLDA, pieces, pieces_to_onnx
from forewarn_edge.grid import Floats, Ints

SIMPLEST = "pieces_lda"
"""The only candidate that can be fitted to a single class."""


class Classifier(Protocol):
    """Gives each cycle a score for each class."""

    @property
    def parameters(self) -> Mapping[str, object]:
        """Its settings, for the registry."""

    def fit(self, curves: Floats, y: Ints) -> Self:
        """Learn from curves of shape (cycles, POINTS), and their classes 0, 1, ..."""

    def to_onnx(self, graph: Graph) -> str:
        """Add itself to a graph. Returns a score per cycle and class."""


def classifiers(candidates: Collection[str | CustomCandidate], seed: int) -> dict[str, Callable[[], Classifier]]:
    """For each candidate by name, simplest first, a function that makes an unfitted classifier."""
    built_in: dict[str, Callable[[], Classifier]] = {SIMPLEST: PiecewiseLDA, "sae_svm": partial(_autoencoder_svm, seed)}
    found = {name: make for name, make in built_in.items() if name in candidates}
    for candidate in custom_candidates(candidates):
        found[candidate.name] = partial(CustomClassifier, candidate, seed)
    return found


class CustomClassifier:
    """A user's own estimator, on the same statistics of a cycle's pieces as `pieces_lda`."""

    def __init__(self, candidate: CustomCandidate, seed: int) -> None:
        self._candidate, self._seed = candidate, seed
        self.parameters = candidate.model_dump(exclude={"name"})

    def fit(self, curves: Floats, y: Ints) -> Self:
        self._converted = fit_custom(self._candidate, pieces(curves).astype("float32"), y, self._seed)
        return self

    def to_onnx(self, graph: Graph) -> str:
        probabilities = self._converted.to_onnx(graph, pieces_to_onnx(graph))
        return graph.Log(graph.Max(probabilities, 1e-6))


def _autoencoder_svm(seed: int) -> Classifier:
    from forewarn.models.cycles.autoencoder import AutoEncoderSVM  # torch is slow to import

    return AutoEncoderSVM(seed)
