"""What an anomaly model finds, what it takes as normal, and how it explains a warning."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forewarn_edge.anomaly.warning_policy import stretches
from plants import rows_of
from pumps import A_DAY, EVERY, a_night, during, pump, warned

RUNNING = {"running_when": {"sensor": "flow", "above": 5}}


@cache
def champion():
    return a_night(pump(14), machine=RUNNING)[1]


def explained(table, day):
    return champion().explain(rows_of(table, EVERY), int(day * A_DAY))


def test_shifts_load_changes_and_a_wandering_sensor_stay_within_the_budget():
    assert len(stretches(warned(champion(), pump(42), 14))) <= 4


def test_a_broken_relation_is_found_although_the_sensor_stays_in_its_range():
    table = pump(16)
    healthy, fault = table["current"].copy(), during(table, 15, 15.2)
    table.loc[fault, "current"] += 3  # at night, when the load is low
    assert table["current"][fault].max() < healthy.max()
    assert warned(champion(), table, 14)[fault].mean() > 0.9
    (departure,) = (explanation := explained(table, 15.05)).departures
    assert (departure.sensor, explanation.cause) == ("current", "unknown")
    assert departure.actual - departure.expected == pytest.approx(3, abs=0.4)


@pytest.mark.parametrize(
    ("change", "sensors", "cause", "words"),
    [
        ({"vibration": lambda x: x + 1}, ["vibration"], "unknown", "where 3.0 was expected"),
        ({"vibration": lambda x: 3 + 5 * (x - 3)}, ["vibration"], "unknown", ""),
        ({"vibration": lambda x: 3.0}, ["vibration"], "sensor", "stood still"),
        ({"oil": lambda x: x + 800}, ["oil"], "sensor", "failed sensor"),
        ({"oil": lambda x: x + 6, "vibration": lambda x: x + 1}, ["oil", "vibration"], "process", "Several sensors"),
    ],
)
def test_a_warning_names_the_sensors_and_tells_a_failed_one_from_a_change(change, sensors, cause, words):
    table = pump(16)
    for sensor, changed in change.items():
        table.loc[during(table, 15), sensor] = changed(table[sensor][during(table, 15)])
    warning, explanation = warned(champion(), table, 14), explained(table, 15.5)
    assert not warning[during(table, 14, 15)].any()
    assert len(stretches(warning)) == 1
    assert (sorted(explanation.sensors), explanation.cause) == (sensors, cause)
    assert words in str(explanation)


def test_a_long_anomaly_is_one_warning_through_stops_and_gaps():
    table = pump(20)
    table.loc[during(table, 15), "oil"] += 3
    table.loc[during(table, 16, 16.3), ["flow", "current"]] = 0
    rows = rows_of(table[~during(table, 18, 18.5)], EVERY)
    assert len(stretches(champion().score(rows, 14 * A_DAY).warning)) == 1


@pytest.mark.parametrize("row", [5 * A_DAY, 15 * A_DAY])
def test_one_absurd_reading_neither_blinds_the_model_nor_spoils_later_scores(row):
    table = pump(18)
    table.loc[row, "vibration"] = 1e25
    table.loc[during(table, 17), "vibration"] += 1
    warning = warned(a_night(table[: 14 * A_DAY])[1], table, 14)
    assert not warning[during(table, 15.2, 17)].any()
    assert warning[during(table, 17.3)].all()


def test_a_sensor_that_was_fitted_lately_is_judged_with_caution():
    table = pump(14)
    table.loc[~during(table, 7.3), "vibration"] = np.nan
    assert not warned(a_night(table[: 10 * A_DAY])[1], table, 10).any()


def test_start_ups_are_normal():
    table = pump(28)
    minute = (table["timestamp"].dt.hour * 60 + table["timestamp"].dt.minute).to_numpy()
    table.loc[minute < 360, ["flow", "current"]] = 0
    table["oil"] -= 15 * np.exp(-np.maximum(minute - 360, 0) / 20)
    bundle = a_night(table[: 14 * A_DAY], machine=RUNNING)[1]
    assert len(stretches(warned(bundle, table, 14))) <= 2


def test_a_missing_sensor_raises_no_warning_and_hides_no_fault_elsewhere():
    table = pump(17)
    table.loc[during(table, 14.5), "air"] = np.nan
    table.loc[during(table, 16), "vibration"] += 1
    warning = warned(champion(), table, 14)
    assert not warning[during(table, 14, 16)].any()
    assert warning[during(table, 16.1)].all()


def test_a_few_bad_stretches_in_the_history_are_not_learned():
    table = pump(30)
    for day in 4, 11, 19, 29:
        table.loc[during(table, day, day + 0.4), "current"] += 4
    bundle = a_night(table[: 28 * A_DAY])[1]
    assert warned(bundle, table, 28)[during(table, 29, 29.4)].mean() > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_a_hundred_rows_give_a_cautious_model_that_says_how_little_it_has_seen(seed):
    table = pump(2, seed)
    result, bundle = a_night(table[:100])
    assert result.decision == "promoted"
    assert "only 100 rows (8.3 h)" in result.reason
    assert warned(bundle, table, 0.4).mean() < 0.2
    table.loc[during(table, 1), "vibration"] += 5
    assert warned(bundle, table, 0.4)[during(table, 1.05)].all()
    assert "99 rows" in a_night(table[:99])[0].reason


def test_a_constant_sensor_is_watched_and_a_counter_is_not():
    table = pump(5).assign(valve=1.0, hours=np.arange(5 * A_DAY) / 12)
    table.loc[during(table, 4.5), "valve"] = 0
    bundle = a_night(table[: 4 * A_DAY])[1]
    assert "hours" not in bundle.sensors
    warning = warned(bundle, table, 4)
    assert warning[during(table, 4.55)].all()
    assert not warning[during(table, 4, 4.5)].any()


@settings(max_examples=15, deadline=None, derandomize=True)
@given(seed=st.integers(0, 99), first=st.integers(0, 900), count=st.integers(1, 200))
def test_a_rows_score_depends_on_no_later_row_and_not_on_where_scoring_begins(seed, first, count):
    table, random = pump(4, seed), np.random.default_rng(seed)
    for column, value in ("oil", 60), ("flow", 0), ("air", np.nan):
        start = random.integers(len(table))
        table.loc[start : start + random.integers(200), column] = value
    rows = rows_of(table.drop(index=range(gap := random.integers(1000), gap + 30)), EVERY)
    whole, part = champion().score(rows), champion().score(rows[: first + count], first)
    same = np.isin(whole.at, part.at)
    np.testing.assert_allclose(part.score, whole.score[same], rtol=1e-5, atol=1e-6)
    assert part.warning.tolist() == whole.warning[same].tolist()
