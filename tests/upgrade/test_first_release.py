"""What was stored by the first release opens whole with today's code."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from forewarn.commands import feedback, promotion
from forewarn.commands.export import export
from forewarn.commands.score import score
from forewarn.pipeline.steps.registry import check_registry
from forewarn.plant import Plant
from forewarn.stores import channel_of, history_of, open_snapshot, registry_of
from plants import forewarn, intake, night

HERE = Path(__file__).parent
MODELS = ["c1.leak", "embosser.jam.2509", "press.seals"]


@pytest.fixture(scope="module")
def stored(old_code, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant") / "works"
    made = subprocess.run(
        [sys.executable, HERE / "make_plant.py", folder], env=old_code, capture_output=True, text=True
    )
    assert made.returncode == 0, made.stderr
    assert json.loads((folder / "store/repository/ledgers/c1.json").read_text())["format"] == 1
    shutil.copytree(folder, folder.with_name("as stored"))
    return folder


@pytest.fixture
def plant(stored):
    """As the first release left it, and in the same folder, since the device knows the releases by their path."""
    shutil.rmtree(stored)
    return Plant.open(shutil.copytree(stored.with_name("as stored"), stored))


def assert_same_rows_and_scores(plant):
    for machine in plant.config.machines:
        pd.testing.assert_frame_equal(
            export(plant, machine).to_pandas(), pd.read_parquet(plant.root / f"seen/{machine}.parquet")
        )
    for model in MODELS:
        pd.testing.assert_frame_equal(
            score(plant, model).to_pandas(), pd.read_parquet(plant.root / f"seen/{model}.parquet")
        )


def replay(plant, environment=None):
    command = ["-m", "forewarn_edge", "run", "--home", "device", "--machine", "c1", "--replay", "seen/replay.csv"]
    done = subprocess.run(
        [sys.executable, *command], cwd=plant.root, env=environment, capture_output=True, text=True, check=True
    )
    assert "refused" not in done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_the_rows_scores_history_and_versions_are_the_same(plant):
    assert_same_rows_and_scores(plant)
    for command in ("history", "models"):
        assert json.loads(forewarn(command, "--json", cwd=plant.root).stdout) == json.loads(
            (plant.root / f"seen/{command}.json").read_text()
        )
    assert "acted" in [verdict for _, verdict in feedback.recent_warnings(plant, MODELS[0])]
    shutil.rmtree(plant.store / "cache")
    rebuilt = intake(plant)
    assert (rebuilt.failures, rebuilt.problems, [each.changes for each in rebuilt.validated.values()]) == (
        [],
        [],
        [[]] * 3,
    )
    assert_same_rows_and_scores(plant)


def test_the_upgraded_device_gives_the_same_warnings(plant):
    events = [json.loads(line) for line in (plant.root / "seen/events.jsonl").read_text().splitlines()]
    assert replay(plant) == events and "warning" in {event["type"] for event in events}


def test_the_next_night_and_release_go_through_to_a_device_of_either_release(plant, old_code):
    snapshot, number, rows = open_snapshot(plant).id, channel_of(plant).latest().number, len(export(plant, "c1"))
    shutil.copy(plant.root / "seen/next night.csv", plant.root / "c1/latest.csv")
    summary = night(plant)
    assert (summary["problems"], summary["broken"]) == ([], False)
    assert [machine["problems"] for machine in summary["machines"].values()] == [[]] * 3
    assert summary["machines"]["c1"]["new_rows"] == 1440 and len(export(plant, "c1", snapshot)) == rows
    assert history_of(plant, MODELS[0]).is_rolled_back and summary["models"][MODELS[0]]["decision"] != "promoted"
    version = promotion.promote(plant, MODELS[0], "challenger", "ada", "A trial.").champion
    assert channel_of(plant).latest().number > number and list(channel_of(plant).latest().models) == MODELS
    for environment in (old_code, None):
        assert {event["version"] for event in replay(plant, environment)} == {version}


def test_its_champions_are_recovered_if_the_registry_is_lost(plant):
    shutil.rmtree(plant.store / "registry")
    assert [problem.kind for problem in check_registry(plant, MODELS)] == ["champion_recovered"] * 3
    assert [registry_of(plant).aliases(model)["champion"] for model in MODELS] == [2, 1, 1]
    assert_same_rows_and_scores(plant)
