"""The candidates `lstm` and `lstm_paper`: one attention LSTM per code, with an output per step ahead."""

import copy
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from forewarn.export.onnx_builder import Graph
from forewarn.features.windows import WINDOW, sequence_features
from forewarn.models.forecasting.attention_lstm import AttentionLSTM, LSTMConfig
from forewarn.models.forecasting.protocol import ModelGraph, TrainingData
from forewarn.models.forecasting.sequence_dataset import SequenceDataset, leads, ranked
from forewarn.models.optimiser import Adam
from forewarn.models.seeding import seeded
from forewarn_edge.features import SequenceFeatures, WindowFeatures
from forewarn_edge.grid import Ints

PASSES = 16
SMALL = LSTMConfig(layers=1, width=32, heads=2, dropout=0.2, window=WINDOW, shortcut=True)
MEMBERS, STEPS, RATE, DECAY, SENSOR_DROPOUT = 2, 700, 0.02, 0.3, 0.15
NEAR_EVENTS, ORDINARY = 4, 20
"""Blocks of each kind in a batch."""

PAPER = LSTMConfig(layers=5, width=100, heads=10, dropout=0.2, window=WINDOW)
PAPER_RATE, PAPER_BATCH_ROWS, PAPER_PATIENCE, PAPER_EPOCHS = 0.001, 5000, 10, 500
PAPER_STEPS = 500
"""The paper has no such cap. It keeps a night within minutes on two cores."""


def lstm(training: TrainingData, shape: LSTMConfig = SMALL) -> ModelGraph:
    """Two small networks side by side, on a fixed schedule: with few events, early stopping is mostly noise."""
    inputs = ranked(sequence_features(training.sensors, training.labelled.horizon), training, shape.window)
    dataset = SequenceDataset(training, training.train, inputs, _device())

    def teach(net: AttentionLSTM, random: np.random.Generator) -> Tensor:
        torch.nn.init.constant_(net.output.bias, -4)  # events are rare
        adam, losses = Adam(net.parameters(), RATE, STEPS, DECAY), []
        for _ in range(STEPS):
            x, y, counted = dataset.batch(dataset.draw(NEAR_EVENTS, ORDINARY, random))
            logits = net(_without_some_sensors(x, len(training.sensors), random))
            adam.descend(loss := functional.binary_cross_entropy_with_logits(logits, y, counted[..., None]), clip=1)
            losses.append(loss.detach())
        return torch.stack(losses)

    with seeded(training.seed), ThreadPoolExecutor(MEMBERS) as threads:
        nets = [_network(inputs, training, shape) for _ in range(MEMBERS)]
        losses = torch.stack(list(threads.map(teach, nets, np.random.default_rng(training.seed).spawn(MEMBERS)))).mean(
            0
        )
    parameters = {"members": MEMBERS, "steps": STEPS, "rate": RATE, "decay": DECAY, "sensor_dropout": SENSOR_DROPOUT}
    return _fitted(nets, inputs, training, parameters, {"train": losses.view(-1, 10).mean(1).tolist()})


def lstm_paper(training: TrainingData, shape: LSTMConfig = PAPER) -> ModelGraph:
    """The paper's recipe: squared error on the chunks around each event, stopped early."""
    inputs = ranked(WindowFeatures(sensors=training.sensors, terms=[("value", 1)]), training, shape.window)
    train, validation = (
        SequenceDataset(training, part, inputs, _device()) for part in (training.train, training.validation)
    )
    random = np.random.default_rng(training.seed)
    losses: dict[str, list[float]] = {"train": [], "validation": []}
    with seeded(training.seed, threads=2):
        net = best = _network(inputs, training, shape)
        adam, lowest, waited = Adam(net.parameters(), PAPER_RATE, steps=None), np.inf, 0
        for _ in range(min(PAPER_EPOCHS, 1 + PAPER_STEPS // len(_batches(train.chunks, shape)))):
            epoch = []
            for batch in _batches(random.permutation(train.chunks), shape):
                epoch.append(loss := _squared_error(net.train(), train, batch))
                adam.descend(loss)
            with torch.no_grad():
                held_out = [_squared_error(net.eval(), validation, b) for b in _batches(validation.chunks, shape)]
            for curve, errors in zip(losses.values(), (epoch, held_out), strict=True):
                curve.append(float(torch.stack(errors).detach().mean()))
            if losses["validation"][-1] < 0.99 * lowest:
                best, lowest, waited = copy.deepcopy(net), losses["validation"][-1], 0
            elif (waited := waited + 1) == PAPER_PATIENCE:
                break
    return _fitted([best], inputs, training, {"rate": PAPER_RATE, "epochs": len(losses["train"])}, losses)


def _without_some_sensors(x: Tensor, sensors: int, random: np.random.Generator) -> Tensor:
    """Hide each sensor now and then, so that no one of them is leaned on, or is missed too much."""
    shown = np.tile(random.random((len(x), 1, sensors)) > SENSOR_DROPOUT, x.shape[2] // sensors)
    return x * torch.from_numpy(shown).to(x)


def _batches(blocks: Ints, shape: LSTMConfig) -> list[Ints]:
    return np.array_split(blocks, -(-len(blocks) * shape.window // PAPER_BATCH_ROWS))


def _squared_error(net: AttentionLSTM, dataset: SequenceDataset, blocks: Ints) -> Tensor:
    x, y, counted = dataset.batch(blocks)
    return ((net(x).sigmoid() - y).square() * counted[..., None]).mean()


def _device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def _network(inputs: SequenceFeatures, training: TrainingData, shape: LSTMConfig) -> AttentionLSTM:
    return AttentionLSTM(len(inputs.quantiles), len(leads(training.labelled.horizon)), shape).to(_device())


def _fitted(
    nets: list[AttentionLSTM],
    inputs: SequenceFeatures,
    training: TrainingData,
    parameters: Mapping[str, object],
    losses: dict[str, list[float]],
) -> ModelGraph:
    graph = Graph(["blocks", 2 * inputs.window - 1, len(inputs.quantiles)])
    random = np.random.default_rng(training.seed)
    passes = [net.passes(graph, PASSES // len(nets), random) for net in nets]
    ahead, variances = graph.moments(graph.Concat(*passes, axis=1), axis=1)
    mean, variance = (graph.Gather(tensor, -1, axis=1) for tensor in (ahead, variances))
    parameters = {**asdict(nets[0].shape), **parameters, "device": _device().type}
    return ModelGraph(inputs, graph, mean, variance, parameters, losses, ahead, leads(training.labelled.horizon))
