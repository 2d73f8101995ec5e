"""A plant that loses its registry, its releases or its keys recovers, or names the way out."""

import json
import os
import shutil
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path
from urllib.request import urlopen

import pytest

from forewarn.commands import promotion, review
from forewarn.commands.enrol import enrolment
from forewarn.commands.score import score
from forewarn.errors import ForewarnError
from forewarn.pipeline.graph import STEPS
from forewarn.pipeline.runner import describe, run_night
from forewarn.pipeline.steps.release import release
from forewarn.plant import Plant
from forewarn.registry.draft import ModelVersionDraft
from forewarn.registry.mlflow_registry import Registry
from forewarn.simulate.exports import write_daily
from forewarn.stores import channel_of, history_of, keys_of, registry_of
from forewarn_edge.agent.device import Device
from forewarn_edge.agent.updates import Updater
from forewarn_edge.manifest import sha256_of
from logger import last_mail, reconfigured
from plants import compressor_machine, compressor_plant, forewarn, free_port, make_plant, night, simulated, wait_for

MODEL, DAYS = "c1.leak", 10


@pytest.fixture(scope="module")
def established(tmp_path_factory):
    """Versions 1 and 2 have been champion, and 3 is a challenger that waits."""
    plant = compressor_plant(tmp_path_factory.mktemp("plant"), DAYS, promotion="manual")
    for version, horizon in [(1, 3), (2, 4), (3, 5)]:
        plant = make_plant(plant.root, {"c1": compressor_machine(promotion="manual", horizon=horizon)})
        assert night(plant)["models"][MODEL]["challenger"] == version
        if version < 3:
            promotion.promote(plant, MODEL, "challenger", "ada", "A trial.")
    return plant


@pytest.fixture
def plant(established, tmp_path):
    return Plant.open(shutil.copytree(established.root, tmp_path / "plant"))


@pytest.fixture
def device(plant, tmp_path):
    """A function that has an enrolled device look for a release, and returns the hash of each bundle that it runs."""
    settings = Device(name="d", machines=["c1"], releases=str(plant.releases), keys=keys_of(plant).public())

    def update():
        (updater := Updater(tmp_path / "device", settings)).pull()
        return {model.name: model.released.sha256 for model in updater.current().models}

    update()
    return update


def next_night(plant):
    write_daily(simulated(DAYS + 1)[DAYS * 1440 :], plant.root / "exports")
    return night(plant)


def assert_all_agree(plant):
    champion, registry = history_of(plant, MODEL).champion, registry_of(plant)
    released = channel_of(plant).latest().models[MODEL]
    assert registry.aliases(MODEL)["champion"] == champion == released.version
    assert sha256_of(registry.bundle(MODEL, champion)) == released.sha256


