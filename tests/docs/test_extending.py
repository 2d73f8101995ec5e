"""The examples of docs/extending.md, installed and run as a user would."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd

from forewarn.plant import Plant
from forewarn.simulate.exports import write_daily
from plants import forewarn, night, simulated

PAGE = (Path(__file__).parents[2] / "docs/extending.md").read_text()


def blocks(language):
    return re.findall(f"```{language}\n(.*?)```", PAGE, re.DOTALL)


def installed(folder):
    """The environment in which the page's two packages and their entry points are found."""
    for code in blocks("python"):
        path = folder / code.partition("\n")[0].removeprefix("# ")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(code)
    groups = tomllib.loads(*blocks("toml"))["project"]["entry-points"]
    (metadata := folder / "ceiling-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: ceiling\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(
        "".join(f"[{group}]\n{name} = {value}\n" for group, points in groups.items() for name, value in points.items())
    )
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), *filter(None, [os.environ.get("PYTHONPATH")])])}


def test_the_candidate_is_trained_and_promoted(tmp_path):
    (tmp_path / "forewarn.yaml").write_text(blocks("yaml")[0])
    write_daily(simulated(10), tmp_path / "exports")
    assert night(Plant.open(tmp_path))["models"]["compressor-1.leak"]["decision"] == "promoted"


def test_the_new_kind_goes_from_a_night_to_a_warning_on_a_device(tmp_path):
    place = {"cwd": tmp_path, "env": installed(tmp_path / "site")}
    (tmp_path / "forewarn.yaml").write_text(blocks("yaml")[1])
    times = pd.date_range("2026-03-01", periods=3000, freq="min")
    table = pd.DataFrame({"timestamp": times, "temperature": np.random.default_rng(0).normal(60, 1, 3000)})
    write_daily(table, tmp_path / "exports")
    table[:3].assign(temperature=[60, 75, 60]).to_csv(tmp_path / "live.csv", index=False)

    assert json.loads(forewarn("run", "--json", **place).stdout)["models"]["pump.heat"]["decision"] == "promoted"
    forewarn("score", "pump.heat", "scores.csv", **place)
    assert pd.read_csv(tmp_path / "scores.csv")["warning"].sum() == 3

    def agent(*arguments, **changes):
        command = [sys.executable, "-m", "forewarn_edge", *arguments, "--home", "device"]
        return subprocess.run(command, capture_output=True, text=True, **place | changes)

    enrol = shlex.split(forewarn("enrol", "pump", **place).stdout)[1:]
    assert "no installed package can run a model of the kind `ceiling`" in agent(*enrol, env=None).stderr
    assert agent(*enrol).returncode == 0
    events = map(json.loads, agent("run", "--replay", "live.csv").stdout.splitlines())
    assert [event["type"] for event in events] == ["clear", "warning", "clear"]
