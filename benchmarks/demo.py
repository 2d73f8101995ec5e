"""`forewarn demo`, once it is installed."""

from benchmarks.first_release import NAME, forewarn_then
from benchmarks.measure import as_long, command
from benchmarks.real import scratch


def run():
    then, now = forewarn_then(scratch(), "demo"), command(scratch(), "-m", "forewarn", "demo")
    yield as_long("the demo", now, then, NAME, 0.67)
