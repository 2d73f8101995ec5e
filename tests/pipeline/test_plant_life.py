"""What happens to a plant over the months."""

import os
import shutil
import subprocess
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from forewarn.commands import feedback, review
from forewarn.commands.accept import accept
from forewarn.plant import Plant
from forewarn.simulate.exports import write_daily
from forewarn.stores import history_of, registry_of
from plants import compressor_machine, compressor_plant, exported, intake, make_plant, night, outbox, simulated

MODEL, DAY, START = "c1.leak", 1440, 20


@pytest.fixture(scope="module")
def established(tmp_path_factory):
    plant = compressor_plant(tmp_path_factory.mktemp("plant"), START)
    assert night(plant)["models"][MODEL]["decision"] == "promoted"
    return plant


@pytest.fixture
def plant(established, tmp_path):
    return Plant.open(shutil.copytree(established.root, tmp_path / "plant"))


def days(first, last):
    return simulated(42)[first * DAY : last * DAY]


def night_with(plant, table):
    write_daily(table, plant.root / "exports")
    return night(plant)


def assert_champion_works_and_nothing_is_open(plant):
    gate_result = history_of(plant, MODEL).last_night
    assert gate_result.metrics["champion" if gate_result.decision == "kept" else "challenger"].caught_interval[1] > 0.8
    assert outbox(plant)[-1]["Subject"].startswith("Nothing to do")


def test_a_renamed_sensor(plant):
    machine = compressor_machine()
    machine["sensors"]["header_pressure"] = {"aliases": ["system_pressure"]}
    plant = make_plant(plant.root, {"c1": machine})
    night_with(plant, days(START, START + 1).rename(columns={"system_pressure": "header_pressure"}))
    assert exported(plant, "c1")["header_pressure"].notna().all()
    assert_champion_works_and_nothing_is_open(plant)


def test_a_replaced_sensor_with_an_offset(plant):
    table = days(START, START + 9).assign(inlet_flow=lambda table: table["inlet_flow"] + 25)
    assert night_with(plant, table[:DAY])["machines"]["c1"]["drift"] == {
        "verdict": "sensor_fault",
        "sensors": ["inlet_flow"],
    }
    assert "inlet_flow" in str(outbox(plant)[-1]) and outbox(plant)[-1]["Subject"].startswith("Action needed")
    assert night_with(plant, table[DAY : 2 * DAY])["models"][MODEL]["decision"] == "held"
    assert outbox(plant)[-1]["Subject"].startswith("Action needed: sensor fault on c1")
    accept(plant, "c1")
    assert night_with(plant, table[2 * DAY :])["machines"]["c1"]["drift"]["verdict"] == "stable"
    assert_champion_works_and_nothing_is_open(plant)


def test_a_shutdown_of_two_weeks(plant):
    plant = make_plant(plant.root, {"c1": compressor_machine() | {"idle": {"from": f"{datetime.now(UTC):%Y-%m-%d}"}}})
    assert night(plant)["machines"]["c1"]["status"] == "idle"
    assert night_with(plant, days(START + 15, START + 17))["machines"]["c1"]["drift"]["verdict"] == "stable"
    assert_champion_works_and_nothing_is_open(plant)


def test_an_operator_who_prevents_half_the_events(plant):
    table = days(START, START + 8).reset_index(drop=True)
    opens = np.flatnonzero(np.diff(table["BOV"] > 0, prepend=False))
    acted = [(first, after) for first, after in zip(opens[::2], opens[1::2], strict=False) if after - first < 60][1::2]
    for first, after in acted:
        table.loc[first:after, "BOV"] = 0
    log = pd.DataFrame(
        [(table["timestamp"][first - 3], table["timestamp"][after], "Acted") for first, after in acted],
        columns=["start", "end", "kind"],
    )
    log.to_csv(plant.root / "log.csv", index=False)
    plant = make_plant(plant.root, {"c1": compressor_machine() | {"maintenance": {"url": "log.csv"}}})
    assert night_with(plant, table)["models"][MODEL]["decision"] == "kept"
    assert len(acted) > 15 and history_of(plant, MODEL).last_night.metrics["champion"].false_per_day < 3
    assert_champion_works_and_nothing_is_open(plant)


