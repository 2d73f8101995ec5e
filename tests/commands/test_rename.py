"""`forewarn rename`."""

import shutil

import pytest

from forewarn.commands import feedback, review
from forewarn.commands.export import export
from forewarn.commands.promotion import withdraw
from forewarn.commands.rename import rename
from forewarn.commands.score import score
from forewarn.errors import UsageError
from forewarn.plant import Plant
from forewarn.simulate.exports import write_daily
from forewarn.stores import channel_of, history_of, open_snapshot, registry_of
from logger import last_mail
from plants import exported, forewarn, intake, night, simulated

CONFIG = """\
defaults:
  source: {url: "exports/{machine}/*.csv"}
machines:
  c1:   # the old one in hall 2
    running_when: {sensor: motor_current, above: 20}
    detectors:
      leak: {kind: blow_off, candidates: [trees]}
"""
DAYS = 11


@pytest.fixture(scope="module")
def established(tmp_path_factory):
    """It has a champion and a verdict, and its exports have expired."""
    folder = tmp_path_factory.mktemp("plant")
    (folder / "forewarn.yaml").write_text(CONFIG)
    plant = Plant.open(folder)
    write_daily(simulated(DAYS)[:-1440], folder / "exports/c1")
    assert night(plant)["models"]["c1.leak"]["champion"] == 1
    write_daily(simulated(DAYS)[-1440:], folder / "exports/c1")
    night(plant)
    feedback.mark(plant, "c1.leak", feedback.recent_warnings(plant, "c1.leak")[0][0].start, "acted", "ada")
    night(plant)
    shutil.rmtree(folder / "exports/c1")
    return plant


@pytest.fixture
def plant(established, tmp_path):
    return Plant.open(shutil.copytree(established.root, tmp_path / "plant"))


def assert_moved(plant, established, model):
    plant, machine = Plant.open(plant.root), model.partition(".")[0]
    summary = night(plant)
    assert (summary["problems"], summary["machines"][machine]["problems"]) == ([], [])
    assert list(channel_of(plant).latest().models) == [model]
    assert exported(plant, machine).to_numpy().tobytes() == exported(established, "c1").to_numpy().tobytes()
    assert score(plant, model).equals(score(established, "c1.leak"))
    assert [entry.model for entry in review.entries(plant)][:3] == [model] * 3
    assert registry_of(plant).aliases(model)["champion"] == history_of(plant, model).champion == 1
    assert f",acted,{model}," in (plant.root / f"feedback/{machine}.csv").read_text()
    return plant


def test_a_machine_keeps_its_rows_models_history_and_old_snapshots(plant, established):
    snapshot = open_snapshot(plant).id
    assert "forewarn enrol 'hall 2'" in forewarn("rename", "c1", "hall 2", cwd=plant.root).stdout
    assert (plant.root / "forewarn.yaml").read_text() == CONFIG.replace("c1:", "hall 2:")
    plant = assert_moved(plant, established, "hall 2.leak")
    assert len(export(plant, "hall 2", snapshot)) == DAYS * 1440


def test_a_detector_is_renamed_too(plant, established):
    rename(plant, "c1.leak", "c1.surge")
    assert_moved(plant, established, "c1.surge")


def test_a_name_changed_only_in_the_config_is_reported_and_can_be_mended_after_that_night(plant, established):
    (plant.root / "forewarn.yaml").write_text(CONFIG.replace("c1:", "c2:"))
    write_daily(simulated(DAYS)[-9 * 1440 :], plant.root / "exports/c2")
    assert night(plant)["models"]["c2.leak"]["challenger"] == 1
    assert "c1.leak" in channel_of(plant).latest().models
    assert last_mail(plant).startswith("Action needed") and "`forewarn rename c1 NEW`" in last_mail(plant)
    (displaced,) = rename(Plant.open(plant.root), "c1", "c2").set_aside
    assert registry_of(plant).numbers(displaced) == {1}
    intake(plant)
    assert_moved(plant, established, "c2.leak")


def test_a_withdrawn_model_does_not_displace_the_one_that_runs_under_the_new_name(plant):
    (plant.root / "forewarn.yaml").write_text(CONFIG.replace("leak:", "surge:"))
    assert night(plant)["models"]["c1.surge"]["champion"] == 1
    withdraw(Plant.open(plant.root), "c1.leak", "ada", "renamed")
    assert rename(Plant.open(plant.root), "c1.leak", "c1.surge").models == {}
    assert list(channel_of(plant).latest().models) == ["c1.surge"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("c7", "c2", "Nothing is stored under `c7`"),
        ("c1", "../x", "two names of a machine"),
        ("c1", "a/b", "cannot be a name"),
        ("c1", "c1", "two names"),
    ],
)
def test_a_bad_call_changes_nothing(established, old, new, message):
    with pytest.raises(UsageError, match=message):
        rename(established, old, new)
    assert (established.root / "forewarn.yaml").read_text() == CONFIG
