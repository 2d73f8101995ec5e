"""History is never lost: whatever a wrong file or a wrong config does can be undone, and is reported."""

import json
import os
import shutil
import subprocess

import pandas as pd
import pytest

from forewarn.commands.files import forget, list_files
from forewarn.commands.rename import rename
from forewarn.data.store.snapshot import object_path
from forewarn.errors import ForewarnError, UsageError
from forewarn.plant import Plant
from forewarn.stores import open_snapshot
from logger import DAY, assert_holds, daily, last_mail, logger_plant, readings, reconfigured, restamped, save
from plants import exported, forewarn, intake, make_plant, night


@pytest.fixture(scope="module")
def three_days(tmp_path_factory):
    plant = logger_plant(tmp_path_factory.mktemp("plant"), where={"unit": "a"})
    daily(plant, range(3))
    return plant


@pytest.fixture
def plant(three_days, tmp_path):
    return Plant.open(shutil.copytree(three_days.root, tmp_path / "plant"))


def archived(plant):
    return {path.name: path.stat().st_size for path in plant.store.glob("remote/originals/m/*.zst")}


def problems(plant):
    return intake(plant).problems_of("m")


def test_a_mistyped_where_is_undone_by_putting_it_right(plant):
    before = archived(plant)
    (problem,) = problems(logger_plant(plant.root, where={"unit": "b"}))
    assert "4,320 stored rows were removed" in problem and "because the config changed" in problem
    assert problems(logger_plant(plant.root, where={"unit": "a"})) == []
    assert_holds(plant, readings(0, 3))
    assert archived(plant) == before


@pytest.mark.parametrize("wrong", ["2000-01-01", "1970-01-01", "2025-03-04", "2099-06-01", "in ten days"])
def test_hours_with_a_wrong_clock_are_set_aside_and_cost_no_other_row(plant, wrong):
    wrong = pd.Timestamp.now().floor("D") + pd.Timedelta(days=10) if wrong == "in ten days" else wrong
    save(plant, restamped(readings(3), slice(600, 780), wrong))
    summary = night(plant)
    assert "in/latest.csv has 180 rows from" in summary["machines"]["m"]["problems"][0]
    assert last_mail(plant).startswith("Action needed")
    assert_holds(plant, readings(0, 4).drop(range(3 * DAY + 600, 3 * DAY + 780)))
    assert open_snapshot(plant).newest("m") == pd.Timestamp("2026-03-04 23:59").value


def test_a_file_that_is_all_in_2099_does_not_blind_the_drift_check(plant):
    save(plant, readings(3, 7), "week.csv")
    save(plant, restamped(readings(10)[:60], slice(None), "2099-01-01"), "hour.csv")
    assert night(plant)["machines"]["m"]["drift"]["verdict"] == "stable"
    assert len(exported(plant)) == 10 * DAY


def test_old_history_and_a_long_stop_are_no_clock_jumps_and_valid_times_settles_the_rest(plant):
    tables = [readings(-3000), readings(-900, 2), readings(0, 3), readings(200)]
    for number, table in enumerate(tables):
        save(plant, table, f"{number}.csv")
    assert ["in/0.csv" in problem for problem in problems(plant)] == [True]
    assert_holds(plant, pd.concat(tables[1:]))
    machine = {"source": {"url": "in/*.csv"}, "valid_times": {"from": "2010-01-01", "to": "2026-06-01"}}
    intake(make_plant(plant.root, {"m": machine}))
    assert_holds(plant, pd.concat(tables[:3]))


