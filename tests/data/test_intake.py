"""From source files to a snapshot."""

import gzip
import os
import shutil
import subprocess
import sys
from itertools import count

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forewarn.commands.export import export
from forewarn.data.ingest.listing import Location
from forewarn.data.output import write as write_table
from forewarn.stores import open_snapshot
from plants import exported, intake, make_plant

MACHINE = {"source": {"url": "in/*"}, "sensors": {"BOV": {"min": 0, "max": 100}}}
LONG = {"source": {"url": "in/*", "layout": "long"}, "every": "1s", "stale_after": 5}
JAM = {"jam": {"kind": "fault_codes", "column": "alarm", "codes": ["E7"], "horizon": 2, "merge_within": 2}}


@pytest.fixture
def plant(tmp_path):
    (tmp_path / "in").mkdir()
    return make_plant(tmp_path, {"m": MACHINE})


def write(plant, name, start, values, freq="min", **columns):
    times = pd.date_range(start, periods=len(values), freq=freq)
    pd.DataFrame({"timestamp": times, "BOV": values, **columns}).to_csv(plant.root / "in" / name, index=False)


def records(plant, name, *lines):
    text = "timestamp,name,value\n" + "".join(f"2026-03-01T00:00:{line}\n" for line in lines)
    (plant.root / "in" / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())


def partitions(plant):
    return {path.name: path.stat().st_ino for path in plant.store.glob("repository/machines/m/*[0-9].parquet")}


def test_times_are_stored_in_utc_and_rounded_up(plant):
    (plant.root / "in/a.csv").write_text(
        "timestamp,BOV\n2026-07-01 12:00:00,1\n2026-07-01 12:00:10,2\n2026-07-01 12:00:50,3\n"
    )
    intake(make_plant(plant.root, {"m": MACHINE}, timezone="Europe/Berlin"))
    assert exported(plant)["BOV"].to_dict() == {
        pd.Timestamp("2026-07-01 10:00Z"): 1,
        pd.Timestamp("2026-07-01 10:01Z"): 3,
    }


def test_only_new_or_changed_files_are_read(plant, monkeypatch):
    write(plant, "a.csv", "2026-03-01", [1, 2])
    first = intake(plant).snapshot
    read, original = [], Location.open
    monkeypatch.setattr(Location, "open", lambda self, file: read.append(file.name) or original(self, file))
    assert intake(plant).snapshot == first
    write(plant, "b.csv", "2026-03-02", [3])
    assert intake(plant).snapshot != first
    assert read == ["in/b.csv"]


def test_a_late_file_rebuilds_only_its_own_days(plant):
    for day in (1, 2, 3):
        write(plant, f"{day}.csv", f"2026-03-0{day} 08:00", [day] * 3)
    intake(plant)
    before = partitions(plant)
    write(plant, "late.csv", "2026-03-02 07:00", [9])
    intake(plant)
    assert [name for name, inode in partitions(plant).items() if inode != before[name]] == ["2026-03-02.parquet"]
    assert exported(plant)["BOV"].tolist() == [1, 1, 1, 9, 2, 2, 2, 3, 3, 3]


def test_past_months_are_compacted(plant):
    write(plant, "a.csv", "2026-02-26", [1, 2, 3], freq="D")
    intake(plant)
    write(plant, "b.csv", "2026-03-01", [4])
    intake(plant)
    assert sorted(partitions(plant)) == ["2026-02.parquet", "2026-03-01.parquet"]
    assert exported(plant)["BOV"].tolist() == [1, 2, 3, 4]


def test_where_files_overlap_the_later_one_wins(plant):
    write(plant, "z.csv", "2026-03-01", [1, 2, 3])
    intake(plant)
    write(plant, "a.csv", "2026-03-01 00:02", [30, 40])
    intake(plant)
    assert exported(plant)["BOV"].tolist() == [1, 2, 30, 40]


