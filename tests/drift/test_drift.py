import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forewarn.drift import evidently_report
from forewarn.drift.evidently_report import drifted_sensors, evidently_page
from forewarn.drift.monitor import DriftMonitor, Observation
from forewarn.drift.running import with_false_stop
from forewarn.drift.set_points import is_set_point
from forewarn.drift.traces import change_point
from plants import plain_rows, rows_of, simulated

DAY, HOSTILE = 1440, "</script><script>alert(1)"


def past_thresholds(comparison):
    """What Evidently says, without its import; a test below holds the two together."""
    return [name for name, limit in comparison.thresholds.items() if comparison.distances[name] >= limit]


def observe(monitor, table):
    rows = rows_of(table)
    return monitor.observe(Observation(rows, rows.sensors["motor_current"] > 20), past_thresholds)


def nights(table, days, monitor=None):
    monitor, drifts = monitor or DriftMonitor(), []
    for day in days:
        observe(monitor, table[: day * DAY])
        drifts.append(monitor.drift)
    return drifts


def time_of(row):
    return simulated(40)["timestamp"][row].value


def spoiled(sensor, change, since=20 * DAY):
    table = simulated(40).copy()
    table.loc[since:, sensor] = change(table.loc[since:, sensor])
    return table


def named(drift):
    return {finding.sensor: finding.symptom for finding in drift.findings}


def test_healthy_nights_are_stable():
    assert {drift.verdict for drift in nights(simulated(40), range(10, 40, 2))} == {"stable"}


def test_the_first_weekends_of_a_young_plant_are_no_drift():
    assert [drift.findings for drift in nights(simulated(40), range(6, 17))] == [[]] * 11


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
    findings = [each for drift in nights(table, range(26, 41, 2)) for each in drift.findings]
    starts = [each.since for each in findings if each.sensor == "supply_voltage"]
    assert abs(starts[0] - time_of(15 * DAY)) <= 3 * 86_400e9


@pytest.mark.parametrize("change", [lambda values: values + 3, lambda values: np.nan, lambda values: 31.0])
def test_a_lasting_fault_is_one_finding_that_holds_for_a_while_and_never_becomes_normal(change):
    drifts = nights(spoiled("cooling_water_out", change), [21, 22, 27, 36, 40])
    assert [drift.verdict for drift in drifts] == ["sensor_fault"] * 5
    assert len({(drift.findings[0].found, drift.findings[0].since) for drift in drifts}) == 1
    assert [bool(drift.blocking_sensors) for drift in drifts] == [True, True, False, False, False]


def test_a_sensor_that_has_been_dead_for_longer_than_the_look_back_is_still_dead():
    monitor, table = DriftMonitor(), spoiled("oil_temperature", lambda values: np.nan)
    (first,) = nights(table, [21], monitor)
    observe(monitor, table[30 * DAY :].drop(columns="oil_temperature"))
    assert (named(monitor.drift), monitor.drift.findings[0].since) == ({"oil_temperature": "dead"}, time_of(20 * DAY))
    assert monitor.drift.findings[0].trace == first.findings[0].trace


@pytest.mark.parametrize("days", [[15, 16, 17], [17]])
def test_a_stuck_sensor_has_its_true_start_and_length_even_if_its_days_arrive_together(days):
    start = 14 * DAY + 14 * 60
    (finding,) = nights(spoiled("supply_voltage", lambda values: 3301.5, start), days)[-1].findings
    assert (finding.since, finding.sentence) == (time_of(start), "`supply_voltage` has been stuck at 3301.5 for 58 h.")
    assert finding.trace.start <= finding.since - 12 * 3600e9 and finding.trace.low[-1] == 3301.5


@pytest.mark.parametrize(
    ("sensor", "change"),
    [("system_pressure", lambda values: values * 14.5), ("cooling_water_out", lambda values: values + 3)],
)
def test_the_start_of_a_wrong_scale_or_an_offset_is_found_within_minutes(sensor, change):
    start = 15 * DAY + 5 * 60
    (finding,) = nights(spoiled(sensor, change, start), [16])[0].findings
    assert abs(finding.since - time_of(start)) <= 10 * 60e9


@pytest.mark.parametrize("value", [np.nan, 3301.5])
def test_a_sensor_that_is_mended_at_noon_is_clear_that_night_and_is_caught_when_it_fails_again(value):
    table = simulated(40).copy()
    table.loc[15 * DAY : 17 * DAY + 720, "supply_voltage"] = value
    table.loc[22 * DAY + 720 :, "supply_voltage"] = value
    drifts = nights(table, [16, 17, 18, 19, 22, 23])
    assert [[each.since for each in drift.findings] for drift in drifts] == [
        [time_of(15 * DAY)], [time_of(15 * DAY)], [], [], [], [time_of(22 * DAY + 720)]
    ]  # fmt: skip


