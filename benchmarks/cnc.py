"""A first night on the real CNC log, with four alarm codes and the default candidates, through the command line."""

from benchmarks.first_release import NAME, forewarn_then
from benchmarks.measure import as_long, at_most
from benchmarks.real import forewarn, real_plant


def run():
    then, now = forewarn_then(real_plant("cnc").root, "run"), forewarn(real_plant("cnc"), "run")
    yield as_long("a first night, 3 million rows and four codes", now, then, NAME, 0.5)
    yield at_most("its peak memory in GB", now.megabytes / 1000, 2)
