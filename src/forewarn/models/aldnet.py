"""ALDNet, the compressor paper's classifier."""

from functools import lru_cache
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from onnx import TensorProto
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data
from torch.nn import functional

from forewarn.export.onnx_builder import Graph
from forewarn.models.optimiser import Optimiser
from forewarn.models.seeding import seeded
from forewarn.models.sklearn_internals import Interval, fit_context
from forewarn_edge.grid import Floats
from forewarn_edge.runtime import Runtime

Layers = list[tuple[Floats, Floats]]
_runtime = lru_cache(maxsize=8)(Runtime)  # kept outside the estimator, which must stay copyable


class ALDNet(ClassifierMixin, BaseEstimator):
    """A small tanh network for two classes, whose dropout stays on when it predicts.

    The mean over the dropout passes is the probability, and their variance the uncertainty. The masks
    are drawn once, in `fit`, so a row always gets the same answer. Features are standardised inside,
    and a missing one counts as its mean. From "Early detection of air leakage in IoT-connected
    compressors using enhanced data sampling with deep learning".

    Parameters
    ----------
    hidden_layer_sizes : tuple of int, default=(32, 32, 16, 9)
    dropout : float, default=0.3
        The share of each hidden layer that is dropped.
    passes : int, default=50
    epochs : int, default=15
    batch_size : int, default=512
    learning_rate : float, default=0.02
        The peak of a one-cycle schedule.
    random_state : int, RandomState or None, default=None

    Attributes
    ----------
    loss_curve_ : list of float
    onnx_ : bytes
        The fitted network with its dropout passes, for any ONNX runtime.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 3))
    >>> net = ALDNet(random_state=0).fit(X, X[:, 0] > 0)
    >>> mean, variance = net.predict_mean_variance([[2, 0, 0], [0, 0, 0]])
    >>> bool(mean[0] > 0.9), bool(variance[1] > variance[0])
    (True, True)
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "hidden_layer_sizes": ["array-like"],
        "dropout": [Interval(Real, 0, 1, closed="left")],
        "passes": [Interval(Integral, 1, None, closed="left")],
        "epochs": [Interval(Integral, 1, None, closed="left")],
        "batch_size": [Interval(Integral, 1, None, closed="left")],
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        *,
        hidden_layer_sizes: tuple[int, ...] = (32, 32, 16, 9),
        dropout: float = 0.3,
        passes: int = 50,
        epochs: int = 15,
        batch_size: int = 512,
        learning_rate: float = 0.02,
        random_state: Any = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.dropout = dropout
        self.passes = passes
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.random_state = random_state

    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any) -> Self:
        """Train on X, which may have missing values, and two classes y."""
        X, y = validate_data(self, X, y, dtype=np.float32, ensure_all_finite="allow-nan")
        check_classification_targets(y)
        if type_of_target(y) != "binary":
            raise ValueError("Only binary classification is supported.")
        self.classes_, target = np.unique(y, return_inverse=True)
        if len(self.classes_) == 1:
            raise ValueError("ALDNet needs two classes, but y has one class.")
        random = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        scaler = StandardScaler().fit(X)
        self.mean_, self.scale_ = np.nan_to_num(scaler.mean_), np.nan_to_num(scaler.scale_, nan=1)
        with seeded(int(random.integers(2**31))):
            self.layers_, self.loss_curve_ = self._train(np.nan_to_num(scaler.transform(X)), target, random)
        self.masks_ = self._masks(self.passes, random)
        graph = Graph(["rows", self.n_features_in_])
        # Summed in double precision, so that a row's mean does not depend on the size of its batch.
        passes = graph.Cast(self.to_onnx(graph), to=TensorProto.DOUBLE)
        mean, variance = (graph.Cast(moment, to=TensorProto.FLOAT) for moment in graph.moments(passes, axis=0))
        self.onnx_ = graph.export({"mean": (mean, ["rows"]), "variance": (variance, ["rows"])})
        return self

    def predict_mean_variance(self, X: Any) -> tuple[Floats, Floats]:
        """The probability of the second class, and its variance over the passes (equations 12 and 14)."""
        outputs = _runtime(self._onnx)(self._checked(X))
        return outputs["mean"], outputs["variance"]

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class, of shape (rows, 2)."""
        mean = self.predict_mean_variance(X)[0].astype(np.float64)
        return np.column_stack([1 - mean, mean])

    def predict(self, X: Any) -> NDArray[Any]:
        """The more probable class of each row."""
        second = self.predict_mean_variance(X)[0] > 0.5
        return self.classes_[second.astype(int)]

    def to_onnx(self, graph: Graph) -> str:
        """Add the network to a graph. Returns the probability of the second class, of shape (passes, rows).

        Each pass's mask is folded into the next layer's weights, so all passes are one batched product.
        """
        x = graph.linear(graph.standardised(graph.inputs, self.mean_, self.scale_), *self.layers_[0])
        x = graph.Transpose(x)
        for (weight, bias), mask in zip(self.layers_[1:], self.masks_, strict=True):
            x = graph.Add(graph.MatMul(weight * mask[:, None, :], graph.Tanh(x)), bias[:, None])
        return graph.Sigmoid(graph.Squeeze(x, [1]))

    def _train(self, X: Floats, y: NDArray[Any], random: np.random.Generator) -> tuple[Layers, list[float]]:
        sizes = [X.shape[1], *self.hidden_layer_sizes, 1]
        layers = [
            (
                torch.nn.init.xavier_uniform_(torch.empty(outputs, inputs)).requires_grad_(),
                torch.zeros(outputs, requires_grad=True),
            )
            for inputs, outputs in pairwise(sizes)
        ]
        batch = min(self.batch_size, len(X))
        # Small tables need more epochs for the same number of updates; large ones are learned long before.
        steps = int(np.clip(self.epochs * len(X) / batch, 20 * self.epochs, 200 * self.epochs))
        optimiser = Optimiser([tensor for layer in layers for tensor in layer], self.learning_rate, steps)
        # Drawing masks would take a third of each step. Each step takes its own stretch of a pool.
        pools = [torch.from_numpy(mask) for mask in self._masks(16 * batch, random)]
        offsets = random.integers(15 * batch, size=(steps, len(pools))).tolist()
        order = np.concatenate([random.permutation(len(X)) for _ in range(steps * batch // len(X) + 1)])
        inputs, targets, losses = torch.from_numpy(X), torch.from_numpy(y[:, None]).float(), []
        for rows, starts in zip(torch.from_numpy(order).split(batch), offsets, strict=False):
            x = inputs.index_select(0, rows)
            for layer, pool, start in zip(layers, pools, starts, strict=False):
                x = functional.linear(x, *layer).tanh() * pool[start : start + batch]
            loss = functional.binary_cross_entropy_with_logits(
                functional.linear(x, *layers[-1]), targets.index_select(0, rows)
            )
            optimiser.step(loss)
            losses.append(loss.item())
        curve = [float(np.mean(epoch)) for epoch in np.array_split(losses, self.epochs)]
        return [(weight.detach().numpy(), bias.detach().numpy()) for weight, bias in layers], curve

    def _masks(self, count: int, random: np.random.Generator) -> list[Floats]:
        """Each unit is dropped in exactly its share of them, so the mean of a few passes is not lopsided."""
        kept = np.arange(count) >= min(round(self.dropout * count), count - 1)
        scaled = (kept / kept.mean()).astype(np.float32)
        return [random.permuted(np.tile(scaled[:, None], size), axis=0) for size in self.hidden_layer_sizes]

    @property
    def _onnx(self) -> bytes:
        if "onnx_" not in vars(self):
            check_is_fitted(self)
        return self.onnx_

    def _checked(self, X: Any) -> Floats:
        """scikit-learn's checks cost more than scoring a row, so an array that is plainly right skips them."""
        plain = type(X) is np.ndarray and X.dtype.kind == "f" and X.shape[1:] == (self.n_features_in_,) and len(X)
        if plain and not hasattr(self, "feature_names_in_") and not np.isinf(X).any():
            return X.astype(np.float32, copy=False)
        return validate_data(self, X, dtype=np.float32, ensure_all_finite="allow-nan", reset=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = True
        return tags
