"""`kind: anomaly` on the simulated compressor, on seeds that the method was not settled on. It starts with 14 days,
retrains every night, and nobody accepts anything. A fault has its default size. It counts as found if a warning begins
after it and names one of its sensors first."""

import numpy as np

from benchmarks.anomaly import trainer_of
from benchmarks.measure import Result, at_least, at_most
from benchmarks.real import COMPRESSOR, rows_of
from forewarn.simulate.compressor import MINUTES_A_DAY, FouledCooler, WornBearing, compressor
from forewarn.times import DAY
from forewarn_edge.anomaly.warning_policy import stretches

HISTORY, NIGHTS = 14, 60
FAULTS = {"a fouled cooler": FouledCooler, "a worn bearing": WornBearing}


def run(long_seeds=range(100, 103), seeds=range(100, 120)):
    healthy = [len(list(warnings(seed, NIGHTS))) * 7 / NIGHTS for seed in long_seeds]
    yield at_most(f"{NIGHTS} healthy nights: warnings a week, in the worst of {len(healthy)} seeds", max(healthy), 1)
    for name, fault in FAULTS.items():
        delays = [days_to_find(seed, fault(HISTORY + 0.4), nights=1) for seed in seeds]
        yield at_least(
            f"{name}: share of {len(seeds)} seeds found within 14 h", np.isfinite(delays).mean(), 0.9, digits=2
        )
        delays = [days_to_find(seed, fault(HISTORY, creep_days=NIGHTS), NIGHTS) for seed in long_seeds]
        found = ", ".join(f"{delay:.0f}" for delay in delays)
        yield Result(
            f"the same, creeping for {NIGHTS} nights: the day found", found, target="all", met=max(delays) < NIGHTS
        )


def days_to_find(seed, fault, nights):
    found = (day for day, sensors in warnings(seed, nights, [fault]) if sensors[0] in fault.sensors)
    return next((day - fault.start_day for day in found if day >= fault.start_day), np.inf)


def warnings(seed, nights, faults=()):
    """The day on which each warning begins, and its sensors."""
    rows, champion, last = rows_of(compressor(HISTORY + nights, seed, faults=faults)), None, 0
    for day in range(HISTORY, HISTORY + nights):
        tonight, tomorrow = day * MINUTES_A_DAY, (day + 1) * MINUTES_A_DAY
        onnx = champion and champion.onnx
        trainer = trainer_of(rows[:tonight], running_when=COMPRESSOR["running_when"]).continue_from(onnx, None)
        if not trainer.check_trainable():
            challenger = trainer.best(trainer.train_all())
            if trainer.evaluate_gate(challenger, onnx).decision == "promoted":
                champion = challenger.bundle
        scores = champion.score(rows[:tomorrow], tonight)
        for first, after in scores.at[stretches(scores.warning) - [0, 1]].tolist():
            if first > last + 1:
                yield (rows.steps[first] - rows.steps[0]) * rows.every / DAY, champion.explain(rows, first).sensors
            last = after