@pytest.mark.parametrize(
    ("start", "values", "expected"),
    [
        ("2026-03-01 00:00", [1, 20, 3], [1, 20, 3]),
        ("2026-03-01 00:00", [1, 20], [1, 20, 3]),
        ("2026-03-01 00:01", [2, 3], [1, 2, 3]),
        ("2026-03-05 00:00", [1, 2, 3], [1, 2, 3]),
        ("2026-03-01 00:02", [3, 4], [1, 2, 3, 4]),
        ("2026-02-01 00:00", [7], [7, 1, 2, 3]),
    ],
    ids=["corrected", "cut short", "aged out", "wrongly dated", "rolled on", "overwritten with another day"],
)
def test_a_changed_file_replaces_what_it_corrects_and_nothing_more(plant, start, values, expected):
    write(plant, "latest.csv", "2026-03-01", [1, 2, 3])
    intake(plant)
    write(plant, "latest.csv", start, values)
    assert intake(plant).snapshot == intake(plant).snapshot
    assert exported(plant)["BOV"].tolist() == expected


@settings(max_examples=8)
@given(cuts=st.lists(st.integers(1, 199), max_size=3, unique=True), data=st.data())
def test_the_snapshot_does_not_depend_on_how_or_when_files_arrive(tmp_path_factory, cuts, data):
    table = pd.DataFrame(
        {"timestamp": pd.date_range("2026-02-28 23:30:07", periods=200, freq="25s"), "BOV": np.arange(200) % 97}
    )
    whole, pieces = (
        make_plant(tmp_path_factory.mktemp("plant"), {"m": {"source": {"url": "*.csv"}}}) for _ in range(2)
    )
    table.to_csv(whole.root / "all.csv", index=False)
    intake(whole)
    for rows in data.draw(st.permutations(np.split(np.arange(200), sorted(cuts)))):
        table.iloc[rows].to_csv(pieces.root / f"{rows[0]}.csv", index=False)
        intake(pieces)
    pd.testing.assert_frame_equal(exported(pieces), exported(whole))


def test_history_outlives_its_source_files_even_through_a_new_config(plant):
    write(plant, "a.csv", "2026-03-01", [1, 2, 3, 4, 5])
    intake(plant)
    shutil.rmtree(plant.root / "in")
    assert not intake(make_plant(plant.root, {"m": MACHINE | {"every": "2min"}})).failures
    assert exported(plant)["BOV"].tolist() == [1, 3, 5]


def test_a_few_bad_readings_become_missing_and_are_counted(plant):
    write(plant, "a.csv", "2026-03-01", [5] * 8 + [999, "oops"] + [5] * 40)
    write(plant, "b.csv", "2026-03-02", [5, -1, 5])
    outcome = intake(plant)
    assert (outcome.validated["m"].bad_readings, outcome.problems) == (3, [])
    assert np.flatnonzero(exported(plant)["BOV"].isna()).tolist() == [8, 9, 51]


def test_a_failing_file_is_set_aside_and_tried_again_when_the_config_changes(plant):
    write(plant, "good.csv", "2026-03-01", [5] * 9)
    write(plant, "bad.csv", "2026-03-02", [5] + [500] * 9)
    for _ in range(2):
        (problem,) = intake(plant).problems
        assert problem.message == (
            "in/bad.csv was set aside at line 3: `BOV` is 500, above its `max` of 100 (9 of 10 are as bad). "
            "If such readings are right, widen `min` or `max`."
        )
        assert "If the file is not wanted, run `forewarn forget m " in problem.advice
    assert len(exported(plant)) == 9
    assert intake(make_plant(plant.root, {"m": MACHINE | {"sensors": {}}})).problems_of("m") == []
    assert len(exported(plant)) == 19


def test_a_broken_correction_keeps_the_good_version_until_it_is_mended(plant):
    write(plant, "a.csv", "2026-03-01", [1, 2])
    intake(plant)
    (plant.root / "in/a.csv").write_bytes(b"\0\1\2")
    assert len(intake(plant).problems_of("m")) == 1
    assert exported(plant)["BOV"].tolist() == [1, 2]
    write(plant, "a.csv", "2026-03-01", [1, 9])
    assert intake(plant).problems_of("m") == []
    assert exported(plant)["BOV"].tolist() == [1, 9]


