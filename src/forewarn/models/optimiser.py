"""Gradient descent for small networks, where the overhead of a step costs more than its arithmetic."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    """torch's fused Adam, with one cycle of learning rate over a known number of steps.

    `torch.optim` calls the same kernel, but loads the compiler on first use, which takes longer than
    most of Forewarn's fits do.
    """

    def __init__(self, parameters: Iterable[Tensor], rate: float, steps: int | None, decay: float = 0) -> None:
        """Without `steps` the rate is constant."""
        self._parameters, self._peak, self._steps, self._decay = list(parameters), rate, steps, decay
        self._means = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._counts = [torch.zeros((), device=parameter.device) for parameter in self._parameters]
        self._taken = 0

    def descend(self, loss: Tensor, clip: float | None = None) -> None:
        gradients = [gradient.contiguous() for gradient in torch.autograd.grad(loss, self._parameters)]
        if clip is not None:
            norm = torch.nn.utils.get_total_norm(gradients, foreach=True)
            torch._foreach_mul_(gradients, (clip / norm).clamp(max=1))
        self._taken += 1
        with torch.no_grad():
            adam(
                self._parameters, gradients, self._means, self._squares, [], self._counts,
                fused=True, lr=self._rate, beta1=0.9, beta2=0.99, eps=1e-8,
                weight_decay=self._decay, decoupled_weight_decay=True, amsgrad=False, maximize=False,
            )  # fmt: skip

    @property
    def _rate(self) -> float:
        if self._steps is None:
            return self._peak
        progress = self._taken / (self._steps + 1)
        return self._peak * min(progress / 0.1, (1 + math.cos(math.pi * (progress - 0.1) / 0.9)) / 2)
