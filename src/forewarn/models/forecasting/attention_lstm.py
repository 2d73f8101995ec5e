"""The embosser paper's network: LSTM layers, multi-head attention over a window, and a small head."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from forewarn.export.onnx_builder import Graph
from forewarn_edge.grid import Floats


@dataclass(frozen=True)
class LSTMConfig:
    """The size of an `AttentionLSTM`. Its window is in steps."""

    layers: int
    width: int
    heads: int
    dropout: float
    window: int
    shortcut: bool = False
    """Whether the head also sees the present step directly, not only through attention."""


class AttentionLSTM(nn.Module):
    """Scores the last `window` steps of a block in one pass; each attends to the `window` steps up to it."""

    band: Tensor

    def __init__(self, features: int, outputs: int, config: LSTMConfig) -> None:
        super().__init__()
        self.config, width = config, config.width
        # Its own source of dropout, so that networks can train in parallel threads and still be repeatable.
        self._random = np.random.default_rng(int(torch.randint(2**31, ())))
        between = config.dropout if config.layers > 1 else 0
        self.lstm = nn.LSTM(features, width, config.layers, batch_first=True, dropout=between)
        self.query, self.key, self.value = (nn.Linear(width, width) for _ in range(3))
        self.dense = nn.Linear(width, width)
        self.hidden = nn.Linear(width + (width + features) * config.shortcut, width)
        self.output = nn.Linear(width, outputs)
        age = torch.arange(config.window)[:, None] + config.window - 1 - torch.arange(2 * config.window - 1)
        self.register_buffer("band", torch.where((age >= 0) & (age < config.window), 0.0, -torch.inf))

    def forward(self, blocks: Tensor) -> Tensor:
        """From (blocks, 2 * window - 1, features) to logits of shape (blocks, window, outputs)."""
        window, width = self.config.window, self.config.width
        states = self.lstm(blocks)[0]
        query, key, value = (
            projected.unflatten(2, (self.config.heads, -1)).transpose(1, 2)
            for projected in (self.query(states[:, -window:]), self.key(states), self.value(states))
        )
        attended = functional.scaled_dot_product_attention(query, key, value, self.band)
        x = self.dense(attended.transpose(1, 2).flatten(2))
        if self.config.shortcut:  # in two parts, so that no gradient is computed for the inputs
            for_states, for_inputs = self.hidden.weight.tensor_split([2 * width], dim=1)
            x = functional.linear(torch.cat([x, states[:, -window:]], dim=2), for_states, self.hidden.bias)
            x = x + functional.linear(blocks[:, -window:], for_inputs)
        else:
            x = self.hidden(x)
        x, keep = x.relu(), 1 - self.config.dropout
        if self.training:
            x = x * torch.from_numpy((self._random.random(x.shape, np.float32) < keep) / np.float32(keep)).to(x)
        return self.output(x)

    def to_onnx(self, graph: Graph, passes: int, seed: int = 0) -> str:
        """Add the network to a graph. Returns probabilities of shape (steps, dropout passes, outputs)."""
        window, width, heads = self.config.window, self.config.width, self.config.heads

        def recent(x: str) -> str:
            return graph.Slice(x, [window - 1], [2 * window - 1], [1])

        def by_head(x: str, order: list[int]) -> str:
            return graph.Transpose(graph.Reshape(x, [0, 0, heads, -1]), perm=order)

        states = self._states(graph)
        scale = (width // heads) ** -0.5
        query = by_head(graph.linear(recent(states), *(part * scale for part in _parts(self.query))), [0, 2, 1, 3])
        key = by_head(graph.linear(states, *_parts(self.key)), [0, 2, 3, 1])
        value = by_head(graph.linear(states, *_parts(self.value)), [0, 2, 1, 3])
        weights = graph.Softmax(graph.Add(graph.MatMul(query, key), _array(self.band).clip(-1e9)))
        attended = graph.Reshape(graph.Transpose(graph.MatMul(weights, value), perm=[0, 2, 1, 3]), [0, 0, -1])
        x = graph.linear(attended, *_parts(self.dense))
        if self.config.shortcut:
            x = graph.Concat(x, recent(states), recent(graph.inputs), axis=2)
        x = graph.Relu(graph.linear(x, *_parts(self.hidden)))
        weight, bias = _parts(self.output)
        keep = 1 - self.config.dropout
        masked = weight * (np.random.default_rng(seed).random((passes, 1, width)) < keep) / keep
        logits = graph.linear(x, masked.reshape(-1, width), np.tile(bias, passes))
        return graph.Sigmoid(graph.Reshape(logits, [-1, passes, len(bias)]))

    def _states(self, graph: Graph) -> str:
        def gates(tensor: Tensor) -> Floats:
            """torch orders the gates input, forget, cell, output; ONNX input, output, forget, cell."""
            return np.concatenate([np.split(_array(tensor), 4)[gate] for gate in (0, 3, 1, 2)])[None]

        x = graph.Transpose(graph.inputs, perm=[1, 0, 2])
        for layer in self.lstm.all_weights:
            from_input, from_state, *biases = map(gates, layer)
            x = graph.LSTM(x, from_input, from_state, np.hstack(biases), hidden_size=self.config.width)
            x = graph.Squeeze(x, [1])
        return graph.Transpose(x, perm=[1, 0, 2])


def _array(tensor: Tensor) -> Floats:
    return tensor.detach().cpu().numpy()


def _parts(layer: nn.Linear) -> tuple[Floats, Floats]:
    return _array(layer.weight), _array(layer.bias)