def test_a_file_without_a_column_that_a_detector_needs_is_set_aside(plant):
    write(plant, "a.csv", "2026-03-01", [1], IVG=[2])
    (problem,) = intake(
        make_plant(plant.root, {"m": MACHINE | {"detectors": {"leak": {"kind": "blow_off"}}}})
    ).problems_of("m")
    assert problem.startswith("in/a.csv was set aside: it has no column `IGV`.")


def test_a_detectors_sensors_may_each_have_their_own_file(plant):
    for sensor, values in [("BOV", [0, 5, 0]), ("IGV", [20, 20, 20])]:
        table = pd.DataFrame({"timestamp": pd.date_range("2026-03-01", periods=3, freq="min"), "Value": values})
        table.to_csv(plant.root / f"in/{sensor}.csv", index=False)
    intake(make_plant(plant.root, {"m": MACHINE | {"detectors": {"leak": {"kind": "blow_off", "horizon": 1}}}}))
    assert exported(plant)["label:m.leak"].fillna(-1).tolist() == [1, 0, -1]


def test_a_value_from_before_the_days_that_are_read_still_holds(plant):
    lines = ["01T00:00,a,1", "01T00:00,b,5", "02T00:00,a,2", "03T00:00,b,6", "03T00:01,b,7"]
    (plant.root / "in/a.csv").write_text("timestamp,name,value\n" + "".join(f"2026-03-{line}\n" for line in lines))
    plant = make_plant(plant.root, {"m": {"source": LONG["source"]}})
    rows = open_snapshot(plant, intake(plant).snapshot).rows("m", since=pd.Timestamp("2026-03-03").value)
    assert {name: values.tolist() for name, values in rows.sensors.items()} == {"a": [2, 2], "b": [6, 7]}


def test_headers_may_change_case_and_columns_come_and_go(plant):
    write(plant, "a.csv", "2026-03-01", [1], **{"Oil Temp": [40], "old": [1]})
    write(plant, "b.csv", "2026-03-02", [2], oil_temp=[41], new=[2], extra=[3])
    intake(make_plant(plant.root, {"m": MACHINE | {"sensors": {"new": {"aliases": "old"}}}}))
    assert exported(plant).fillna(-1).to_dict("list") == {
        "BOV": [1, 2],
        "Oil Temp": [40, 41],
        "new": [1, 2],
        "extra": [-1, 3],
    }


def test_a_long_value_holds_across_files_and_gaps_until_it_changes(plant):
    plant = make_plant(plant.root, {"m": LONG})
    records(plant, "a.csv.gz", "01.5,b,7", "00,a,1", "00,a,1", "00,mode,AUTO", "03,a,UNAVAILABLE")
    intake(plant)
    records(plant, "b.csv", "05,a,2", "30,a,3")
    assert intake(plant).validated["m"].rows == 7
    table = exported(plant).fillna(-1)
    assert table.index.second.tolist() == [0, 1, 2, 3, 4, 5, 30]
    assert table.to_dict("list") == {"a": [1, 1, 1, -1, -1, 2, 3], "b": [-1, -1, 7, 7, 7, 7, 7]}


def test_a_brief_text_alarm_is_labelled_and_is_no_sensor(plant):
    plant = make_plant(plant.root, {"m": LONG | {"detectors": JAM}})
    records(plant, "a.csv", "00,a,1", "03.2,alarm,e7", "03.4,alarm,0", "07,a,2")
    intake(plant)
    assert exported(plant).fillna(-1).to_dict("list") == {
        "a": [1] * 7 + [2],
        "label:m.jam.E7": [0, 0, 1, 1, 0, 0, -1, -1],
    }


