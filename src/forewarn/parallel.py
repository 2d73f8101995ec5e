"""Using the other cores, for work that NumPy, ONNX Runtime or XGBoost does without holding Python's lock."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
MOST_THREADS = 4
"""More would mostly wait for that lock."""


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """The result for each item, in order."""
    with ThreadPoolExecutor(min(cores(), MOST_THREADS)) as threads:
        return list(threads.map(work, items))


def side_by_side(first: Callable[[], T], second: Callable[[], R]) -> tuple[T, R]:
    """The results of two calls, of which `first` runs in this thread.

    Each gets half the cores for OpenMP, whose threads spin while they wait, and so must not outnumber the cores.
    """
    from threadpoolctl import ThreadpoolController

    openmp = ThreadpoolController().select(user_api="openmp")
    share = max(1, min([cores(), *(library["num_threads"] for library in openmp.info())]) // 2)

    def limited(work: Callable[[], R]) -> R:
        openmp.limit(limits=share)  # for this thread alone, which ends with the work
        return work()

    with ThreadPoolExecutor(1) as thread, openmp.limit(limits=share):
        other = thread.submit(limited, second)
        return first(), other.result()
