"""The cylinder paper's recipe: unit norm, a stacked auto-encoder trained layer by layer, then a classifier."""

from itertools import combinations, pairwise
from typing import Any, Self

import numpy as np
import torch
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize
from sklearn.svm import SVC
from torch import Tensor, nn

from forewarn.export.onnx_builder import Graph
from forewarn.models.optimiser import Adam
from forewarn.models.seeding import seeded
from forewarn_edge.cycles.segmentation import POINTS
from forewarn_edge.grid import Floats, Ints

SIZES = (POINTS, 200, 100, 50, 10)
STEPS, BATCH, RATE = 400, 128, 0.004


def paper_classifiers() -> dict[str, Any]:
    return {
        "SVM": SVC(C=10, gamma=0.1, break_ties=True),
        "KNN": KNeighborsClassifier(3),
        "GPC": GaussianProcessClassifier(RBF(np.sqrt(SIZES[-1])), optimizer=None),
    }


class StackedAutoEncoder:
    """Cycles of unit norm differ little, so each layer's input is centred and scaled: it then learns in seconds."""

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
        x = torch.from_numpy(self.encode(curves) * self._code[1] + self._code[0])
        for centre, scale, _, decoder in reversed(self._layers):
            x = decoder(x) * scale + centre
        return x.numpy() * np.linalg.norm(curves, axis=1, keepdims=True)

    def to_onnx(self, graph: Graph) -> str:
        x = graph.Div(graph.inputs, graph.Max(graph.ReduceL2(graph.inputs, [1]), 1e-12))
        for centre, scale, encoder, _ in self._layers:
            x = graph.Relu(
                graph.linear(graph.Div(graph.Sub(x, centre), scale), encoder.weight.numpy(), encoder.bias.numpy())
            )
        return graph.Div(graph.Sub(x, self._code[0]), self._code[1])


class AutoEncoderSVM:
    def __init__(self, seed: int = 0) -> None:
        self.encoder, self.svm = StackedAutoEncoder(seed), paper_classifiers()["SVM"]
        self.parameters = {"sizes": SIZES, "steps_per_layer": STEPS, "C": self.svm.C, "gamma": self.svm.gamma}

    def fit(self, curves: Floats, y: Ints) -> Self:
        self.svm.fit(self.encoder.fit(curves).encode(curves), y)
        return self

    def predict(self, curves: Floats) -> Ints:
        return self.svm.predict(self.encoder.encode(curves))

    def to_onnx(self, graph: Graph) -> str:
        """As scikit-learn's: each class's one-against-one votes, with their margins to break ties."""
        svm = self.svm
        offsets = graph.Sub(graph.Unsqueeze(self.encoder.to_onnx(graph), [1]), svm.support_vectors_)
        kernel = graph.Exp(graph.Mul(graph.ReduceSumSquare(offsets, [2], keepdims=0), -svm.gamma))
        owners = np.repeat(svm.classes_, svm.n_support_)
        pairs = list(combinations(svm.classes_, 2))
        weight = np.array([svm.dual_coef_[j - 1] * (owners == i) + svm.dual_coef_[i] * (owners == j) for i, j in pairs])
        sign = -1 if len(pairs) == 1 else 1  # scikit-learn turns the two-class margin round
        margins = graph.linear(kernel, sign * weight, sign * svm.intercept_)
        sides = np.array([(svm.classes_ == i) * 1.0 - (svm.classes_ == j) for i, j in pairs])
        votes, total = graph.MatMul(graph.Sign(margins), sides / 2), graph.MatMul(margins, sides)
        return graph.Add(votes, graph.Div(graph.Softsign(total), 3.0))


def _train(encoder: nn.Linear, decoder: nn.Linear, x: Tensor) -> list[float]:
    nn.init.constant_(encoder.bias, 1)  # or some of the last ten units die
    adam, losses = Adam([*encoder.parameters(), *decoder.parameters()], RATE, STEPS), []
    for rows in torch.randint(len(x), (STEPS, BATCH)):
        batch = x.index_select(0, rows)
        adam.descend(loss := nn.functional.mse_loss(decoder(encoder(batch).relu()), batch))
        losses.append(loss.item())
    return np.mean(np.reshape(losses, (40, -1)), axis=1).tolist()
