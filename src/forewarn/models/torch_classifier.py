"""Training a user's PyTorch module as a classifier."""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from forewarn.export.converters import torch_to_onnx
from forewarn.models.optimiser import Optimiser
from forewarn.models.seeding import seeded
from forewarn_edge.grid import Floats, Ints

STEPS, BATCH, RATE = 1000, 256, 0.01


class TorchClassifier:
    """Trains a module that maps (rows, features) to logits: one for each class or, for two classes, just one.

    Parameters
    ----------
    build : callable
        Returns the untrained module. It is called after seeding, so the first weights are repeatable.
    seed : int
    """

    def __init__(self, build: Callable[[], nn.Module], seed: int) -> None:
        self._build, self._seed = build, seed

    def fit(self, X: Floats, y: Ints) -> Self:
        """Train with cross-entropy on the classes 0, 1, ..."""
        inputs, targets = torch.from_numpy(X).float(), torch.from_numpy(y).long()
        with seeded(self._seed):
            if not isinstance(module := self._build(), nn.Module):
                raise TypeError("it is neither a scikit-learn classifier nor a PyTorch module")
            self._features, self._network = X.shape[1], _Logits(module, classes=int(y.max()) + 1)
            self._network.eval()(inputs[:2])  # a lazy layer makes its weights on the first call
            optimiser = Optimiser(self._network.train().parameters(), RATE, STEPS)
            for batch in torch.randint(len(inputs), (STEPS, BATCH)):
                logits = self._network(inputs[batch])
                if logits.shape[1] == 1:
                    optimiser.step(functional.binary_cross_entropy_with_logits(logits[:, 0], targets[batch].float()))
                else:
                    optimiser.step(functional.cross_entropy(logits, targets[batch]))
        self._network.eval()
        return self

    def logits(self, X: Floats) -> Floats:
        """Of shape (rows, classes), or (rows, 1) for two classes."""
        with torch.no_grad():
            return self._network(torch.from_numpy(X)).numpy()

    def to_onnx(self) -> bytes:
        """The graph of `logits`."""
        return torch_to_onnx(self._network, self._features)


class _Logits(nn.Module):
    """Gives the outputs of any accepted module one shape."""

    def __init__(self, module: nn.Module, classes: int) -> None:
        super().__init__()
        self.module, self.classes = module, classes

    def forward(self, x: Tensor) -> Tensor:
        logits = self.module(x).reshape(x.shape[0], -1)
        if self.classes == 2 and logits.shape[1] <= 2:
            return logits if logits.shape[1] == 1 else logits[:, 1:] - logits[:, :1]
        if logits.shape[1] != self.classes:
            raise ValueError(f"it gives {logits.shape[1]} outputs for {self.classes} classes")
        return logits
