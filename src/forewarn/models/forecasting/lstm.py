"""The candidates `lstm` and `lstm_paper`: one attention LSTM per code, with an output per step ahead."""

import copy
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from forewarn.features.windows import WINDOW, sequence_features
from forewarn.models.forecasting.attention_lstm import AttentionLSTM, LSTMConfig
from forewarn.models.forecasting.protocol import Ensemble, TrainingData
from forewarn.models.forecasting.sequence_dataset import SequenceDataset, fit_quantile_transform, leads
from forewarn.models.optimiser import Optimiser
from forewarn.models.seeding import seeded
from forewarn.parallel import in_threads
from forewarn_edge.features import SequenceFeatures, WindowFeatures
from forewarn_edge.grid import Ints

PASSES = 4
"""The dropout passes of each member."""
SMALL = LSTMConfig(layers=1, width=32, heads=2, dropout=0.2, window=WINDOW, shortcut=True)
SHORTEST_WINDOW, WINDOW_HORIZONS = 32, 3
"""The window of `lstm` spans so many horizons, up to the paper's. Training time is in proportion to it."""
STEPS, RATE, DECAY, SENSOR_DROPOUT = 400, 0.02, 0.3, 0.15
NEAR_EVENTS, ORDINARY = 4, 20
"""Blocks of each kind in a batch."""

PAPER = LSTMConfig(layers=5, width=100, heads=10, dropout=0.2, window=WINDOW)
PAPER_RATE, PAPER_BATCH_ROWS, PAPER_PATIENCE, PAPER_EPOCHS = 0.001, 5000, 10, 500
PAPER_STEPS = 250
"""For each member. The paper has no such cap, but it keeps a night within minutes on two cores."""


def lstm(training: TrainingData) -> Ensemble:
    """A small network for each fold, on a fixed schedule: with few events, early stopping is mostly noise."""
    horizon = training.labelled.horizon
    config = replace(SMALL, window=min(WINDOW, max(SHORTEST_WINDOW, WINDOW_HORIZONS * horizon)))
    features = sequence_features(training.sensors, horizon)
    inputs = fit_quantile_transform(features, training, config.window)
    dataset = SequenceDataset(training, inputs, _device())

    def train_member(number: int) -> Tensor:
        net, data = nets[number], dataset.for_fold(training.folds[number])
        torch.nn.init.constant_(net.output.bias, -4)  # events are rare
        optimiser = Optimiser(net.parameters(), RATE, STEPS, DECAY)
        random, losses = np.random.default_rng(training.member_seeds[number]), []
        for _ in range(STEPS):
            x, y, counted = data.batch(data.draw(NEAR_EVENTS, ORDINARY, random))
            logits = net(_without_some_sensors(x, len(training.sensors), random))
            loss = functional.binary_cross_entropy_with_logits(logits, y, counted[..., None])
            optimiser.step(loss, clip=1)
            losses.append(loss.detach())
        return torch.stack(losses)

    with seeded(training.seed):
        nets = [_network(inputs, training, config) for _ in training.folds]
        losses = torch.stack(in_threads(train_member, range(len(nets))))
    parameters = {"steps": STEPS, "rate": RATE, "decay": DECAY, "sensor_dropout": SENSOR_DROPOUT}
    return _ensemble(nets, inputs, training, parameters, {"train": losses.mean(0).view(-1, 10).mean(1).tolist()})


def lstm_paper(training: TrainingData, config: LSTMConfig = PAPER) -> Ensemble:
    """The paper's recipe: squared error on the chunks around each event, stopped early."""
    features = WindowFeatures(sensors=training.sensors, terms=[("value", 1)])
    inputs = fit_quantile_transform(features, training, config.window)
    dataset, nets = SequenceDataset(training, inputs, _device()), []
    with seeded(training.seed, threads=2):
        for fold, seed in zip(training.folds, training.member_seeds, strict=True):
            net, losses = _train_with_early_stop(_network(inputs, training, config), dataset.for_fold(fold), seed)
            nets.append(net)
    return _ensemble(nets, inputs, training, {"rate": PAPER_RATE, "epochs": len(losses["train"])}, losses)


def _train_with_early_stop(
    net: AttentionLSTM, dataset: SequenceDataset, seed: int
) -> tuple[AttentionLSTM, dict[str, list[float]]]:
    """The best network and the losses. It stops by the last of its own chunks, so the fold's block stays unseen."""
    held_out = dataset.chunks[-max(1, len(dataset.chunks) // 6) :]
    train = dataset.chunks[: max(1, len(dataset.chunks) - len(held_out))]
    optimiser, random = Optimiser(net.parameters(), PAPER_RATE, steps=None), np.random.default_rng(seed)
    losses: dict[str, list[float]] = {"train": [], "validation": []}
    best, lowest, best_epoch = net, np.inf, 0
    for epoch in range(min(PAPER_EPOCHS, 1 + PAPER_STEPS // len(_batches(train, net.config)))):
        errors = []
        for batch in _batches(random.permutation(train), net.config):
            loss = _squared_error(net.train(), dataset, batch)
            optimiser.step(loss)
            errors.append(loss.item())
        losses["train"].append(float(np.mean(errors)))
        with torch.no_grad():
            errors = [_squared_error(net.eval(), dataset, batch).item() for batch in _batches(held_out, net.config)]
        losses["validation"].append(float(np.mean(errors)))
        if losses["validation"][-1] < 0.99 * lowest:
            best, lowest, best_epoch = copy.deepcopy(net), losses["validation"][-1], epoch
        elif epoch - best_epoch == PAPER_PATIENCE:
            break
    return best, losses


def _without_some_sensors(x: Tensor, sensors: int, random: np.random.Generator) -> Tensor:
    """Hide each sensor now and then, so that no one of them is leaned on, or is missed too much."""
    shown = np.tile(random.random((len(x), 1, sensors)) > SENSOR_DROPOUT, x.shape[2] // sensors)
    return x * torch.from_numpy(shown).to(x)


def _batches(blocks: Ints, config: LSTMConfig) -> list[Ints]:
    return np.array_split(blocks, -(-len(blocks) * config.window // PAPER_BATCH_ROWS))


def _squared_error(net: AttentionLSTM, dataset: SequenceDataset, blocks: Ints) -> Tensor:
    x, y, counted = dataset.batch(blocks)
    return ((net(x).sigmoid() - y).square() * counted[..., None]).mean()


def _device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def _network(inputs: SequenceFeatures, training: TrainingData, config: LSTMConfig) -> AttentionLSTM:
    return AttentionLSTM(len(inputs.quantiles), len(leads(training.labelled.horizon)), config).to(_device())


def _ensemble(
    nets: list[AttentionLSTM],
    inputs: SequenceFeatures,
    training: TrainingData,
    parameters: Mapping[str, object],
    losses: dict[str, list[float]],
) -> Ensemble:
    members = [
        partial(net.to_onnx, passes=PASSES, seed=seed) for net, seed in zip(nets, training.member_seeds, strict=True)
    ]
    parameters = {**asdict(nets[0].config), **parameters, "device": _device().type}
    return Ensemble.of(inputs, members, parameters, losses, leads(training.labelled.horizon))
