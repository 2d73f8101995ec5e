"""Files that overlap, roll, grow or move: what replaces what, and what the report says."""

import shutil

import numpy as np
import pandas as pd
import pytest

from forewarn.commands.files import forget
from forewarn.stores import archive_of, open_snapshot
from logger import DAY, START, assert_holds, logger_plant, readings, reconfigured, restamped, save
from plants import exported, intake, make_plant, night


def take(plant, table, name="latest.csv"):
    save(plant, table, name)
    return intake(plant)


def changes_of_tags(first, last, *others):
    """`p` every 20 seconds, and some records of other tags."""
    times = pd.date_range(first, last, freq="20s")
    table = pd.DataFrame({"timestamp": times, "name": "p", "value": np.sin((times - START).total_seconds()).round(5)})
    others = pd.DataFrame([(pd.Timestamp(time), *rest) for time, *rest in others], columns=table.columns)
    return pd.concat([table, others]).sort_values("timestamp", kind="stable")


def logged_days(plant):
    return pd.to_datetime(open_snapshot(plant).label_records("m")["time"].to_numpy()).day.tolist()


def test_a_rolling_export_that_starts_within_a_step_keeps_the_change_just_before(tmp_path):
    plant = logger_plant(tmp_path, layout="long")
    set_points = [("2026-03-01 00:00", "set", 1), ("2026-03-01 06:00:10", "set", 2), ("2026-03-01 17:00", "set", 3)]
    take(plant, changes_of_tags("2026-03-01 00:00", "2026-03-01 12:00", *set_points[:2]))
    take(plant, changes_of_tags("2026-03-01 06:00:40", "2026-03-01 18:00", set_points[2]))
    assert exported(plant)["set"].value_counts().to_dict() == {1: 361, 2: 659, 3: 61}


def test_an_outage_in_a_rolling_export_costs_no_reading_that_had_arrived(tmp_path):
    plant = logger_plant(tmp_path)
    take(plant, readings(0, 5))
    outage = readings(1, 5).astype({"p": object})
    outage.loc[[*range(600), *range(DAY, DAY + 100)], "p"] = "I/O Timeout"
    take(plant, outage)
    assert_holds(plant, readings(0, 6))


def test_a_rolling_export_that_swaps_a_column_keeps_the_old_ones_readings(tmp_path):
    plant = logger_plant(tmp_path)
    take(plant, readings(0, 5))
    assert take(plant, readings(1, 5).drop(columns="p").assign(r=1.5)).problems_of("m") == []
    assert exported(plant).count().to_dict() == {"p": 5 * DAY, "q": 6 * DAY, "r": 5 * DAY}


def test_a_rolling_export_sorted_by_tag_may_be_read_half_written(tmp_path):
    plant = logger_plant(tmp_path, layout="long", name="variable")
    for day, rows in [(0, None), (1, 4 * DAY + 60), (2, None)]:
        take(plant, readings(day, 4).drop(columns="unit").melt("timestamp")[:rows])
    assert_holds(plant, readings(0, 6))


def test_an_old_set_point_in_each_days_export_removes_nothing(tmp_path):
    plant = logger_plant(tmp_path, layout="long")
    for day in ("2026-03-01", "2026-03-02", "2026-03-03"):
        assert take(plant, changes_of_tags(day, f"{day} 23:59", ("2026-03-01", "set", 1))).problems_of("m") == []
    assert len(exported(plant)) == 3 * DAY


def test_an_alarm_that_is_still_on_in_each_days_log_removes_no_other(tmp_path):
    plant = make_plant(
        logger_plant(tmp_path).root, {"m": {"source": {"url": "in/*.csv"}, "events": {"url": "log.csv"}}}
    )
    for day in (2, 3, 4):
        (plant.root / "log.csv").write_text(f"timestamp,code\n2026-03-01 08:00,1\n2026-03-0{day} 08:00,2\n")
        take(plant, readings(0, 4))
    assert logged_days(plant) == [1, 2, 3, 4]


def test_two_days_of_a_switch_are_not_taken_for_one_day_with_corrected_times(tmp_path):
    plant = logger_plant(tmp_path, layout="long")
    for day in ("2026-03-01", "2026-03-02"):
        take(plant, pd.DataFrame({"timestamp": [f"{day} 06:00", f"{day} 14:00"], "name": "on", "value": [1, 0]}))
    assert set(exported(plant).index.day) == {1, 2}