LOSSES = {
    "the folder": (lambda plant: shutil.rmtree(plant.store / "registry"), 2),
    "the artifacts": (lambda plant: shutil.rmtree(plant.store / "registry/artifacts"), 4),
    "the champion": (lambda plant: registry_of(plant).client.delete_model_version(MODEL, "2"), 4),
    "the model": (lambda plant: registry_of(plant).client.delete_registered_model(MODEL), 2),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_champion_that_the_registry_has_lost_comes_back_from_the_releases(plant, device, loss):
    (lose, number), running, scores = LOSSES[loss], device(), score(plant, MODEL)
    lose(plant)
    summary = next_night(plant)
    assert (summary["broken"], summary["machines"]["c1"]["status"]) == (False, "ok")
    assert f"registered again from the releases, as version {number}" in summary["problems"][0]
    assert summary["models"][MODEL]["champion"] == number and summary["models"][MODEL]["challenger"] > max(3, number)
    assert device() == running and score(plant, MODEL)[: len(scores)].equals(scores)
    assert_all_agree(plant)
    assert promotion.rollback(plant, MODEL, None, "ada", "").champion == 1
    night(plant)
    assert_all_agree(plant)
    assert night(plant)["problems"] == []


def test_a_deleted_challenger_or_experiment_stops_nothing(plant):
    mlflow = registry_of(plant).client
    mlflow.delete_model_version(MODEL, "3")
    mlflow.delete_experiment(mlflow.get_experiment_by_name(MODEL).experiment_id)
    assert (night(plant)["problems"], review.overview(plant)[MODEL]["champion"]) == ([], 2)
    summary = next_night(plant)
    assert (summary["problems"], summary["models"][MODEL]["challenger"]) == ([], 4)
    assert_all_agree(plant)


def test_a_champion_that_is_lost_everywhere_leaves_the_release_with_a_message(plant, device):
    shutil.rmtree(plant.store / "registry")
    shutil.rmtree(plant.releases)
    summary = next_night(plant)
    assert "It is not in the releases either" in summary["problems"][0] and "not in the releases" in last_mail(plant)
    assert (device(), summary["models"][MODEL]["challenger"]) == ({}, 4)
    promotion.promote(plant, MODEL, "challenger", "ada", "A trial.")
    assert list(device()) == [MODEL]


@pytest.fixture
def mlflow_server(tmp_path):
    url = f"http://127.0.0.1:{(port := free_port())}"
    command = [sys.executable, "-m", "mlflow", "server", "--port", str(port), "--workers", "1"]
    quiet = {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    with subprocess.Popen(
        command, cwd=tmp_path, env=os.environ | quiet, stderr=subprocess.DEVNULL, start_new_session=True
    ) as server:
        try:
            wait_for(lambda: urlopen(f"{url}/health"), seconds=120)
            yield url
        finally:
            os.killpg(server.pid, signal.SIGKILL)


def test_setting_a_server_moves_the_embedded_registry_to_it(plant, mlflow_server):
    before = review.overview(plant)[MODEL]["versions"]
    summary = next_night(plant := reconfigured(plant, registry=mlflow_server))
    assert (summary["problems"], summary["models"][MODEL]["challenger"]) == ([], 4)
    shutil.rmtree(plant.store / "registry")
    assert review.overview(plant)[MODEL]["versions"][:3] == before
    assert "dossier.json" in registry_of(plant).files(MODEL, 1, "report")
    assert_all_agree(plant)


def test_a_server_that_is_down_is_asked_once_and_devices_can_still_be_rolled_back(plant, device, monkeypatch):
    plant, running, started = reconfigured(plant, registry=f"http://127.0.0.1:{free_port()}"), device(), []
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "0")
    write_daily(simulated(DAYS + 1)[DAYS * 1440 :], plant.root / "exports")
    outcome = run_night(plant, on_start=lambda step, _: started.append(step))
    assert [failure.step for failure in outcome.failures] == ["registry"] and "retrain" not in started
    assert "does not answer" in last_mail(plant) and device() == running
    promotion.rollback(plant, MODEL, None, "ada", "")
    assert device() != running


def test_mlflow_is_told_not_to_wait_for_minutes(tmp_path, monkeypatch):
    from mlflow import environment_variables as mlflow

    retries, backoff = mlflow.MLFLOW_HTTP_REQUEST_MAX_RETRIES, mlflow.MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR
    for setting in (retries, backoff):
        monkeypatch.delenv(setting.name, raising=False)
    Registry(tmp_path, "http://127.0.0.1:9")
    assert backoff.get() * 2 ** retries.get() <= 10


def test_only_the_bundle_that_was_judged_is_signed(plant):
    registry = registry_of(plant)
    registry._database.model_folder(MODEL, 3).joinpath("model.onnx").write_bytes(registry.bundle(MODEL, 1))
    with pytest.raises(ForewarnError, match="not the bundle that the gate judged"):
        promotion.promote(plant, MODEL, "challenger", "ada", "A trial.")
    assert history_of(plant, MODEL).champion == 2


def test_a_retry_that_trains_another_model_from_the_same_data_gets_a_number_of_its_own(plant):
    registry = registry_of(plant)
    drafts = [ModelVersionDraft("trees", registry.bundle(MODEL, number), {}, {}, "") for number in (1, 1, 2)]
    assert [registry.add(MODEL, draft, {"fingerprint": "same"}) for draft in drafts] == [4, 4, 5]


@pytest.mark.parametrize("lost", ["*", "latest.json", "bundles", "000002.json latest.json"])
def test_lost_releases_are_written_again_and_devices_take_the_next_one(plant, device, lost):
    running = device()
    for path in (path for pattern in lost.split() for path in plant.releases.glob(pattern)):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert release(plant).problems == [] and device() == running
    assert_all_agree(plant)
    assert channel_of(plant).bundle(running[MODEL])
    promotion.rollback(plant, MODEL, None, "ada", "")
    assert device() != running and channel_of(plant).latest().number == 3


def test_a_release_folder_that_cannot_be_read_is_named_in_plain_words(plant):
    shutil.rmtree(plant.releases)
    plant.releases.write_text("")
    with pytest.raises((ForewarnError, OSError)) as refusal:
        promotion.rollback(plant, MODEL, None, "ada", "")
    assert str(plant.releases) in describe(refusal.value) and "Errno" not in describe(refusal.value)


def test_lost_keys_are_never_replaced_in_silence(plant):
    for folder in (plant.store / "keys", plant.releases):
        shutil.rmtree(folder)
    assert "run `forewarn keys rotate` and enrol every device again" in night(plant)["problems"][0]
    forewarn("keys", "rotate", cwd=plant.root)
    assert night(plant)["problems"] == [] and channel_of(plant).latest().number == 3


def test_the_key_that_devices_are_given_is_the_plants_whatever_the_channel_says(plant):
    (key,) = keys_of(plant).public()
    latest = plant.releases / "latest.json"
    latest.write_text(latest.read_text().replace(key, "0" * 64))
    assert f"--key {key}" in enrolment(plant, ["c1"])


@pytest.mark.parametrize("write", range(4))
def test_a_kill_during_the_release_leaves_devices_with_the_old_or_the_new(plant, device, monkeypatch, write):
    old, new, writes, replace = device(), {MODEL: history_of(plant, MODEL).sha256_of(3)}, count(), os.replace

    registry_of(plant)  # a copied registry first notes its new place

    def dying(*paths):
        if next(writes) >= write:
            raise KeyboardInterrupt
        replace(*paths)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", dying)
        patch.setattr(promotion, "commit", lambda *_: None)
        promotion.promote(plant, MODEL, "challenger", "ada", "A trial.")
    assert device() == old
    assert night(plant)["problems"] == [] and device() == new and channel_of(plant).latest().number == 3
    assert_all_agree(plant)


def test_a_history_from_an_older_backup_does_not_undo_a_rollback(plant, device, tmp_path):
    shutil.copytree(plant.repository, tmp_path / "backup")
    promotion.rollback(plant, MODEL, None, "ada", "")
    running = device()
    shutil.rmtree(plant.repository)
    shutil.copytree(tmp_path / "backup", plant.repository)
    assert "is newer than the history" in night(plant)["problems"][0]
    assert device() == running and history_of(plant, MODEL).is_rolled_back


def test_a_promotion_during_a_night_is_not_overruled_by_that_night(plant):
    plant = make_plant(plant.root, {"c1": compressor_machine(horizon=7)})

    def promote_before_the_gate(step, _):
        if step == "gate":
            forewarn("promote", MODEL, "--version", 1, cwd=plant.root)

    outcome = run_night(plant, steps=STEPS, on_start=promote_before_the_gate)
    model = outcome.summary.models[MODEL]
    assert (outcome.failures, model.champion) == ([], 1) and "changed by hand" in model.reason
    assert_all_agree(plant)


def test_a_model_that_leaves_the_config_stays_on_devices_until_it_is_withdrawn(plant, device):
    running, config = device(), json.loads((plant.root / "forewarn.yaml").read_text())
    plant = make_plant(plant.root, {"c1": compressor_machine() | {"detectors": {}}})
    for _ in range(2):
        assert f"`forewarn withdraw {MODEL}`" in night(plant)["problems"][0] and device() == running
    assert "Version 2 of c1.leak is withdrawn" in forewarn("withdraw", MODEL, cwd=plant.root).stdout
    assert (night(plant)["problems"], device()) == ([], {})
    del config["machines"]["c1"]["detectors"]["leak"]["promotion"]
    model = next_night(reconfigured(plant, **config))["models"][MODEL]
    assert (model["decision"], model["champion"]) == ("awaiting_approval", None)