def test_a_rolling_export_that_is_read_half_written_loses_no_day(plant):
    save(plant, readings(0, 7))
    intake(plant)
    text = readings(1, 7).to_csv(index=False)
    (plant.root / "in/latest.csv").write_text(text[: text.index("\n", len(text) // 2) - 1])  # in mid-number
    assert problems(plant) == []
    assert_holds(plant, readings(0, 7))
    save(plant, readings(1, 7))
    intake(plant)
    assert_holds(plant, readings(0, 8))


def test_a_shorter_version_keeps_the_later_rows_and_says_how_to_drop_them(plant):
    save(plant, readings(2)[:600])
    (change,) = intake(plant).validated["m"].changes
    assert_holds(plant, readings(0, 3))
    forget(plant, "m", change.split("`")[1].split()[-1])
    intake(plant)
    assert_holds(plant, readings(0, 3)[: 2 * DAY + 600])


def test_a_correction_is_counted_and_one_that_deletes_rows_needs_a_person(plant):
    corrected = readings(2)
    corrected.loc[10:12, "p"] = 0
    save(plant, corrected)
    machine = night(plant)["machines"]["m"]
    told = "3 stored rows were overwritten, from 2026-03-03 00:10 to 2026-03-03 00:12, because in/latest.csv arrived."
    assert (machine["problems"], machine["notes"]) == ([], [told])
    save(plant, corrected.drop(range(100, 400)))
    assert night(plant)["machines"]["m"]["problems"][0].startswith("300 stored rows were removed")
    assert "300 stored rows were removed" in last_mail(plant) and last_mail(plant).startswith("Action needed")
    assert night(plant)["machines"]["m"]["problems"] == []


def test_a_version_without_a_sensor_leaves_that_sensors_readings(plant):
    save(plant, readings(2, 2).drop(columns="q"))
    assert problems(plant) == []
    assert exported(plant)["q"].count() == 3 * DAY


def test_another_machines_file_is_reported_and_can_be_forgotten_and_put_back(plant):
    save(plant, readings(1).assign(p=99, foreign=1), "other.csv")
    assert "1,440 stored rows were overwritten" in night(plant)["machines"]["m"]["problems"][0]
    (plant.root / "in/other.csv").unlink()
    assert "m now has 4,320 rows" in forewarn("forget", "m", "other.csv", cwd=plant.root).stdout
    assert_holds(plant, readings(0, 3))
    assert "foreign" not in exported(plant)
    listed = json.loads(forewarn("files", "m", "--json", cwd=plant.root).stdout)
    assert [(file["name"], file["status"]) for file in listed] == [
        *[("in/latest.csv", "in_use")] * 3,
        ("in/other.csv", "forgotten"),
    ]
    machine = night(plant)["machines"]["m"]
    assert machine["problems"] == [] and "was told to forget in/other.csv" in machine["notes"][0]
    forget(plant, "m", "in/*her.csv", undo=True)
    intake(plant)
    assert exported(plant)["foreign"].count() == DAY
    with pytest.raises(UsageError, match=r"Did you mean `in/other\.csv`"):
        forget(plant, "m", "in/othre.csv")


def test_a_source_that_has_moved_is_a_problem_until_its_old_url_is_named(plant):
    (plant.root / "in").rename(plant.root / "new")
    make_plant(plant.root, {"m": {"source": {"url": "new/*.csv"}}})
    for _ in range(2):
        assert "the history lacks 2 days" in night(plant)["machines"]["m"]["problems"][0]
    make_plant(plant.root, {"m": {"source": {"url": "new/*.csv", "moved_from": "in/*.csv"}}})
    assert night(plant)["machines"]["m"]["problems"] == []
    assert_holds(plant, readings(0, 3))


@pytest.mark.parametrize(
    ("keys", "told"), [({"timezone": "+01:00"}, "60 stored rows were removed"), ({}, "`every` has changed")]
)
def test_a_changed_timezone_or_step_is_reported_and_can_be_undone(plant, keys, told):
    config = (plant.root / "forewarn.yaml").read_text()
    machine = night(
        make_plant(plant.root, {"m": {"source": {"url": "in/*.csv"}, "every": "1min" if keys else "5min"}}, **keys)
    )["machines"]["m"]
    assert told in " ".join(machine["problems"] + machine["notes"])
    (plant.root / "forewarn.yaml").write_text(config)
    intake(plant)
    assert_holds(plant, readings(0, 3))


def test_a_growing_file_is_stored_once_and_its_good_start_outlasts_a_bad_end(tmp_path):
    plant = logger_plant(tmp_path)
    for days in (1, 2, 3, 4):
        save(plant, readings(0, days), "month.csv")
        intake(plant)
    sizes = archived(plant).values()
    assert len(sizes) == 4 and max(sizes) < 1.2 * min(sizes)
    with (tmp_path / "in/month.csv").open("a") as file:
        file.write("broken,a,1,2\n" * 2000)
    assert "was set aside" in problems(plant)[0]
    assert_holds(plant, readings(0, 4))
    assert [file.status for file in list_files(plant, "m")] == ["replaced"] * 3 + ["in_use", "set_aside"]


def test_a_repository_that_is_one_night_older_than_the_remote_loses_nothing(plant, tmp_path):
    save(plant, readings(10, 1), "month.csv")
    night(plant)
    restored = tmp_path / "restored"
    subprocess.run(["git", "clone", "--quiet", plant.repository, restored / "store/repository"], check=True)
    save(plant, readings(10, 2), "month.csv")
    daily(plant, [3])
    shutil.copy(restored / "store/repository/forewarn.yaml", restored)
    shutil.copytree(plant.store / "remote", restored / "store/remote")
    restored = logger_plant(restored, where={"unit": "a"})
    save(restored, readings(10, 3), "month.csv")
    assert daily(restored, [4])["machines"]["m"]["problems"] == []
    assert_holds(restored, pd.concat([readings(0, 5), readings(10, 3)]))


@pytest.mark.parametrize("name", ["m/2026-03-01.parquet", "m/contents.json", "the list of files"])
@pytest.mark.parametrize("size", [None, 20], ids=["missing", "cut short"])
def test_a_damaged_file_in_the_remote_is_named_and_pushed_again(plant, name, size):
    snapshot = open_snapshot(plant)
    path = plant.store / "remote" / object_path(snapshot.files.get(name, f"{snapshot.id}.dir"))
    path.unlink() if size is None else os.truncate(path, size)
    if name in snapshot.files:
        with pytest.raises(ForewarnError, match=f"{path.name}, which is {name}"):
            exported(plant)
    assert not intake(plant).failures
    assert len(snapshot.__class__(plant.remote, snapshot.id).rows("m")) == 3 * DAY


@pytest.mark.parametrize(
    "pattern", ["cache/m/*.rows", "repository/machines/m/*.parquet", "repository/machines/m/*.json"]
)
def test_damaged_working_files_are_built_again(plant, pattern):
    for path in plant.store.glob(pattern):
        content = path.read_bytes()
        path.unlink()
        path.write_bytes(content[:20])
    save(plant, readings(2, 2)[1:], "more.csv")
    assert not intake(plant).failures
    assert_holds(plant, readings(0, 4))


def test_a_lost_archive_is_filled_from_the_source_and_the_rest_is_a_problem_until_it_is_back(plant):
    (plant.store / "remote/originals").rename(plant.root / "backup")
    (problem,) = problems(plant)
    assert "has lost its copy of in/latest.csv" in problem and len(archived(plant)) == 1
    assert_holds(plant, readings(0, 3))
    shutil.copytree(plant.root / "backup", plant.store / "remote/originals", dirs_exist_ok=True)
    assert problems(plant) == []


def test_a_new_remote_gets_the_archive_and_the_snapshots(plant, bucket):
    old = open_snapshot(plant).id
    plant = reconfigured(plant, remote="s3://plant/dvc")
    daily(plant, [3])
    shutil.rmtree(plant.store / "remote")
    shutil.rmtree(plant.store / "cache")
    assert problems(plant) == []
    assert_holds(plant, readings(0, 4))
    assert len(open_snapshot(plant, old).rows("m")) == 3 * DAY


def test_an_alarm_log_that_rolls_keeps_its_old_entries_and_an_edited_one_says_what_went(plant):
    machine = {"source": {"url": "in/*.csv"}, "events": {"url": "log.csv"}}
    plant = make_plant(plant.root, {"m": machine})

    def hours_after(*hours):
        (plant.root / "log.csv").write_text(
            "timestamp,code\n" + "".join(f"2026-03-02 {hour:02}:00,7\n" for hour in hours)
        )
        told = night(plant)["machines"]["m"]["problems"]
        return pd.to_datetime(open_snapshot(plant).label_records("m")["time"].to_numpy()).hour.tolist(), told

    assert hours_after(1, 2, 3) == ([1, 2, 3], [])
    assert hours_after(3, 4, 5) == ([1, 2, 3, 4, 5], [])
    hours, (told,) = hours_after(3, 5)
    assert hours == [1, 2, 3, 5] and told.startswith("1 logged alarm was removed")


@pytest.mark.parametrize("change", ["repository lost", "machine renamed", "remote moved"])
def test_a_restore_never_shortens_the_remotes_list_of_versions(plant, tmp_path, change):
    backup = shutil.copytree(plant.repository, tmp_path / "backup")
    config, machine = (plant.root / "forewarn.yaml").read_text(), "n" if change == "machine renamed" else "m"
    if change == "machine renamed":
        plant = rename(plant, "m", "n").plant
    elif change == "remote moved":
        plant = reconfigured(plant, remote=str(tmp_path / "remote"))
    daily(plant, [3, 4])
    shutil.rmtree(plant.repository)
    shutil.rmtree(plant.store / "cache")
    if change != "repository lost":
        backup.rename(plant.repository)
    if change == "machine renamed":
        (plant.root / "forewarn.yaml").write_text(config)
        plant = rename(Plant.open(plant.root), "m", "n").plant
    intake(plant)
    assert_holds(plant, readings(0, 5), machine)


def test_a_new_machine_under_a_former_name_starts_empty(plant):
    plant = rename(plant, "m", "n").plant
    source = {"source": {"url": "in/*.csv"}}
    intake(plant := reconfigured(plant, machines={"m": source, "n": source}))
    assert_holds(plant, readings(2), "m")
    assert_holds(plant, readings(0, 3), "n")


def test_an_index_that_a_power_cut_left_empty_is_made_again(plant):
    (plant.repository / ".git/index").write_bytes(b"")
    assert daily(plant, [3])["problems"] == []
    assert_holds(plant, readings(0, 4))
