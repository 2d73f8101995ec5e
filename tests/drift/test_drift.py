import numpy as np
import pandas as pd
import pytest

from forewarn.drift.comparison import distance
from forewarn.drift.evidently_report import drifted_sensors
from forewarn.drift.monitor import DriftMonitor
from plants import rows_of, simulated

DAY = 1440


def past_thresholds(comparison):
    """What Evidently says, without its report; a test below holds the two together."""
    reference, today = comparison.profiles
    return [name for name, limit in comparison.thresholds.items() if distance(reference[name], today[name]) >= limit]


def nights(table, days, monitor=None):
    monitor, drifts = monitor or DriftMonitor(), []
    for day in days:
        rows = rows_of(table[: day * DAY])
        monitor.observe(rows, rows.sensors["motor_current"] > 20, past_thresholds)
        drifts.append(monitor.drift)
    return drifts


def spoiled(sensor, change, since=20 * DAY):
    table = simulated(40).copy()
    table.loc[since:, sensor] = change(table.loc[since:, sensor])
    return table


def named(drift):
    return {finding.sensor: finding.symptom for finding in drift.findings}


def test_healthy_nights_are_stable():
    assert {drift.verdict for drift in nights(simulated(40), range(10, 40, 2))} == {"stable"}


def test_among_hundreds_of_healthy_sensors_none_is_called_faulty():
    others = [simulated(11, seed).drop(columns="timestamp").add_suffix(f"_{seed}") for seed in range(1, 10)]
    assert "sensor_fault" not in {
        drift.verdict for drift in nights(pd.concat([simulated(11), *others], axis=1), [9, 10, 11])
    }


def test_a_short_history_is_too_little():
    assert nights(simulated(40), [3])[0].verdict == "too_little_data"


@pytest.mark.parametrize(
    ("sensor", "change", "symptom"),
    [
        ("oil_temperature", lambda values: np.nan, "dead"),
        ("supply_voltage", lambda values: 3301.0, "stuck"),
        ("system_pressure", lambda values: values * 14.5, "rescaled"),
        ("ambient_temperature", lambda values: values * 1.8 + 32, "rescaled"),
        ("cooling_water_out", lambda values: values + 3, "out_of_step"),
    ],
)
def test_a_faulty_sensor_is_named_alone_on_the_first_night(sensor, change, symptom):
    (drift,) = nights(spoiled(sensor, change), [21])
    assert (drift.verdict, named(drift), drift.blocking_sensors) == ("sensor_fault", {sensor: symptom}, [sensor])


def test_a_sensor_that_sticks_in_the_evening_is_named_that_night():
    assert named(nights(spoiled("inlet_flow", lambda values: 71.3, 21 * DAY - 180), [21])[0]) == {"inlet_flow": "stuck"}


def test_a_change_in_operation_is_no_sensor_fault():
    table = simulated(40).copy()
    table[20 * DAY :] = simulated(40, surge_limit=45.0)[20 * DAY :]
    assert nights(table, [23])[0].verdict != "sensor_fault"


def test_creep_is_not_learned_as_normal():
    table = spoiled("supply_voltage", lambda values: values + 0.15 * 18 * np.arange(len(values)) / DAY, 15 * DAY)
    assert any("supply_voltage" in named(drift) for drift in nights(table, range(26, 41, 2)))


def test_a_lasting_fault_is_one_finding_that_holds_for_a_while_and_then_is_normal():
    drifts = nights(spoiled("cooling_water_out", lambda values: values + 3), [21, 22, 27, 36])
    assert [drift.verdict for drift in drifts] == ["sensor_fault"] * 3 + ["stable"]
    assert len({drift.findings[0].found for drift in drifts[:3]}) == 1
    assert [bool(drift.blocking_sensors) for drift in drifts] == [True, True, False, False]


def test_days_that_arrive_together_do_not_hide_a_dead_sensor():
    assert named(nights(spoiled("oil_temperature", lambda values: np.nan), [20, 23])[1]) == {"oil_temperature": "dead"}


def test_an_old_finding_expires_without_a_newer_one():
    table = spoiled("oil_temperature", lambda values: np.nan)
    table.loc[33 * DAY :, "supply_voltage"] = np.nan
    assert nights(table, [21, 34, 35])[-1].blocking_sensors == ["supply_voltage"]


def test_an_accepted_change_is_the_new_normal():
    table, monitor = spoiled("cooling_water_out", lambda values: values + 3), DriftMonitor()
    nights(table, [21], monitor)
    monitor.accept()
    assert [drift.findings for drift in nights(table, [22, 25, 30], monitor)] == [[], [], []]


def test_evidently_measures_the_distance_that_is_calibrated_and_keeps_names_as_text():
    before, now = np.sort(np.random.default_rng(0).normal([[0], [1]], 1, (2, 200)))
    names, limit = ["</script><script>alert(1)", "flow"], distance(before, now)
    thresholds = dict(zip(names, [limit * 0.999, limit * 1.001], strict=True))
    drifted, html = drifted_sensors(dict.fromkeys(names, before), dict.fromkeys(names, now), thresholds)
    assert drifted == names[:1]
    assert "<script>alert" not in html
