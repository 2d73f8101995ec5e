"""A user's own estimator: built from the config, fitted, converted to ONNX, and checked against its own scores."""

import inspect
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from forewarn.config.candidates import CandidateError, CustomCandidate
from forewarn.export.converters import sklearn_to_onnx
from forewarn.export.onnx_builder import Graph
from forewarn.models.standardiser import Standardiser
from forewarn_edge.grid import Floats, Ints
from forewarn_edge.runtime import Runtime

logger = logging.getLogger(__name__)

TOLERANCE, MAX_MISMATCHED = 1e-3, 0.005
"""A probability may differ by more in only this share of rows: one on a tree's split can round to either side."""
_CHECKED_ROWS = 2000
_TRIAL_ROWS = 300


@dataclass(frozen=True)
class ConvertedClassifier:
    """A fitted estimator as ONNX. The estimator itself is not kept, so nothing is ever pickled."""

    standardiser: Standardiser
    onnx: bytes
    classes: int
    gives_logits: bool

    def to_onnx(self, graph: Graph, features: str) -> str:
        """Add it to a graph. Returns the probabilities, of shape (rows, classes)."""
        (scores,) = graph.call(self.onnx, self.standardiser.to_onnx(graph, features))
        if self.classes > 2:
            return graph.Softmax(scores) if self.gives_logits else scores
        second = graph.Sigmoid(scores) if self.gives_logits else scores
        return graph.Concat(graph.Sub(1.0, second), second, axis=1)


def fit_custom(candidate: CustomCandidate, X: Floats, y: Ints, seed: int) -> ConvertedClassifier:
    """Fit a candidate to the classes 0, 1, ... Raises CandidateError, with the reason, if that fails in any way."""
    standardiser, classes = Standardiser.fit(X), int(y.max()) + 1
    checked = X[:: 1 + len(X) // _CHECKED_ROWS]
    with blamed_on(candidate, "imported"):
        factory = resolve_name(candidate.estimator)
        sampler_factory = resolve_name(candidate.sampler) if candidate.sampler else None
    with blamed_on(candidate, "fitted"):
        rows = standardiser.transform(X), y
        if sampler_factory:
            rows = seeded(sampler_factory(), seed).fit_resample(*rows)
        fitted = _fit(factory, candidate.params, *rows, seed)
        expected = fitted.probabilities(standardiser.transform(checked))
    with blamed_on(candidate, "exported to ONNX"):
        converted = ConvertedClassifier(standardiser, fitted.to_onnx(), classes, fitted.gives_logits)
        _check_parity(converted, checked, expected)
    return converted


@contextmanager
def blamed_on(candidate: CustomCandidate, stage: str) -> Iterator[None]:
    """Turn any error into a CandidateError that says at which stage the candidate failed."""
    try:
        yield
    except Exception as error:  # a user's code may raise anything
        logger.debug("The candidate %s cannot be %s", candidate.name, stage, exc_info=True)
        cause = str(error).strip().partition("\n")[0][:300].rstrip(".")
        raise CandidateError(
            f"The candidate `{candidate.name}` cannot be {stage}: {type(error).__name__}: {cause}."
        ) from error


def try_custom(candidate: CustomCandidate, features: int, classes: int) -> None:
    """Raise CandidateError unless a candidate can be fitted and exported, on a few made-up rows of this shape."""
    random = np.random.default_rng(0)
    y = np.arange(_TRIAL_ROWS) % (2 * classes)
    y[y >= classes] = 0  # a sampler needs a majority class
    X = random.normal(size=(_TRIAL_ROWS, features)) + 0.3 * random.normal(size=(classes, features))[y]
    fit_custom(candidate, X.astype(np.float32), y, seed=0)


@dataclass(frozen=True)
class _Fitted:
    probabilities: Callable[[Floats], Floats]
    to_onnx: Callable[[], bytes]
    gives_logits: bool


def _fit(factory: Callable[..., Any], params: dict[str, Any], X: Floats, y: Ints, seed: int) -> _Fitted:
    sizes = {"in_features": X.shape[1], "out_features": 1 if y.max() == 1 else int(y.max()) + 1}
    accepted = inspect.signature(factory).parameters
    arguments = {name: size for name, size in sizes.items() if name in accepted} | params
    estimator = factory(**arguments)
    if hasattr(estimator, "fit"):
        return _fit_sklearn(seeded(estimator, seed), X, y)
    from forewarn.models.torch_classifier import TorchClassifier  # torch is slow to import

    network = TorchClassifier(lambda: factory(**arguments), seed).fit(X, y)
    return _Fitted(lambda rows: _probabilities(network.logits(rows)), network.to_onnx, gives_logits=True)


def _fit_sklearn(estimator: Any, X: Floats, y: Ints) -> _Fitted:
    if not is_classifier(estimator):
        raise TypeError("it is not a classifier")
    estimator.fit(X, y)
    exported = estimator
    if isinstance(estimator, Pipeline):  # the samplers of an imbalanced-learn pipeline only act in training
        exported = Pipeline([(name, step) for name, step in estimator.steps if not hasattr(step, "fit_resample")])

    def to_onnx() -> bytes:
        return sklearn_to_onnx(exported, X.shape[1])

    if hasattr(estimator, "predict_proba"):
        return _Fitted(estimator.predict_proba, to_onnx, gives_logits=False)
    return _Fitted(lambda rows: _probabilities(estimator.decision_function(rows)), to_onnx, gives_logits=True)


def seeded(estimator: Any, seed: int) -> Any:
    """The estimator, with every `random_state` that the user left open set to the seed."""
    settings = estimator.get_params()
    unset = [name for name, value in settings.items() if name.split("__")[-1] == "random_state" and value is None]
    return estimator.set_params(**dict.fromkeys(unset, seed))


def _probabilities(logits: Floats) -> Floats:
    if logits.ndim == 2 and logits.shape[1] > 1:
        return softmax(logits, axis=1)
    return np.column_stack([expit(-logits), expit(logits)])


def _check_parity(converted: ConvertedClassifier, X: Floats, expected: Floats) -> None:
    if not np.isfinite(expected).all():
        raise ValueError("its own scores are not all numbers")
    graph = Graph(["rows", X.shape[1]])
    onnx = graph.export({"probabilities": (converted.to_onnx(graph, graph.inputs), ["rows", converted.classes])})
    run = Runtime(onnx)
    found = np.concatenate([run(X[:1])["probabilities"], run(X[1:])["probabilities"]])  # a device scores single rows
    differences = np.abs(found - expected).max(axis=1)
    if (mismatched := np.mean(~(differences <= TOLERANCE))) > MAX_MISMATCHED:
        raise ValueError(f"the graph's scores differ from its own in {mismatched:.0%} of rows")
