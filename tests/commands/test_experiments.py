"""`backtest` and `compare`."""

import json

import pytest

from forewarn.commands import compare
from forewarn.detectors.time_budget import TimeBudget
from forewarn.simulate.cylinders import cylinders
from forewarn.stores import open_snapshot
from plants import compressor_plant, forewarn, intake, make_plant


def test_a_backtest_replays_nights_and_leaves_the_registry_alone(tmp_path):
    plant = compressor_plant(tmp_path, 14)
    result = json.loads(forewarn("backtest", "--nights", 3, "--json", cwd=plant.root).stdout)["c1.leak"]
    assert [night["decision"] for night in result["nights"]] == ["promoted", "kept", "kept"]
    assert all(
        night["events"] >= night["caught"]["nightly"] == night["caught"]["frozen"] > 0 for night in result["nights"]
    )
    assert "chart.png" in (tmp_path / result["report"]).read_text()
    assert not (plant.store / "registry").exists() and not (plant.repository / "history").exists()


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
