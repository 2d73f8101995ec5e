"""The cylinder paper's recipe: unit norm, a stacked auto-encoder trained layer by layer, then a classifier."""

from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize
from sklearn.svm import SVC
from torch import Tensor, nn

from forewarn.export.converters import class_logits, sklearn_to_onnx
from forewarn.export.onnx_builder import Graph
from forewarn.models.optimiser import Optimiser
from forewarn.models.seeding import seeded
from forewarn_edge.cycles.segmentation import POINTS
from forewarn_edge.grid import Floats, Ints

SIZES = (POINTS, 200, 100, 50, 10)
STEPS, BATCH, RATE = 400, 128, 0.004


def paper_classifiers() -> dict[str, Any]:
    """The classifiers that the paper puts after its auto-encoder, unfitted, by name."""
    return {
        "SVM": SVC(C=10, gamma=0.1, break_ties=True),
        "KNN": KNeighborsClassifier(3),
        "GPC": GaussianProcessClassifier(RBF(np.sqrt(SIZES[-1])), optimizer=None),
    }


class StackedAutoEncoder:
    """Reduces a cycle to ten features.

    Cycles of unit norm differ little, so each layer's input is centred and scaled. It then learns in seconds.
    """

    def __init__(self, seed: int = 0) -> None:
        self._seed = seed

    def fit(self, curves: Floats) -> Self:
        x = torch.from_numpy(normalize(curves))
        self._layers: list[tuple[Tensor, Tensor, nn.Linear, nn.Linear]] = []
        self.losses: dict[str, list[float]] = {}
        with seeded(self._seed):
            for inputs, outputs in pairwise(SIZES):
                centre, scale = x.mean(0), (x - x.mean(0)).std() + 1e-12
                encoder, decoder = nn.Linear(inputs, outputs), nn.Linear(outputs, inputs)
                self.losses[f"{inputs} to {outputs}"] = _train(encoder, decoder, (x - centre) / scale)
                self._layers.append((centre, scale, encoder.requires_grad_(False), decoder.requires_grad_(False)))
                x = encoder((x - centre) / scale).relu()
        self._code = x.mean(0).numpy(), x.std(0).numpy() + 1e-6
        return self

    def encode(self, curves: Floats) -> Floats:
        """The ten features, standardised."""
        x = torch.from_numpy(normalize(curves))
        for centre, scale, encoder, _ in self._layers:
            x = encoder((x - centre) / scale).relu()
        return (x.numpy() - self._code[0]) / self._code[1]

    def reconstruct(self, curves: Floats) -> Floats:
        """The cycles as they are rebuilt from their ten features."""
        x = torch.from_numpy(self.encode(curves) * self._code[1] + self._code[0])
        for centre, scale, _, decoder in reversed(self._layers):
            x = decoder(x) * scale + centre
        return x.numpy() * np.linalg.norm(curves, axis=1, keepdims=True)

    def to_onnx(self, graph: Graph) -> str:
        """Add `encode` to a graph."""
        x = graph.Div(graph.inputs, graph.Max(graph.ReduceL2(graph.inputs, [1]), 1e-12))
        for centre, scale, encoder, _ in self._layers:
            x = graph.Relu(
                graph.linear(graph.Div(graph.Sub(x, centre), scale), encoder.weight.numpy(), encoder.bias.numpy())
            )
        return graph.Div(graph.Sub(x, self._code[0]), self._code[1])


class AutoEncoderSVM:
    """The candidate `sae_svm`: an SVM on the features of a `StackedAutoEncoder`."""

    def __init__(self, seed: int = 0) -> None:
        self.encoder, self.svm = StackedAutoEncoder(seed), paper_classifiers()["SVM"]
        self.parameters = {"sizes": SIZES, "steps_per_layer": STEPS, "C": self.svm.C, "gamma": self.svm.gamma}

    def fit(self, curves: Floats, y: Ints) -> Self:
        self.svm.fit(self.encoder.fit(curves).encode(curves), y)
        return self

    def predict(self, curves: Floats) -> Ints:
        return self.svm.predict(self.encoder.encode(curves))

    def to_onnx(self, graph: Graph) -> str:
        """Add itself to a graph. Returns the SVM's decision function."""
        svm = sklearn_to_onnx(self.svm, SIZES[-1])
        return class_logits(graph, svm, self.encoder.to_onnx(graph), len(self.svm.classes_))


def _train(encoder: nn.Linear, decoder: nn.Linear, x: Tensor) -> list[float]:
    nn.init.constant_(encoder.bias, 1)  # or some of the last ten units die
    optimiser, losses = Optimiser([*encoder.parameters(), *decoder.parameters()], RATE, STEPS), []
    for rows in torch.randint(len(x), (STEPS, BATCH)):
        batch = x.index_select(0, rows)
        loss = nn.functional.mse_loss(decoder(encoder(batch).relu()), batch)
        optimiser.step(loss)
        losses.append(loss.item())
    return np.mean(np.reshape(losses, (40, -1)), axis=1).tolist()