def test_a_verdict_is_versioned_with_the_data_and_shapes_the_labels(plant):
    before, warnings = exported(plant, "c1")[f"label:{MODEL}"], feedback.recent_warnings(plant, MODEL)
    assert np.all(np.diff([warning.uncertainty for warning, _ in warnings]) <= 0)
    snapshots = {intake(plant).snapshot}
    for verdict, excused in [("acted", True), ("false", False)]:
        feedback.mark(plant, MODEL, warnings[0][0].start, verdict, "ada")
        snapshots.add(intake(plant).snapshot)
        after = exported(plant, "c1")[f"label:{MODEL}"]
        assert (after.isna().sum() > before.isna().sum(), after.sum()) == (excused, before.sum())
    assert len(snapshots) == 3


def test_logged_stops_are_not_judged_and_logged_faults_are_events(tmp_path):
    pd.DataFrame({"timestamp": pd.date_range("2026-03-01", periods=12, freq="min"), "flow": 1}).to_csv(
        tmp_path / "a.csv", index=False
    )
    (tmp_path / "log.csv").write_text(
        "start,end,kind\n2026-03-01 00:03,,fault\n2026-03-01 00:07,2026-03-01 00:08,stop\n"
    )
    detectors = {"d": {"kind": "fault_codes", "codes": ["fault"], "horizon": 1}}
    plant = make_plant(
        tmp_path, {"m": {"source": {"url": "a.csv"}, "maintenance": {"url": "log.csv"}, "detectors": detectors}}
    )
    intake(plant)
    assert exported(plant)["label:m.d.fault"].fillna(-1).tolist() == [0, 0, 1, 0, 0, 0, -1, -1, -1, 0, 0, -1]


def test_learn_since_starts_afresh(plant):
    plant = make_plant(plant.root, {"c1": compressor_machine() | {"learn_since": "2026-03-22"}})
    assert night_with(plant, days(START, START + 10))["models"][MODEL]["decision"] == "promoted"
    assert "before `learn_since`" in history_of(plant, MODEL).last_night.notes[0]
    assert "| train&emsp; | 2026-03-22 00:00" in registry_of(plant).version(MODEL, 2).description


def test_a_plant_is_restored_from_its_git_repository_remote_and_registry(plant, tmp_path):
    snapshot, table, new = night(plant)["snapshot"], exported(plant, "c1"), tmp_path / "new"
    subprocess.run(["git", "clone", "--quiet", plant.repository, new / "store/repository"], check=True)
    shutil.copy(new / "store/repository/forewarn.yaml", new)
    for kept in ("remote", "registry", "keys"):
        shutil.copytree(plant.store / kept, new / "store" / kept)
    shutil.rmtree(plant.root)
    summary = night(Plant.open(new))
    assert (summary["snapshot"], summary["models"][MODEL]["decision"], summary["models"][MODEL]["champion"]) == (
        snapshot,
        "unchanged",
        1,
    )
    assert exported(Plant.open(new), "c1").equals(table) and (new / "releases/latest.json").exists()


def test_the_remote_may_be_a_bucket(tmp_path, bucket):
    write_daily(days(0, 1), tmp_path / "exports")
    plant = make_plant(tmp_path, {"c1": compressor_machine()}, remote="s3://plant/dvc")
    assert not intake(plant).failures
    assert len(exported(plant, "c1")) == DAY and not (plant.store / "remote").exists()


def test_old_losers_and_reports_are_pruned_but_not_what_was_released(plant):
    for day in (START, START + 1):
        assert night_with(plant, days(day, day + 1))["models"][MODEL]["decision"] == "kept"
    (plant.reports / "2020-01-01-old").mkdir()
    os.utime(plant.reports / "2020-01-01-old", (0, 0))
    summary = night(make_plant(plant.root, {"c1": compressor_machine()}, keep="1ms"))
    assert [each["version"] for each in review.overview(plant)[MODEL]["versions"]] == [1, 3]
    assert len(list(plant.store.glob("registry/artifacts/*/*/artifacts/model"))) == 2
    assert not (plant.reports / "2020-01-01-old").exists() and (plant.root / summary["report"]).exists()
