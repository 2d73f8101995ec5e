"""`backtest`, `compare` and `survey`."""

import json

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

from forecasts import filter_machine, filter_plant
from forewarn.commands import compare
from forewarn.commands.survey import survey
from forewarn.detectors.forecasting import compare as forecasting_compare
from forewarn.detectors.protocol import kind_of
from forewarn.detectors.time_budget import TimeBudget
from forewarn.errors import UsageError
from forewarn.models.forecasting import lstm as lstm_candidates
from forewarn.simulate.cylinders import cylinders
from forewarn.stores import open_snapshot
from plants import compressor_plant, forewarn, intake, make_plant, simulated, trainer_for


def test_a_backtest_replays_nights_and_leaves_the_registry_alone(tmp_path):
    plant = compressor_plant(tmp_path, 14)
    result = json.loads(forewarn("backtest", "--nights", 3, "--json", cwd=plant.root).stdout)["c1.leak"]
    assert [night["decision"] for night in result["nights"]] == ["promoted", "kept", "kept"]
    assert all(
        night["events"] >= night["caught"]["nightly"] == night["caught"]["frozen"] > 0 for night in result["nights"]
    )
    page = (tmp_path / result["report"]).read_text()
    assert page.index("Both strategies ran the same model") < page.index("In all") < page.index("chart.png")
    assert not (plant.store / "registry").exists() and not (plant.repository / "history").exists()


def test_a_backtest_shows_a_stale_champion_being_replaced(tmp_path):
    readings, alarms = filter_machine(144 * 24, events=100)
    changed = readings.index >= 144 * 8  # from here on, the sign of an alarm is in the other sensor
    readings.loc[changed, ["dp", "air"]] = readings.loc[changed, ["air", "dp"]].to_numpy() + np.array([30, -30])
    intake(plant := filter_plant(tmp_path, readings, alarms))
    nights = kind_of(plant.config.model("m.a.7"), open_snapshot(plant)).backtest(17, lambda date: None)
    promotions = [number for number, night in enumerate(nights) if night.decision == "promoted"]
    assert promotions[0] == 0 and 2 <= promotions[1] <= 14  # the target of the gate's benchmark
    assert sum(night.caught["nightly"] for night in nights[-3:]) >= 0.8 * sum(night.events for night in nights[-3:])
    assert sum(night.caught["frozen"] for night in nights[-3:]) == 0


def test_a_survey_ranks_codes_and_suggests_a_config_that_loads(tmp_path):
    readings, soon = filter_machine(9000, events=30, ramp=8, every="1min")
    slow, late = filter_machine(9000, events=21, ramp=150, every="1min", seed=1)
    random = np.random.default_rng(0)
    noise = [pd.DataFrame({"timestamp": random.choice(readings["timestamp"], 25), "code": code}) for code in (1, 2, 3)]
    alarms = pd.concat([soon, late.assign(code="E/12"), *noise, soon[:2].assign(code=4)]).sort_values("timestamp")
    filter_plant(tmp_path, readings.assign(air=slow["dp"]), alarms, machine={"detectors": {}}, every="1min")
    result = json.loads(forewarn("survey", "m", "--json", cwd=tmp_path).stdout)
    found = {each["code"]: each for each in result["codes"]}
    assert set(list(found)[:2]) == {"7", "e/12"}
    assert [each["verdict"] for each in found.values()] == 2 * ["foreseeable"] + 3 * ["no_skill"] + ["too_few_events"]
    assert found["7"]["lead_seconds"] < 600 < found["e/12"]["lead_seconds"]
    plant = filter_plant(tmp_path, readings, alarms, every="1min", machine=YAML(typ="safe").load(result["config"]))
    assert {(model.codes, model.horizon) for model in plant.config.models.values()} == {(("7",), 10), (("e/12",), 60)}


def test_a_survey_finds_codes_in_a_column_that_no_detector_names(tmp_path):
    readings, alarms = filter_machine(3000, events=20)
    readings.assign(word=readings["timestamp"].isin(alarms["timestamp"]) * 7).to_csv(tmp_path / "a.csv", index=False)
    intake(plant := make_plant(tmp_path, {"m": {"source": {"url": "a.csv"}, "every": "10min"}}))
    with pytest.raises(UsageError, match="--column"):
        survey(plant, "m", open_snapshot(plant), None, print)
    assert 'column: "word"' in survey(plant, "m", open_snapshot(plant), "word", print).config


def tables_of(plant, model, cells, grid=False):
    """With time for so many cells."""
    intake(plant)
    started = []

    def count(name):
        started.append(name)
        budget.deadline = float("inf") if len(started) <= cells else 0

    budget = TimeBudget(0, count)
    return list(compare.compare(plant.config.model(model), open_snapshot(plant), budget, grid)), budget.footnotes


def test_compare_fills_the_compressor_papers_tables_or_says_why_not(tmp_path, monkeypatch):
    monkeypatch.setattr("forewarn.detectors.forecasting.compare.ROWS", 1000)
    (pairs, aldnet, lstm), footnotes = tables_of(compressor_plant(tmp_path, 8), "c1.leak", cells=9 * 7 + 1, grid=True)
    assert (len(pairs.rows), len(pairs.header), len(aldnet.rows), len(lstm.rows)) == (9, 1 + 7, 5, 12)
    assert all(float(cell.split(" / ")[1]) > 0.3 for row in pairs.rows[:2] for cell in row[1:3])
    assert " / " in aldnet.rows[0][1] and aldnet.rows[0][2] == lstm.rows[0][1] == f"({len(footnotes)})"
    assert "time budget" in footnotes[-1]


def test_a_cell_of_the_lstm_grid_is_an_average_precision(monkeypatch):
    monkeypatch.setattr(lstm_candidates, "PAPER_EPOCHS", 1)
    monkeypatch.setattr(forecasting_compare, "ROWS", 100)

    def only_one(name):
        budget.deadline = float("inf") if name == "layers, heads (1, 2), dropout 0.1" else 0

    budget = TimeBudget(0, only_one)
    *_, grid = forecasting_compare.paper_tables(trainer_for(simulated(8)), budget, grid=True)
    assert 0 < float(grid.rows[0][1]) <= 1


def test_compare_gives_the_cylinder_papers_table(tmp_path):
    cylinders(1, 20).to_parquet(tmp_path / "a.parquet")
    detector = {"kind": "cycle_leak", "flow": "flow", "pressure": "pressure", "label": "leak", "cycle": "cycle"}
    plant = make_plant(
        tmp_path, {"rig": {"source": {"url": "a.parquet"}, "every": "10ms", "detectors": {"d": detector}}}
    )
    (table,), footnotes = tables_of(plant, "rig.d", cells=9)
    assert [row[:2] for row in table.rows] == [
        [s, c] for s in ("flow", "pressure", "exergy") for c in ("SVM", "KNN", "GPC")
    ]
    assert footnotes == [] and float(table.rows[0][2]) == pytest.approx(1, abs=0.1)
