"""Timing, and the rows of the table."""

import os
import platform
import time
from dataclasses import dataclass
from pathlib import Path


class NoData(Exception):
    """The benchmark needs real machine data that is not here."""


@dataclass
class Result:
    what: str
    ours: str
    theirs: str
    result: str = ""
    target: str = ""
    met: bool = True

    def __str__(self):
        cells = [self.what, self.ours, self.theirs, self.result, self.target + " **missed**" * (not self.met)]
        return f"| {' | '.join(cells)} |"


def timed(work, repeats=1):
    """The fastest of some runs, in seconds, and what the last one returned."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        value = work()
        times.append(time.perf_counter() - start)
    return min(times), value


def faster(what, ours, theirs, floor, name="stock PyTorch"):
    ratio = theirs / ours
    return Result(what, _spell(ours), f"{name}: {_spell(theirs)}", f"{ratio:.1f}x", f"{floor}x", ratio >= floor)


def at_least(what, value, floor, beside="", digits=3):
    return Result(what, f"{value:.{digits}f}", beside, "", f"at least {floor:.{digits}f}", value >= floor)


def at_most(what, value, ceiling, beside="", digits=2):
    return Result(what, f"{value:.{digits}f}", beside, "", f"at most {ceiling:g}", value <= ceiling)


def hardware():
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if "model name" in line] if info.exists() else []
    processor = names[0].partition(":")[2].strip() if names else platform.machine()
    return f"{os.cpu_count()} cores of {processor}, Python {platform.python_version()}"


def _spell(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{seconds * 1000:.3g} ms"