def test_a_change_in_the_machine_becomes_normal_after_two_weeks():
    table = spoiled("ambient_temperature", lambda values: values + 12)[
        ["timestamp", "motor_current", "ambient_temperature"]
    ]
    assert [drift.verdict for drift in nights(table, [21, 30, 36])] == ["changed", "changed", "stable"]


def test_an_accepted_dead_sensor_is_left_alone_until_it_has_worked_again():
    table, monitor = simulated(40).copy(), DriftMonitor()
    table.loc[16 * DAY - 200 : 18 * DAY, "oil_temperature"] = np.nan
    table.loc[22 * DAY :, "oil_temperature"] = np.nan
    assert nights(table, [16], monitor)[0].findings
    monitor.accept()
    assert [bool(drift.findings) for drift in nights(table, [17, 18, 19, 23], monitor)] == [False, False, False, True]


def test_a_stopped_machine_keeps_its_findings_and_says_since_when_it_was_not_checked():
    table = spoiled("oil_temperature", lambda values: np.nan, 15 * DAY)
    table.loc[16 * DAY :, "motor_current"] = 0
    drift = nights(table, [16, 22])[1]
    assert (named(drift), drift.stopped_since) == ({"oil_temperature": "dead"}, time_of(16 * DAY - 1))
    assert drift.stopped_days >= 6


@pytest.mark.parametrize(("day", "is_false"), [(16, True), (13, False)])
def test_a_running_when_sensor_that_sticks_at_zero_does_not_pass_for_a_stop(day, is_false):
    """The simulated machine really stops on day 13 or 14."""
    until = day * DAY + (1000 if is_false else int(np.argmax(simulated(40)["motor_current"][day * DAY :] <= 20)) + 600)
    table = spoiled("motor_current", lambda values: 0, until - 600)[:until]
    rows, monitor = rows_of(table), DriftMonitor()
    running = with_false_stop(rows, rows.sensors["motor_current"] > 20, "motor_current")
    monitor.observe(Observation(rows, running), past_thresholds)
    assert (running[-1], named(monitor.drift).get("motor_current")) == (is_false, "stuck" if is_false else None)


def with_jobs(table):
    """A program number and an override that are set anew every few hours, and an axis that mostly rests."""
    random = np.random.default_rng(0)
    job = np.cumsum(random.random(len(table)) < 1 / 200)
    axis = np.where(random.random(len(table)) < 0.03, random.normal(0, 50, len(table)), 0)
    return table.assign(program=700 + job % 9, override=random.choice([80, 100, 120], job.max() + 1)[job], axis=axis)


def test_a_new_job_is_not_drift_but_a_lasting_change_and_a_fault_beside_it_are():
    table = with_jobs(simulated(40))
    table.loc[22 * DAY :, ["program", "override"]] = 14, 200
    table.loc[22 * DAY :, "axis"] = table.loc[22 * DAY :, "axis"].replace(0, 25)
    table.loc[25 * DAY :, "oil_temperature"] = np.nan
    drifts = nights(table, [22, 23, 24, 25, 26])
    assert drifts[0].set_points == ["program", "override"]
    assert [list(named(drift)) for drift in drifts] == [[], [], [], ["axis"], ["oil_temperature", "axis"]]
    assert abs(drifts[3].findings[0].since - time_of(22 * DAY)) < 3600e9


def test_a_coarse_sensor_that_holds_still_at_weekends_is_stuck_when_it_does_so_at_work():
    works, random = np.arange(17 * DAY) // DAY % 7 < 5, np.random.default_rng(0)
    load, level = (pd.Series(random.integers(1, 9, len(works))).where(works).ffill().to_numpy() for _ in range(2))
    level = np.where(np.arange(len(works)) < 16 * DAY, level, 4)
    verdicts = []
    for days in (14, 17):
        rows, monitor = (
            plain_rows(range(days * DAY), load=load[: days * DAY], level=level[: days * DAY]),
            DriftMonitor(),
        )
        monitor.observe(Observation(rows, np.ones(len(rows), bool)), past_thresholds)
        verdicts.append({each.sensor: each.symptom for each in monitor.drift.findings if each.is_outage})
    assert verdicts == [{}, {"level": "stuck"}]


def test_coarse_slow_and_resting_sensors_are_no_set_points():
    table = simulated(40)
    coarse = table["ambient_temperature"].rolling(120, min_periods=1).mean().round()
    polled = (table["supply_voltage"] * 10).round().where(table.index % 30 == 0).ffill()
    assert not any(is_set_point(values.to_numpy()) for values in [coarse, polled, *map(table.get, table.columns[1:])])


@pytest.mark.parametrize(("pressure_swings", "expected"), [(True, {"flow": "stuck"}), (False, {})])
def test_a_meter_at_zero_is_stuck_only_if_the_machine_works(pressure_swings, expected):
    flow, pressure = np.random.default_rng(0).normal([[50], [6]], 1, (2, 4 * DAY))
    flow[3 * DAY :] = 0
    if not pressure_swings:
        pressure[3 * DAY :] = 6 + pressure[3 * DAY :] / 100
    rows, monitor = plain_rows(range(4 * DAY), flow=flow, pressure=pressure), DriftMonitor()
    monitor.observe(Observation(rows, np.ones(len(rows), bool)), past_thresholds)
    assert named(monitor.drift) == expected


