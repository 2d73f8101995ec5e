"""Time and memory, and the rows of the table. Memory is read from Linux's /proc."""

import os
import platform
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

# A child's peak starts at its parent's size, so a small process stands between. A command may be several processes.
_PEAK = """import contextlib, psutil, resource, sys
child, peak = psutil.Popen(sys.argv[1:]), 0
while child.returncode is None:
    with contextlib.suppress(psutil.Error):
        peak = max(peak, sum(each.memory_info().rss for each in [child, *child.children(recursive=True)]) // 1024)
    with contextlib.suppress(psutil.TimeoutExpired):
        child.wait(0.25)
print(max(peak, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))
sys.exit(child.returncode)"""


class NoData(Exception):
    """The benchmark needs real machine data that is not here."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    """The peak of a command with all its processes, or what a call adds to its process at its peak."""

    def per(self, count):
        return Cost(self.seconds / count, self.megabytes)

    def __str__(self):
        return f"{self.seconds:.3g} s" if self.seconds >= 0.1 else f"{self.seconds * 1000:.3g} ms"


@dataclass
class Result:
    what: str
    ours: str
    theirs: str = ""
    ratio: str = ""
    memory: str = ""
    target: str = ""
    met: bool = True

    @property
    def cells(self):
        return [
            self.what,
            self.ours,
            self.theirs,
            self.ratio,
            self.memory,
            self.target + ", **missed**" * (not self.met),
        ]


def timed(work, repeats=1):
    """The cost of the fastest of some calls, and what the last one returned."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, times = _peak(), []
    for _ in range(repeats):
        start = time.perf_counter()
        value = work()
        times.append(time.perf_counter() - start)
    return Cost(min(times), max(0, _peak() - before)), value


def command(folder, *arguments, env=None):
    """The cost of a new Python process."""
    launcher = [sys.executable, "-c", _PEAK, sys.executable, *map(str, arguments)]
    cost, done = timed(lambda: subprocess.run(launcher, cwd=folder, env=env, capture_output=True, text=True))
    assert done.returncode == 0, done.stdout + done.stderr
    return Cost(cost.seconds, int(done.stdout.split()[-1]) * 1024 / 1e6)


def mean(costs):
    return Cost(sum(cost.seconds for cost in costs) / len(costs), max(cost.megabytes for cost in costs))


def faster(what, ours, theirs, floor=None, name="stock PyTorch"):
    ratio, target = theirs.seconds / ours.seconds, f"{floor}x faster" if floor else ""
    return Result(
        what,
        str(ours),
        f"{name}: {theirs}",
        f"{ratio:.1f}x faster",
        _memory(ours, theirs),
        target,
        ratio >= (floor or 0),
    )


def as_long(what, cost, base, name, ceiling=None):
    ratio, target = cost.seconds / base.seconds, f"at most {ceiling:g}x" if ceiling else ""
    return Result(
        what,
        str(cost),
        f"{name}: {base}",
        f"{ratio:.2f}x as long",
        _memory(cost, base),
        target,
        ratio <= (ceiling or ratio),
    )


def at_least(what, value, floor, beside="", digits=3):
    return Result(what, f"{value:.{digits}f}", beside, target=f"at least {floor:.{digits}f}", met=value >= floor)


def at_most(what, value, ceiling, beside="", digits=2):
    return Result(what, f"{value:.{digits}f}", beside, target=f"at most {ceiling:g}", met=value <= ceiling)


def hardware():
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name = processor[1] if processor else platform.machine()
    return f"{os.cpu_count()} cores of {name}, Python {platform.python_version()}"


def _peak():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def _memory(*costs):
    return " / ".join(f"{cost.megabytes:,.0f}" for cost in costs) if any(cost.megabytes >= 1 for cost in costs) else ""
