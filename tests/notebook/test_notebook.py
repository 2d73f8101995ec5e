"""The notebook's API. tests/registry/test_every_kind.py compares it with a night, for each kind."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pytest

from forewarn.errors import ForewarnError, UsageError
from forewarn.notebook import fit, open_plant
from forewarn.simulate.exports import write_daily
from plants import compressor_machine, make_plant, night, simulated

FITTING, READING = re.findall(
    "```python\n(.*?)```", (Path(__file__).parents[2] / "docs/notebook.md").read_text(), re.DOTALL
)
MODEL, QUICK = "compressor-1.leak", {"kind": "blow_off", "candidates": ["threshold"]}


@pytest.fixture(scope="module")
def works(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook") / "works"
    write_daily(simulated(10), folder / "exports", ".parquet")
    night(make_plant(folder, {"compressor-1": compressor_machine("exports/*.parquet")}, timezone="+01:00"))
    return open_plant(folder)


def test_the_example_without_a_plant_warns_on_an_unseen_day_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    exec(FITTING, names := {})
    model, scores = names["model"], names["scores"]
    assert (model.decision, model.candidate, list(model.metrics.index)) == ("promoted", "trees", ["trees", "threshold"])
    assert scores["sensors"].notna().any() and not list(tmp_path.glob("forewarn*"))
    assert model.charts["trade_off"].startswith(b"\x89PNG") and "It warns of a blow-off" in model._repr_markdown_()
    with pytest.raises(UsageError, match="Did you mean `trees`"):
        model.score(names["last_day"], candidate="tree")


def test_the_example_with_a_plant(works, monkeypatch):
    monkeypatch.chdir(works.folder.parent)
    exec(READING, names := {})
    assert (works.machines, works.models) == (["compressor-1"], [MODEL])
    assert len(names["rows"]) == 10 * 1440
    assert (
        pd.Timedelta(0) <= names["scores"]["timestamp"][0] - pd.Timestamp("2026-03-08 00:00+01:00") < pd.Timedelta("1D")
    )
    assert works.history()[["by", "decision", "champion"]].values.tolist() == [["the nightly gate", "promoted", 1]]
    assert works.versions(MODEL).loc[1, ["candidate", "decision", "status"]].tolist() == [
        "trees",
        "promoted",
        "champion",
    ]
    assert works.scores("compressor-1", since=pd.Timestamp("2026-03-08"))["model"].dropna().unique().tolist() == [MODEL]


def test_a_plant_without_a_night_has_empty_tables_and_says_what_to_do(tmp_path):
    plant = open_plant(make_plant(tmp_path, {"compressor-1": compressor_machine()}).root)
    assert plant.versions(MODEL).empty and plant.history().empty
    with pytest.raises(ForewarnError, match="forewarn run"):
        plant.table("compressor-1")


def test_the_labels_of_an_exported_table_are_not_learned_from(works):
    table = works.table("compressor-1").set_index("timestamp")
    assert f"label:{MODEL}" in table and "label" not in fit(table, QUICK)._repr_markdown_()


def test_an_alarm_log_is_a_dataframe_and_the_step_is_that_of_the_rows():
    table = simulated(8).assign(timestamp=lambda each: pd.date_range("2026-03-01", periods=len(each), freq="5s"))
    opens = table["BOV"].gt(5)
    events = table.loc[opens & ~opens.shift(fill_value=True), ["timestamp"]].assign(code="E7")
    model = fit(table.drop(columns="BOV"), QUICK | {"kind": "fault_codes", "codes": ["E7"]}, events=events)
    assert model.metrics["test_events"].item() > 0 and "code E7 up to 50 s ahead" in model._repr_markdown_()


@pytest.mark.parametrize(
    ("change", "detector", "keys", "message"),
    [
        (lambda table: table, {"horizn": 5}, {}, "^detector: unknown key `horizn`. Did you mean `horizon`"),
        (lambda table: table, {}, {"every": "often"}, "^every: `often` is not a duration"),
        (lambda table: table, {"kind": "fault_codes", "column": "BOV", "codes": [1, 2]}, {}, "Fit one at a time"),
        (lambda table: table.to_numpy(), {}, {}, "must be a pandas DataFrame"),
        (lambda table: table[:0], {}, {}, "no rows"),
        (lambda table: table.drop(columns="timestamp"), {}, {}, "timestamp"),
        (lambda table: table.drop(columns="BOV"), {}, {}, "`BOV`"),
        (lambda table: table, {}, {}, "Nothing can be learned"),
    ],
)
def test_a_mistake_is_named(change, detector, keys, message):
    with pytest.raises(ForewarnError, match=message):
        fit(change(simulated(8)[:300]), QUICK | detector, **keys)


def test_importing_it_loads_no_library_for_training_or_serving():
    code = "import sys, forewarn; print(*sys.modules); import forewarn.notebook; print(*sys.modules)"
    package, notebook = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert not {"numpy", "pandas", "pydantic"} & set(package.split())
    assert not {"airflow", "dvc", "great_expectations", "mlflow", "sklearn", "torch"} & set(notebook.split())