@pytest.mark.parametrize("lose_results", [False, True])
def test_a_correction_in_its_own_file_outlasts_the_growth_of_the_corrected_one(tmp_path, lose_results):
    plant, month = logger_plant(tmp_path), readings(0, 3)
    take(plant, month[:DAY], "march.csv")
    take(plant, month[DAY - 30 : DAY + 30].assign(p=99.5), "fix.csv")
    take(plant, month[: 2 * DAY], "march.csv")
    if lose_results:
        plant = reconfigured(plant, machines={"m": {"source": {"url": "in/*.csv"}, "ignore": ["unit"]}})
    take(plant, month, "march.csv")
    month.loc[DAY - 30 : DAY - 1, "p"] = 99.5  # its later rows came after the correction
    assert_holds(plant, month)


def test_the_advice_on_a_trimmed_file_works_if_the_file_had_grown(tmp_path):
    plant = logger_plant(tmp_path)
    for days in (1, 2, 3):
        save(plant, readings(0, days))
        night(plant)
    (change,) = take(plant, readings(0)).validated["m"].changes
    *_, version, option = change.split("`")[1].split()
    assert option == "--with-earlier"
    forget(plant, "m", version, with_earlier=True)
    intake(plant)
    assert_holds(plant, readings(0))


def test_a_forgotten_file_stays_forgotten_when_its_folder_moves(tmp_path):
    plant = logger_plant(tmp_path)
    save(plant, readings(1), "dryer.csv")
    take(plant, readings(0))
    forget(plant, "m", "dryer.csv")
    shutil.move(plant.root / "in", plant.root / "new")
    intake(plant := reconfigured(plant, machines={"m": {"source": {"url": "new/*.csv", "moved_from": "in/*.csv"}}}))
    assert_holds(plant, readings(0))


def test_one_of_two_sources_that_has_moved_is_a_problem(tmp_path):
    def plant_with(second):
        return make_plant(tmp_path, {"m": {"source": [{"url": "in/p*.csv"}, {"url": second}]}})

    plant = plant_with("in/q*.csv")
    (tmp_path / "in").mkdir()
    save(plant, readings(0, 3)[["timestamp", "p"]], "p.csv")
    take(plant, readings(0, 2)[["timestamp", "q"]], "q.csv")
    (problem,) = take(plant_with("in/r*.csv"), readings(2)[["timestamp", "q"]], "r.csv").problems_of("m")
    assert "No `url` matches in/q.csv any more, so the history lacks 2 days" in problem


def test_maintenance_entries_that_are_gone_are_counted(tmp_path):
    machine = {"source": {"url": "in/*.csv"}, "maintenance": {"url": "log.csv"}}
    plant = make_plant(logger_plant(tmp_path).root, {"m": machine})
    save(plant, readings(0, 3))

    def report_after(*days):
        entries = "".join(f"2026-03-0{day} 08:00,2026-03-0{day} 09:00,fault\n" for day in days)
        (plant.root / "log.csv").write_text(f"start,end,kind\n{entries}")
        return night(plant)["machines"]["m"]

    report_after(1, 2, 3)
    edited = report_after(1, 2)
    assert edited["problems"] == [] and edited["notes"][0].startswith("1 maintenance record was removed")
    assert report_after(3)["problems"][0].startswith("2 maintenance records were removed")


def test_a_long_stop_within_a_growing_file_is_no_wrong_clock(tmp_path):
    plant, before = logger_plant(tmp_path), readings(-300, 2)
    take(plant, before)
    archive = archive_of(plant, "m")
    archive.ledger.versions[0].arrived = (START - pd.Timedelta(days=298)).value
    archive.save()
    both = pd.concat([before, readings(0, 3)])
    assert take(plant, both).problems_of("m") == []
    assert_holds(plant, both)


def test_a_wrong_clock_in_a_growing_file_is_reported_once(tmp_path):
    plant, month = logger_plant(tmp_path), restamped(readings(0, 3), slice(100, 160), "2099-01-01")
    counts = []
    for days in (1, 2, 3):
        save(plant, month[: days * DAY])
        counts.append(len(night(plant)["machines"]["m"]["problems"]))
    assert counts == [1, 0, 0]


def test_a_version_that_was_set_aside_and_overwritten_between_two_nights_is_mentioned(tmp_path):
    plant = logger_plant(tmp_path)
    take(plant, readings(0).rename(columns={"timestamp": "Zeit"}))
    save(plant, readings(1))
    assert night(plant)["machines"]["m"]["notes"][0].startswith("An earlier version of in/latest.csv was set aside")