def test_alarms_may_come_from_their_own_log_and_be_pooled(plant):
    write(plant, "a.csv", "2026-03-01", [1] * 12)
    (plant.root / "log.csv").write_text(
        "Raised;Code\n01.03.2026 00:02:30;0042\n01.03.2026 00:08:00;43\n01.03.2026 00:06:00;9\n"
    )
    detectors = {"jam": {"kind": "fault_codes", "codes": [{"both": [42, 43]}], "horizon": 1}}
    events = {"url": "log.csv", "time": "raised", "time_format": "%d.%m.%Y %H:%M:%S"}
    assert not intake(make_plant(plant.root, {"m": MACHINE | {"events": events, "detectors": detectors}})).failures
    assert np.flatnonzero(exported(plant)["label:m.jam.both"] == 1).tolist() == [2, 7]


def test_an_old_snapshot_can_be_had_back_by_its_id_and_by_dvc_itself(plant):
    write(plant, "a.csv", "2026-03-01", [1, 2])
    old = intake(plant).snapshot
    write(plant, "a.csv", "2026-03-01", [8, 9])
    intake(plant)
    assert export(plant, "m", old)["BOV"].to_pylist() == [1, 2]
    command = [
        "-m",
        "dvc",
        "get",
        plant.repository,
        "machines/m",
        "--rev",
        f"snapshot-{old}",
        "--out",
        plant.root / "back",
    ]
    subprocess.run(
        [sys.executable, *command], check=True, env=os.environ | {"DVC_SITE_CACHE_DIR": str(plant.root / "site")}
    )
    assert pd.read_parquet(plant.root / "back/2026-03-01.parquet")["BOV"].tolist() == [1, 2]


def test_forewarn_neither_shows_in_nor_commits_to_the_users_repository(plant, monkeypatch):
    monkeypatch.chdir(plant.root)

    def git(*arguments):
        return subprocess.run(["git", *arguments], cwd=plant.root, check=True, capture_output=True, text=True).stdout

    write(plant, "a.csv", "2026-03-01", [1])
    git("init")
    git("add", ".")
    before = git("status", "--porcelain")
    assert not intake(plant).failures
    assert (git("status", "--porcelain"), git("rev-list", "--all")) == (before, "")


def test_a_bucket_that_pages_its_listing_and_fails_half_way_loses_nothing(tmp_path, bucket, monkeypatch):
    bucket.pipe({f"plant/m/{number:04}.txt": b"" for number in range(1000)})
    bucket.pipe({f"plant/m/z{day}.csv": f"timestamp,BOV\n2026-03-0{day} 00:00,{day}\n".encode() for day in (1, 2, 3)})
    plant, read, tries = make_plant(tmp_path, {"m": {"source": {"url": "s3://plant/m/*.csv"}}}), Location.open, count()

    def flaky(self, file):
        if next(tries) == 1:
            raise ConnectionError("reset")
        return read(self, file)

    monkeypatch.setattr(Location, "open", flaky)
    assert [len(intake(plant).failures) for _ in range(2)] == [1, 0]
    assert (exported(plant)["BOV"].tolist(), next(tries)) == ([1, 2, 3], 4)


def test_a_source_may_be_a_folder_that_holds_the_plant(tmp_path):
    plant = make_plant(
        tmp_path / "works [2]", {"m": {"source": {"url": "**/*.parquet"}}, "n": {"source": {"url": "in"}}}
    )
    (plant.root / "in").mkdir()
    pd.DataFrame({"timestamp": pd.to_datetime(["2026-03-01"]), "=1+1": [1.5]}).to_parquet(plant.root / "in/a.parquet")
    assert [intake(plant).ingested[name].files for name in "mn"] == [1, 0]
    assert exported(plant, "n").equals(exported(plant))
    write_table([export(plant, "m")], plant.root / "out.csv")
    assert (plant.root / "out.csv").read_text() == '"timestamp","\'=1+1"\n2026-03-01 00:00:00Z,1.5\n'