@given(st.integers(1, 299), st.floats(8, 1e6) | st.floats(-1e6, -8), st.integers(0, 99))
def test_the_change_point_of_a_clear_step_is_the_step(at, size, seed):
    values = np.random.default_rng(seed).uniform(-1, 1, 300) + size * (np.arange(300) >= at)
    assert change_point(np.arange(300), values) == at


def test_the_state_of_format_1_opens_and_its_stuck_sensor_gets_its_true_start(tmp_path):
    found = time_of(16 * DAY - 1)
    finding = {"sensor": "supply_voltage", "symptom": "stuck", "sentence": "x", "found": found, "trend": [1]}
    drift = {"verdict": "sensor_fault", "findings": [finding], "holding": ["supply_voltage"], "report": None}
    path = tmp_path / "c1.json"
    path.write_text(json.dumps({"format": 1, "normal_since": 0, "fingerprint": "a", "newest": found, "drift": drift}))
    monitor = DriftMonitor.load(path)
    assert monitor.drift.blocking_sensors == ["supply_voltage"]
    (finding,) = nights(spoiled("supply_voltage", lambda values: 3301.5, 15 * DAY + 60), [17], monitor)[0].findings
    assert (finding.since, finding.found) == (time_of(15 * DAY + 60), time_of(16 * DAY - 1))
    monitor.save(path)
    assert DriftMonitor.load(path).format == 2


def test_days_that_arrive_together_do_not_hide_a_dead_sensor():
    assert named(nights(spoiled("oil_temperature", lambda values: np.nan), [20, 23])[1]) == {"oil_temperature": "dead"}


def test_only_a_recent_fault_holds_promotions():
    table = spoiled("oil_temperature", lambda values: np.nan)
    table.loc[33 * DAY :, "supply_voltage"] = np.nan
    assert nights(table, [21, 34, 35])[-1].blocking_sensors == ["supply_voltage"]


def test_accepting_one_sensor_leaves_the_fault_of_another():
    table, monitor = spoiled("cooling_water_out", lambda values: values + 3), DriftMonitor()
    table.loc[20 * DAY :, "system_pressure"] *= 14.5
    assert len(nights(table, [21], monitor)[0].findings) == 2
    monitor.accept(["cooling_water_out"])
    assert [named(drift) for drift in [monitor.drift, *nights(table, [22, 23], monitor)]] == [
        {"system_pressure": "rescaled"}
    ] * 3
    monitor.accept()
    assert nights(table, [24], monitor)[0].findings == []


def test_an_accepted_change_is_the_new_normal():
    table, monitor = spoiled("cooling_water_out", lambda values: values + 3), DriftMonitor()
    nights(table, [21], monitor)
    monitor.accept()
    assert [drift.findings for drift in nights(table, [22, 25, 30], monitor)] == [[], [], []]


@pytest.fixture(scope="module")
def troubled():
    """A comparison with three findings, one of them on a sensor with a hostile name."""
    table = spoiled("system_pressure", lambda values: values * 14.5, 10 * DAY)[: 11 * DAY].copy()
    table.loc[10 * DAY :, ["supply_voltage", "oil_temperature"]] = 3301.5, np.nan
    table = table.rename(columns={"system_pressure": HOSTILE})
    monitor = DriftMonitor()
    return observe(
        monitor, table[["timestamp", "motor_current", HOSTILE, "supply_voltage", "oil_temperature"]]
    ), monitor


@pytest.mark.parametrize(("factor", "is_drifted"), [(0.97, True), (1.03, False)])
def test_evidently_measures_the_distance_that_is_calibrated(troubled, factor, is_drifted):
    comparison = replace(troubled[0])
    comparison.thresholds.update({name: factor * distance for name, distance in comparison.distances.items()})
    assert drifted_sensors(comparison) == (list(comparison.distances) if is_drifted else [])


def test_evidently_is_not_run_on_a_quiet_night(monkeypatch):
    monkeypatch.setattr(evidently_report, "_run", None)
    assert drifted_sensors(observe(DriftMonitor(), simulated(40)[: 16 * DAY])) == []


def test_evidently_shows_only_the_findings_never_denies_one_and_keeps_names_as_text(troubled):
    comparison, monitor = troubled
    assert named(monitor.drift) == {"supply_voltage": "stuck", "oil_temperature": "dead", HOSTILE: "rescaled"}
    page = evidently_page(comparison, monitor.drift.findings)
    assert "supply_voltage" in page and "oil_temperature" in page and "motor_current" not in page
    assert "Data drift detected" in page and "drift not detected" not in page and "<script>alert" not in page
