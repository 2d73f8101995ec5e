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
