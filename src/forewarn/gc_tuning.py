"""Tuning the garbage collector, and giving freed memory back."""

import atexit
import ctypes
import gc
import sys


def tune_gc() -> None:
    """Collect less often, in a process that is Forewarn's own: a command, or an Airflow task.

    The libraries make millions of lasting objects on import, and scanning them takes seconds.
    """
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def release_freed_memory() -> None:
    """Give the system what glibc holds on to. It cannot use the holes that small arrays leave for large ones."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
