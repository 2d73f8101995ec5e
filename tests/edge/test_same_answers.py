"""Real and simulated data through a real broker gives what `forewarn score` gives."""

import json

import numpy as np
import pandas as pd
import pytest

from forewarn.commands import promotion
from forewarn.commands.score import score
from forewarn.models.forecasting import lstm
from forewarn.simulate.cylinders import cylinders
from forewarn.simulate.embosser import embosser
from plants import assert_mlflow_scores_alike, compressor_machine, make_plant, night, simulated


@pytest.fixture
def both(tmp_path, broker, agent, monkeypatch):
    """Train on a table, send its rows from `first` on, and return the plant's answers and the agent's."""
    monkeypatch.setattr(lstm, "STEPS", 40)

    def both(table, first, machine, model, before=None):
        table.to_parquet(tmp_path / "data.parquet")
        machine["source"] = {"url": "data.parquet", **machine.get("source", {})}
        plant = make_plant(tmp_path, {"m": machine})
        assert night(plant)["models"][model]["challenger"]
        promotion.promote(plant, model, "challenger", "ada", "A trial.")
        assert_mlflow_scores_alike(plant, model)
        sent = table[first:] if before is None else pd.concat([before, table[first:]])
        records = json.loads(sent.to_json(orient="records", date_format="iso", date_unit="us", double_precision=15))
        agent.enrol(plant, "m", broker.start(), allowance=30).start()
        broker.send("m", records)
        agent.wait_for_readings(len(records))
        agent.stop()
        at_machine = pd.DataFrame(agent.events("score", "cycle"))
        at_machine.index = pd.to_datetime(at_machine["time"], format="ISO8601")
        return score(plant, model).to_pandas().set_index("timestamp")[at_machine.index[0] :], at_machine

    return both


def assert_same_scores(at_plant, at_machine, warm_up):
    assert at_machine.index.tolist() == at_plant.index.tolist()
    columns = ["probability", "uncertainty", "warning"]
    np.testing.assert_allclose(at_machine[columns][warm_up:].astype(float), at_plant[columns][warm_up:], atol=1e-4)


def test_nitrogen(real_data, both, agent):
    table = pd.concat(
        [pd.read_csv(path, parse_dates=["timestamp"]) for path in sorted(real_data.glob("nitrogen/*.csv"))]
    )
    detector = {"kind": "fault_codes", "column": "fault", "codes": [1], "horizon": 30}
    at_plant, at_machine = both(table, -8000, {"detectors": {"d": detector}}, "m.d.1")
    assert_same_scores(at_plant, at_machine, warm_up=600)
    starts = at_machine.index[np.diff(at_machine["warning"].astype(int), prepend=0) > 0]
    assert [pd.Timestamp(event["time"]) for event in agent.events("warning")] == starts.tolist() != []


def test_cnc(real_data, both):
    table = pd.read_csv(real_data / "cnc/2018-06.csv.gz", dtype=str).assign(
        timestamp=lambda t: pd.to_datetime(t["timestamp"], format="ISO8601", errors="coerce")
    )
    table = table.dropna().sort_values("timestamp", kind="stable")
    known = table[:-80_000].groupby("name").last().reset_index().assign(timestamp=table["timestamp"].iloc[-80_000])
    detector = {"kind": "fault_codes", "column": "alarm", "codes": [1101], "candidates": ["lstm"]}
    machine = {"source": {"layout": "long"}, "every": "1s", "detectors": {"d": detector}}
    at_plant, at_machine = both(table, -80_000, machine, "m.d.1101", before=known)
    assert_same_scores(at_plant, at_machine, warm_up=1000)
    assert at_machine["warning"].any()


def test_simulated_rows_with_holes_and_missing_readings(both, agent):
    table = simulated(8).drop(index=range(10_900, 10_930)).reset_index(drop=True)
    table.loc[::41, "air_demand"] = np.nan
    machine = compressor_machine(candidates=["trees"]) | {"source": {}}
    at_plant, at_machine = both(table, -1000, machine, "m.leak")
    assert_same_scores(at_plant, at_machine, warm_up=100)
    assert agent.events("warning")


def test_simulated_change_only_records(both):
    table = embosser(hours=3, counts={2509: 14}).astype({"name": str})
    known = table[:-8000].groupby("name").last().reset_index().assign(timestamp=table["timestamp"].iloc[-8000])
    detector = {"kind": "fault_codes", "column": "alarm", "codes": [2509], "candidates": ["lstm"]}
    machine = {"source": {"layout": "long"}, "every": "1s", "detectors": {"d": detector}}
    at_plant, at_machine = both(table, -8000, machine, "m.d.2509", before=known)
    assert_same_scores(at_plant, at_machine, warm_up=400)
    assert at_machine["probability"][400:].nunique() > 100


def assert_same_classes(at_plant, at_machine):
    assert at_machine["class"].to_dict() == at_plant["class"].to_dict()
    np.testing.assert_allclose(at_machine["probability"], at_plant["probability"], atol=1e-4)
    assert at_machine["class"].nunique() > 1


def test_hydraulic(real_data, both):
    table = pd.read_parquet(real_data / "hydraulic/cycles.parquet").query("cycle >= 1500")
    detector = {"kind": "cycle_leak", "flow": "flow", "label": "leak", "cycle": "cycle", "candidates": ["pieces_lda"]}
    assert_same_classes(*both(table, -60 * 600, {"every": "100ms", "detectors": {"d": detector}}, "m.d"))


def test_simulated_cycles_that_a_column_numbers(both):
    detector = {"kind": "cycle_leak", "flow": "flow", "label": "leak", "cycle": "cycle", "candidates": ["pieces_lda"]}
    table = cylinders(1, 12, states={"normal": (0, 0), "worn": (35, 0)})
    first = int(np.argmax(table["cycle"] == table["cycle"].min() + 8))
    assert_same_classes(*both(table, first, {"every": "10ms", "detectors": {"d": detector}}, "m.d"))


def test_simulated_cycles_that_must_be_found_in_the_signal(both, agent):
    detector = {"kind": "cycle_leak", "flow": "flow", "label": "leak", "period": "4s", "candidates": ["pieces_lda"]}
    table = cylinders(1, 15).drop(columns="cycle")
    assert_same_classes(*both(table, -15_000, {"every": "10ms", "detectors": {"d": detector}}, "m.d"))
    assert [event["class"] for event in agent.events("warning")][-2:] == ["cylinder1-35", "cylinder2-35"]
