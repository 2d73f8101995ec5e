"""A machine's own expectations, and what each `on_failure` does."""

import json

import numpy as np
import pytest
from great_expectations import ExpectationSuite

from logger import assert_holds, last_mail, readings, save
from plants import intake, make_plant, night

BELOW_TEN = {"expect": "column_values_to_be_between", "column": "p", "max_value": 10}


def plant_with(folder, *expectations):
    """Two days, of which the second has five readings of `p` that are far too high."""
    (folder / "in").mkdir()
    plant = make_plant(folder, {"m": {"source": {"url": "in/*.csv"}, "expectations": list(expectations)}})
    table = readings(0, days=2)
    table.loc[2000:2004, "p"] = 50
    save(plant, table[:1440], "good.csv")
    save(plant, table[1440:], "odd.csv")
    return plant, table


def test_a_failure_is_only_reported_by_default_and_stored_in_the_librarys_format(tmp_path):
    plant, table = plant_with(tmp_path, BELOW_TEN)
    night(plant)
    assert_holds(plant, table)
    assert "in/odd.csv" in last_mail(plant) and "5 of 1,440 rows are not as expected" in last_mail(plant)
    stored = {path.stem: json.loads(path.read_text()) for path in plant.reports.glob("quality/m/*.json")}
    (expectation,) = ExpectationSuite(**stored.pop("suite")).expectations
    assert (expectation.column, expectation.max_value) == ("p", 10)
    outcomes = {result["meta"]["checked"]: result["success"] for result in stored.values()}
    assert outcomes == {"in/good.csv": True, "in/odd.csv": False}


def test_blank_costs_only_the_readings_that_fail(tmp_path):
    plant, table = plant_with(tmp_path, BELOW_TEN | {"on_failure": "blank"})
    assert [problem.kind for problem in intake(plant).problems] == ["check_failed"]
    table.loc[2000:2004, "p"] = np.nan
    assert_holds(plant, table)


def test_blank_costs_the_files_column_if_a_statistic_fails(tmp_path):
    maximum = {"expect": "expect_column_max_to_be_between", "column": "p", "max_value": 10, "on_failure": "blank"}
    plant, table = plant_with(tmp_path, maximum)
    intake(plant)
    table.loc[1440:, "p"] = np.nan
    assert_holds(plant, table)


def test_set_aside_costs_the_file_until_the_expectation_is_dropped(tmp_path):
    plant, table = plant_with(tmp_path, BELOW_TEN | {"on_failure": "set_aside"})
    (problem,) = intake(plant).problems
    assert (problem.kind, problem.subject) == ("file_set_aside", "in/odd.csv")
    assert "column_values_to_be_between `p` failed" in problem.message
    assert_holds(plant, table[:1440])
    assert intake(make_plant(tmp_path, {"m": {"source": {"url": "in/*.csv"}}})).problems == []
    assert_holds(plant, table)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"expect": "column_values_to_be_betwen"}, "column_values_to_be_between"),
        ({"maximum": 3}, "maximum"),
        ({"column": "pp"}, "Is its column there?"),
    ],
)
def test_a_mistake_in_an_expectation_is_named(tmp_path, mistake, message):
    plant, _ = plant_with(tmp_path, BELOW_TEN | mistake)
    night(plant)
    assert message in last_mail(plant)
