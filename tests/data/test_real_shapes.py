"""Exports in the shapes that controllers and historians write. Each gives its table, or a refusal that works."""

import re
import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

from forewarn.commands.init import init
from forewarn.pipeline.graph import INTAKE
from forewarn.pipeline.runner import run_night
from forewarn.plant import Plant
from forewarn.stores import open_snapshot
from logger import assert_holds, readings
from plants import exported, intake, make_plant

CASES = Path(__file__).parent / "shapes"
NEED_THE_ADVICE = {"alarm-bits", "alarm-come-and-go", "thousands-point-only", "year-first-two-digits"}
LVM_START = "timestamp '2026-03-16 08:00:00'"
NEED_KEYS = {
    "foreign-month": ("not English", {"query": "select * replace (replace(Zeit, 'Mrz', 'Mar') as Zeit) from file"}),
    "lvm": (
        "relative or elapsed",
        {"query": f"select * replace ({LVM_START} + to_seconds(X_Value::double) as X_Value) from file"},
    ),
    "no-header": ("no header", {"header": 0, "time": "c2", "name": "c1", "value": "c3"}),
}
REFUSED = {
    "elapsed-read-as-days": "holds no dates",
    "elapsed-seconds-advice": "elapsed times",
    "elapsed-seconds-as-days": "elapsed times",
    "late-second-machine": "`blower_id` tells 2 machines apart",
    "long-two-machines": "`host` tells 2 machines apart",
    "long-file-one-sensor": 'layout: "long", name: "node"',
    "two-line-alarm-log": "no header and no columns",
    "clears-counted-as-alarms": "`state` shows",
}
TABLES = sorted(path.parent.name for path in CASES.glob("*/expected.csv"))


@pytest.fixture
def case(tmp_path):
    return lambda name: Plant.open(shutil.copytree(CASES / name, tmp_path / name))


def problems(plant):
    night = run_night(plant, steps=INTAKE[:2])
    assert not night.failures
    return [problem.message for problem in night.problems if problem.kind != "check_failed"]


def with_keys(plant, keys, block="source"):
    config = YAML().load(plant.root / "forewarn.yaml")
    config["machines"]["m"][block].update(keys)
    YAML().dump(config, plant.root / "forewarn.yaml")
    return Plant.open(plant.root)


def following(plant, advice):
    keys = YAML(typ="safe").load("{" + re.search(r"Add `(.*)` to its source", advice)[1] + "}")
    return with_keys(plant, keys, "events" if "alarms.csv" in advice else "source")


def assert_expected(plant, folder, machine="m"):
    assert problems(plant) == []
    intake(plant)
    expected = pd.read_csv(folder / "expected.csv", index_col="timestamp")
    table = exported(plant, machine).drop(columns=f"label:{machine}.health", errors="ignore")  # `init` proposes it
    assert table.index.tolist() == pd.to_datetime(expected.index).tolist()
    assert sorted(table) == sorted(expected)
    np.testing.assert_allclose(table[expected.columns].astype(float), expected)


@pytest.mark.parametrize("name", TABLES)
def test_an_export_gives_its_table(case, name):
    plant = case(name)
    if name in NEED_THE_ADVICE:
        plant = following(plant, *problems(plant))
    elif name in NEED_KEYS:
        assert NEED_KEYS[name][0] in problems(plant)[0]
        plant = with_keys(plant, NEED_KEYS[name][1])
    assert_expected(plant, CASES / name)


def test_most_need_no_edit():
    assert len(set(TABLES) - NEED_THE_ADVICE - NEED_KEYS.keys()) > len(list(CASES.iterdir())) / 2


@pytest.mark.parametrize("name", REFUSED)
def test_an_export_is_refused_with_its_true_cause_and_the_advice_works(case, name):
    (problem,) = problems(plant := case(name))
    assert REFUSED[name] in problem
    if "Add `" in problem:
        assert problems(following(plant, problem)) == []
    elif query := re.search("`query: (.*)`", problem):
        assert problems(with_keys(plant, {"query": query[1]})) == []


def alarms(plant):
    intake(plant)
    return open_snapshot(plant).label_records("m").to_pandas()


def test_an_alarm_ends_at_the_row_that_says_it_went(case):
    plant = case("clears-counted-as-alarms")
    found = alarms(following(plant, *problems(plant)))
    assert (found["end"] - found["time"]).tolist() == [pd.Timedelta("10h").value] * 6


def test_a_log_without_columns_is_taken_apart_by_a_query(case):
    query = (
        "select split_part(c1, ' ', 1) as code, split_part(c1, ' ', 4) as timestamp from file where c1 like '% on %'"
    )
    assert (
        alarms(with_keys(case("two-line-alarm-log"), {"header": 0, "query": query}, "events"))["value"].tolist()
        == ["7"] * 3
    )


