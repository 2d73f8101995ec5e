"""Made-up events and machines, for the tests of forecasters."""

import numpy as np
import pandas as pd

from forewarn.labels import Intervals, fault_codes
from plants import MINUTE, make_plant, plain_rows


def labelled_with(onsets, steps, horizon=5, min_lead=1, running=None):
    """Rows without sensors, a minute apart. `steps` are their steps, or their count."""
    rows = plain_rows(range(steps) if isinstance(steps, int) else steps)
    times = np.array(onsets, np.int64) * MINUTE
    running = np.ones(len(rows), bool) if running is None else running
    return fault_codes(rows, Intervals(times, times), running, horizon=horizon, merge_within=horizon, min_lead=min_lead)


def filter_machine(rows=6000, events=40, ramp=8, every="10min", seed=0, scares=0):
    """A filter whose pressure drop `dp` climbs for `ramp` steps before each alarm. Returns its readings and alarms.

    In a scare it climbs too, but not as far, and no alarm follows.
    """
    random = np.random.default_rng(seed)
    times, spacing = pd.date_range("2026-02-02", periods=rows, freq=every), rows // (events + scares + 1)
    peaks = spacing * np.arange(1, events + scares + 1) + random.integers(spacing // 4, size=events + scares)
    is_alarm, dp = random.permutation(len(peaks)) < events, random.normal(50, 1, rows)
    for peak, alarms in zip(peaks, is_alarm, strict=True):
        dp[peak - ramp : peak] += np.linspace(0, random.uniform(*((9, 15) if alarms else (5, 13))), ramp)
    readings = pd.DataFrame({"timestamp": times, "dp": dp.round(2), "air": random.normal(20, 1, rows).round(2)})
    return readings, pd.DataFrame({"timestamp": times[peaks[is_alarm]], "code": 7})


def filter_plant(folder, readings, alarms, every="10min", machine=None, top=None, **keys):
    """A plant with the model `m.a.7`."""
    folder.mkdir(parents=True, exist_ok=True)
    readings.to_csv(folder / "data.csv", index=False)
    alarms.to_csv(folder / "alarms.csv", index=False)
    detector = {"kind": "fault_codes", "codes": [7], "horizon": 6, "candidates": ["threshold"], **keys}
    sources = {"source": {"url": "data.csv"}, "events": {"url": "alarms.csv"}}
    return make_plant(
        folder, {"m": {**sources, "every": every, "detectors": {"a": detector}, **(machine or {})}}, **(top or {})
    )
