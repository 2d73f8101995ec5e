"""A machine that works in cycles, and stands still at night and at weekends."""

import numpy as np
import pytest

from forewarn.drift.monitor import DriftMonitor, Observation
from plants import MINUTE, plain_rows

DAY = 1440


def press(days, stopped=()):
    """It works from 06:00 to 18:00. At rest its flow meter reads exactly zero."""
    minutes, random = np.arange(days * DAY), np.random.default_rng(0)
    works = (minutes % DAY >= 360) & (minutes % DAY < 1080) & ~np.isin(minutes // DAY, stopped)
    flow = works * random.uniform(5, 160, len(minutes))
    return {"flow": flow, "pressure": 3.5 - flow / 400 + random.normal(0, 0.003, len(minutes))}


def nights(sensors, days, monitor=None):
    monitor, drifts = monitor or DriftMonitor(), []
    for day in days:
        rows = plain_rows(range(day * DAY), **{name: values[: day * DAY] for name, values in sensors.items()})
        no_cycles = plain_rows([], **{"mean flow": []})
        monitor.observe(Observation(rows, np.ones(len(rows), bool), lambda rows=no_cycles: rows, list(sensors)), list)
        drifts.append(monitor.drift)
    return drifts


def test_a_weekend_is_a_stop_and_no_fault():
    drifts = nights(press(8, stopped=[5, 6]), [5, 6, 7, 8])
    assert [(drift.findings, drift.stopped_since is not None) for drift in drifts] == [
        ([], stopped) for stopped in (False, True, True, False)
    ]


@pytest.mark.parametrize(
    ("spoil", "symptom"),
    [
        (lambda values: 12.5, "stuck"),
        (lambda values: np.nan, "dead"),
        (lambda values: values * 14.5, "rescaled"),
        (lambda values: values / 14.5, "rescaled"),
    ],
)
def test_a_wrong_meter_is_found_after_a_weekend_and_stays_until_it_is_mended(spoil, symptom):
    sensors = press(12, stopped=[5, 6])
    sensors["flow"][7 * DAY : 11 * DAY] = spoil(sensors["flow"][7 * DAY : 11 * DAY])
    *faulty, mended = nights(sensors, range(8, 13))
    found = {(each.sensor, each.symptom, each.since) for drift in faulty for each in drift.findings}
    assert all(drift.findings for drift in faulty) and mended.findings == []
    ((sensor, named, since),) = found
    assert (sensor, named) == ("flow", symptom) and 7 * DAY <= since / MINUTE <= 7 * DAY + 370


@pytest.mark.parametrize("spoil", [lambda values: 12.5, lambda values: values * 14.5])
def test_a_fault_that_outlasted_the_good_days_is_not_what_a_mended_meter_is_held_to(spoil):
    sensors = press(10)
    sensors["flow"][2 * DAY : 8 * DAY] = spoil(sensors["flow"][2 * DAY : 8 * DAY])
    assert [bool(drift.findings) for drift in nights(sensors, range(3, 11))] == [True] * 6 + [False] * 2


def test_an_accepted_scale_is_the_usual_one():
    sensors, monitor = press(10), DriftMonitor()
    sensors["flow"][5 * DAY :] *= 14.5
    assert nights(sensors, [6], monitor)[0].findings
    monitor.accept()
    assert [drift.findings for drift in nights(sensors, [7, 8, 10], monitor)] == [[], [], []]
