"""After any mishap, the next run ends where an undisturbed one would have."""

import errno
import json
import os
import shutil
import subprocess
import sys
import traceback
from itertools import count

import pytest

from forewarn.commands import review
from forewarn.pipeline.graph import STEPS
from forewarn.pipeline.steps import drift
from forewarn.registry.mlflow_registry import Registry
from forewarn.stores import channel_of, history_of
from plants import compressor_plant, exported, intake, night, outbox

DAYS = 10


def state(plant):
    versions = review.overview(plant)["c1.leak"]["versions"]
    return {
        "versions": [(each["version"], each["snapshot"], each["metrics"]) for each in versions],
        "history": [(entry.champion, entry.gate_result.reason) for entry in history_of(plant, "c1.leak").entries],
        "release": channel_of(plant).latest().model_dump(exclude={"keys"}),
        "promotions told": sum("1 model promoted" in mail["Subject"] for mail in outbox(plant)),
    }


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    plant = compressor_plant(tmp_path_factory.mktemp("calm"), DAYS)
    night(plant)
    return state(plant)


def start(plant):
    command = [sys.executable, "-m", "forewarn", "run", "--json", "--plant", plant.root]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_a_night_that_is_killed_as_each_step_starts(tmp_path, undisturbed):
    plant = compressor_plant(tmp_path, DAYS)
    for step in STEPS:
        with start(plant) as process:
            next(line for line in process.stderr if line.startswith(step.name))
            process.kill()
    summary = night(plant)
    assert (summary["models"]["c1.leak"]["decision"], summary["machines"]["c1"]["new_rows"]) == (
        "promoted",
        DAYS * 1440,
    )
    assert state(plant) == undisturbed


def test_a_night_that_dies_at_each_kind_of_write(tmp_path, undisturbed, monkeypatch):
    plant, seen, fsync = compressor_plant(tmp_path, DAYS), set(), os.fsync

    def die_once_per_place(descriptor):
        frames = [frame for frame in traceback.extract_stack()[:-1] if "forewarn" in frame.filename]
        place = tuple((frame.filename, frame.lineno) for frame in frames[-5:])
        if place not in seen:
            seen.add(place)
            raise KeyboardInterrupt
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", die_once_per_place)
    for deaths in count():
        try:
            night(plant)
        except KeyboardInterrupt:
            continue
        assert deaths > 15
        break
    assert state(plant) == undisturbed


def test_a_full_disk(tmp_path, undisturbed, monkeypatch):
    plant, room, fsync = compressor_plant(tmp_path, DAYS), iter(range(15)), os.fsync

    def fill(descriptor):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill)
        summary = night(plant)
    assert (
        summary["broken"]
        and "No space left on device. Free some disk space" in summary["machines"]["c1"]["problems"][0]
    )
    night(plant)
    assert state(plant) == undisturbed


def test_a_registry_that_is_down_is_mailed_about(tmp_path, undisturbed, monkeypatch):
    plant = compressor_plant(tmp_path, DAYS)
    with monkeypatch.context() as patch:
        patch.setattr(Registry, "add", lambda *_, **__: (_ for _ in ()).throw(ConnectionError("refused")))
        assert night(plant)["machines"]["c1"]["problems"] == [
            "The retrain step of c1.leak failed: ConnectionError: refused"
        ]
    assert outbox(plant)[0]["Subject"].startswith("Action needed: c1 failed")
    night(plant)
    assert state(plant) == undisturbed


def test_a_drift_check_that_fails_decides_nothing(tmp_path, undisturbed, monkeypatch):
    plant = compressor_plant(tmp_path, DAYS)
    with monkeypatch.context() as patch:
        patch.setattr(drift, "drifted_sensors", lambda *_: 1 / 0)
        assert night(plant)["models"]["c1.leak"]["champion"] is None
    night(plant)
    assert state(plant) == undisturbed


def test_a_remote_that_was_lost_is_filled_again_though_nothing_is_new(tmp_path):
    plant = compressor_plant(tmp_path, 2)
    snapshot = intake(plant).snapshot
    shutil.rmtree(plant.store / "remote/files")
    assert (intake(plant).snapshot, len(exported(plant, "c1"))) == (snapshot, 2 * 1440)


def test_two_runs_at_once(tmp_path, undisturbed):
    plant = compressor_plant(tmp_path, DAYS)
    outputs = [process.communicate()[0] for process in [start(plant), start(plant)]]
    assert sorted(json.loads(output)["models"]["c1.leak"]["decision"] for output in outputs) == [
        "promoted",
        "unchanged",
    ]
    assert state(plant) == undisturbed
