"""One step of gradient descent, for all of Forewarn's networks."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

_SETTINGS: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.99,
    "eps": 1e-8,
    "fused": True,
    "amsgrad": False,
    "maximize": False,
}
_FIRST_RATE, _LAST_RATE = 0.04, 4e-6
"""As shares of the peak."""


class Optimiser:
    """torch's AdamW, with one cycle of learning rate over a known number of steps.

    It calls torch's function. The classes `AdamW` and `OneCycleLR` give the same steps, but import torch's compiler,
    which takes longer than training a small network.

    Parameters
    ----------
    parameters : iterable of Tensor
    rate : float
        The peak of the learning rate.
    steps : int or None
        How often `step` will be called. With None, the rate is constant.
    decay : float, default=0
        The weight decay.
    """

    def __init__(self, parameters: Iterable[Tensor], rate: float, steps: int | None, decay: float = 0) -> None:
        self._parameters = list(parameters)
        self._means, self._squares = ([torch.zeros_like(each) for each in self._parameters] for _ in range(2))
        self._counts = [torch.zeros((), device=each.device) for each in self._parameters]
        self._rate, self._steps, self._decay, self._taken = rate, steps, decay, 0

    def step(self, loss: Tensor, clip: float | None = None) -> None:
        """Lower a loss. With `clip`, the gradient's norm is limited to that."""
        for parameter in self._parameters:
            parameter.grad = None
        loss.backward()
        used = [
            (parameter, parameter.grad, *state)
            for parameter, *state in zip(self._parameters, self._means, self._squares, self._counts, strict=True)
            if parameter.grad is not None
        ]
        parameters, gradients, means, squares, counts = map(list, zip(*used, strict=True))
        with torch.no_grad():
            rates: dict[str, Any] = {"lr": self._current_rate(), "weight_decay": self._decay}
            if clip is not None:  # as `clip_grad_norm_`, in fewer calls, each of which waits for Python's lock
                rates["grad_scale"] = (torch.stack(torch._foreach_norm(gradients)).norm() / clip).clamp(min=1)
            adamw(parameters, gradients, means, squares, [], counts, **rates, **_SETTINGS)
        self._taken += 1

    def _current_rate(self) -> float:
        """It rises along a cosine for a tenth of the steps, and then falls along another to about nothing."""
        if self._steps is None:
            return self._rate
        peak = 0.1 * self._steps - 1
        if self._taken <= peak:
            least, away = _FIRST_RATE, 1 - self._taken / max(peak, 1e-9)
        else:
            least, away = _LAST_RATE, (self._taken - peak) / (self._steps - 1 - peak)
        return self._rate * (least + (1 - least) * (1 + math.cos(math.pi * away)) / 2)
