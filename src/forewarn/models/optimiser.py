"""One step of gradient descent, for all of Forewarn's networks."""

from collections.abc import Iterable

import torch
from torch import Tensor


class Optimiser:
    """torch's AdamW, with one cycle of learning rate over a known number of steps.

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
        self._adam = torch.optim.AdamW(self._parameters, rate, betas=(0.9, 0.99), weight_decay=decay, fused=True)
        self._schedule = None
        if steps is not None:
            self._schedule = torch.optim.lr_scheduler.OneCycleLR(
                self._adam, rate, total_steps=steps, pct_start=0.1, cycle_momentum=False
            )

    def step(self, loss: Tensor, clip: float | None = None) -> None:
        """Lower a loss. With `clip`, the gradient's norm is limited to that."""
        for parameter in self._parameters:
            parameter.grad = None
        loss.backward()
        if clip is not None:
            torch.nn.utils.clip_grad_norm_(self._parameters, clip, foreach=True)
        self._adam.step()
        if self._schedule:
            self._schedule.step()
