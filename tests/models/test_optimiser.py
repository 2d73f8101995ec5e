import pytest
import torch

from forewarn.models.optimiser import Optimiser


@pytest.mark.parametrize("steps", [None, 7, 60])
def test_it_takes_the_steps_of_torchs_own_classes(steps):
    start, unused = torch.linspace(-1, 2, 5), torch.ones(1, requires_grad=True)
    ours, theirs = start.clone().requires_grad_(), start.clone().requires_grad_()
    optimiser = Optimiser([unused, ours], 0.05, steps, decay=0.3)
    adam = torch.optim.AdamW([theirs], 0.05, betas=(0.9, 0.99), weight_decay=0.3)
    schedule = steps and torch.optim.lr_scheduler.OneCycleLR(adam, 0.05, steps, pct_start=0.1, cycle_momentum=False)
    for _ in range(steps or 10):
        optimiser.step(ours.sin().sum())
        adam.zero_grad()
        theirs.sin().sum().backward()
        adam.step()
        if schedule:
            schedule.step()
        torch.testing.assert_close(ours, theirs)


def test_it_limits_the_gradient_as_torch_does():
    ours, theirs = ([torch.linspace(-1, 2, size).requires_grad_() for size in (5, 3)] for _ in range(2))
    optimiser, adam = Optimiser(ours, 0.05, None), torch.optim.AdamW(theirs, 0.05, (0.9, 0.99), weight_decay=0)
    for scale in (0.01, 30, 0.1, 5):  # some steps are under the limit, and some over it
        optimiser.step(scale * torch.cat(ours).sin().sum(), clip=1)
        adam.zero_grad()
        (scale * torch.cat(theirs).sin().sum()).backward()
        torch.nn.utils.clip_grad_norm_(theirs, 1)
        adam.step()
        torch.testing.assert_close(ours, theirs)