@pytest.mark.parametrize(
    ("name", "columns", "first", "last"),
    [
        ("id-read-as-number", ["load"], "2026-02-02 00:00", "2026-02-02 00:11"),
        ("korean-am-pm", ["heat"], "2026-02-02 11:58", "2026-02-02 12:01"),
        ("no-date-year-1900", ["heat"], "2026-02-02 09:00", "2026-02-03 09:09"),
    ],
)
def test_an_export_gives_these_sensors_and_times(case, name, columns, first, last):
    plant = case(name)
    assert intake(plant).problems == []
    table = exported(plant)
    assert (list(table), f"{table.index[0]:%F %R}", f"{table.index[-1]:%F %R}") == (columns, first, last)


@pytest.mark.parametrize(
    "name",
    [
        *("init-calls-tags-machines", "init-mixes-tags", "init-wrong-header", "no-header", "records-inside-lines"),
        *("tables-of-other-width", "value-column-per-type", "zone-in-header"),
    ],
)
def test_init_drafts_a_config_that_gives_the_same_table(tmp_path, name):
    plant = Plant.open(init(tmp_path, str(CASES / name / "in")).parent)
    assert_expected(plant, CASES / name, "in")


def test_init_drafts_a_machine_for_each_one_in_a_file_and_its_proposed_expectations_hold(tmp_path):
    path = init(tmp_path, str(CASES / "init-wrong-step/data.csv"))
    path.write_text(re.sub(r"# (expectations:|  - \{expect)", r"\1", path.read_text()))
    machines = Plant.open(tmp_path).config.machines
    assert {name: (each.step, each.source[0].where) for name, each in machines.items()} == {
        f"unit-{unit}": (900 * 10**9, {"unit": unit}) for unit in "12"
    }
    assert (
        len(machines["unit-1"].expectations) == 2
        and run_night(Plant.open(tmp_path), steps=INTAKE[:2]).problems_of("unit-1") == []
    )


def test_init_keeps_the_order_of_day_and_month_that_one_sample_shows(tmp_path):
    (tmp_path / "in").mkdir()
    for day in (13, 3):
        readings(day).to_csv(tmp_path / f"in/{day}.csv", index=False, date_format="%m/%d/%Y %I:%M %p")
    plant = Plant.open(init(tmp_path, str(tmp_path / "in")).parent)
    assert intake(plant).problems == []
    assert_holds(plant, pd.concat([readings(3), readings(13)]), "in")


def test_init_drafts_a_machine_for_each_folder_that_names_one(tmp_path):
    plant = Plant.open(init(tmp_path, str(CASES / "partition-in-path/in")).parent)
    assert list(plant.config.machines) == ["a", "b"]
    assert_expected(plant, CASES / "partition-in-path", "a")


def test_init_sees_records_in_a_file_with_a_value_column(tmp_path):
    (machine,) = Plant.open(
        init(tmp_path, str(CASES / "long-file-one-sensor/data.csv")).parent
    ).config.machines.values()
    assert (machine.source[0].layout, machine.source[0].name) == ("long", "node")


def test_a_setpoint_that_last_changed_long_ago_is_a_starting_value(tmp_path):
    records = readings(0)[:300].melt("timestamp", ["p", "q"], "name").to_csv(index=False)
    (tmp_path / "day.csv").write_text(f"{records}2024-05-01 09:00:00,setpoint,6.5\n2025-06-01 09:00:00,limit,8\n")
    plant = make_plant(tmp_path, {"m": {"source": {"url": "day.csv", "layout": "long"}}})
    assert intake(plant).problems == []
    assert_holds(plant, readings(0)[:300])
    assert exported(plant)[["setpoint", "limit"]].drop_duplicates().to_numpy().tolist() == [[6.5, 8]]


def test_a_log_with_only_a_header_is_a_quiet_day(tmp_path):
    logs = {"events": {"url": "alarms-*.csv"}, "maintenance": {"url": "work.csv"}}
    plant = make_plant(tmp_path, {"m": {"source": {"url": "day.csv"}, **logs}})
    readings(0).to_csv(tmp_path / "day.csv", index=False)
    (tmp_path / "alarms-1.csv").write_text("timestamp,code\n2026-03-01 10:00,7\n")
    (tmp_path / "alarms-2.csv").write_text("timestamp,code\n")
    (tmp_path / "work.csv").write_text("start,end,kind\n")
    assert problems(plant) == []
    assert alarms(plant)["value"].tolist() == ["7"]


def test_a_file_under_an_http_glob_is_noticed_when_it_grows(tmp_path):
    (served := tmp_path / "served").mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        plant = make_plant(
            tmp_path / "plant", {"m": {"source": {"url": f"http://127.0.0.1:{server.server_port}/*.csv"}}}
        )
        try:
            for rows in (100, 200):
                readings(0)[:rows].to_csv(served / "today.csv", index=False)
                assert intake(plant).ingested["m"].files == 1
                assert_holds(plant, readings(0)[:rows])
            assert intake(plant).ingested["m"].files == 0
        finally:
            server.shutdown()
