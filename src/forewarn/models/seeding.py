"""Repeatable training with torch."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def seeded(seed: int, threads: int = 1) -> Iterator[None]:
    """Repeatable training that leaves the caller's torch as it was. Small layers run best on one thread."""
    before = torch.get_num_threads()
    torch.set_num_threads(min(threads, before))
    try:
        with torch.random.fork_rng(devices=range(torch.cuda.device_count())[:1]), torch.enable_grad():
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(before)
