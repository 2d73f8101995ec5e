"""Settings for a process that is Forewarn's own: a command, or an Airflow task."""

import atexit
import gc


def tune_gc() -> None:
    """The libraries make millions of lasting objects as they load. Sifting them again and again takes seconds."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
