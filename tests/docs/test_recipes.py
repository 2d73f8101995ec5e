"""The examples of docs/exports.md."""

import re
from pathlib import Path

import numpy as np
import pytest
from ruamel.yaml import YAML

from forewarn.config import load_config
from forewarn.data.quality.expectations import own_expectation
from plants import exported, intake, make_plant

PAGE = (Path(__file__).parents[2] / "docs/exports.md").read_text()
RECIPES = dict(section.split("\n", 1) for section in PAGE.partition("\n## Queries")[0].split("\n### ")[1:])


@pytest.mark.parametrize("vendor", RECIPES)
def test_a_recipe_reads_its_sample(tmp_path, vendor):
    sample, keys = re.findall("```\\w+\n(.*?)```", RECIPES[vendor], re.DOTALL)
    (tmp_path / "run-20260316-0800.csv").write_text(sample)
    plant = make_plant(tmp_path, {"m": {"source": {"url": "*.csv", **YAML(typ="safe").load(keys)}}})
    assert intake(plant).problems == []
    table = exported(plant)
    assert (list(table), table.index.strftime("%F %R").tolist()) == (
        ["air", "oil"],
        ["2026-03-16 08:00", "2026-03-16 08:01"],
    )
    last_oil = 41.5 if vendor == "InfluxDB" else np.nan  # the other samples lose that reading
    np.testing.assert_allclose(table, [[6.1, 41.5], [6.8, last_oil]])


def test_the_configs_are_valid(tmp_path):
    machines = []
    for text in re.findall("```yaml\n(machines:.*?)```", PAGE, re.DOTALL):
        (tmp_path / "forewarn.yaml").write_text(text)
        machines += load_config(tmp_path / "forewarn.yaml").machines.values()
    assert [machine.source[0].is_database for machine in machines] == [True, True, True, False]
    assert len([own_expectation(each) for each in machines[-1].expectations]) == 3
