"""Tuning the garbage collector, in a process that is Forewarn's own: a command, or an Airflow task."""

import atexit
import gc


def tune_gc() -> None:
    """Collect less often. The libraries make millions of lasting objects on import, and scanning them takes seconds."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
