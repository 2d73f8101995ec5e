"""Tuning the garbage collector, and giving freed memory back."""

import atexit
import ctypes
import gc
import sys

_M_ARENA_MAX, _ARENAS = -8, 3


def tune_gc() -> None:
    """Collect less often and keep less freed memory, in a process that is Forewarn's own: a command, or a task.

    The libraries make millions of lasting objects on import, and scanning them takes seconds. glibc gives each thread
    an arena of its own, up to eight for each core, and each keeps some of what was freed in it.
    """
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    _glibc("mallopt", _M_ARENA_MAX, _ARENAS)


def release_freed_memory() -> None:
    """Give the system what glibc holds on to. It cannot use the holes that small arrays leave for large ones."""
    _glibc("malloc_trim", 0)


def _glibc(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
