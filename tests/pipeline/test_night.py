"""Whole nights, in this process."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from urllib.error import URLError
from urllib.request import Request, urlopen

import numpy as np
import pandas as pd
import pytest

from forewarn.commands import promotion, review
from forewarn.commands.export import export
from forewarn.commands.score import score
from forewarn.data.output import write
from forewarn.plant import Plant
from forewarn.simulate.exports import write_daily
from forewarn.stores import channel_of, history_of, keys_of, registry_of
from forewarn_edge.forecasting.bundle import ForecastBundle
from forewarn_edge.manifest import Manifest, public_hex
from plants import (
    assert_mlflow_scores_alike,
    compressor_machine,
    compressor_plant,
    forewarn,
    free_port,
    intake,
    make_plant,
    night,
    outbox,
    simulated,
    text_of,
    wait_for,
)

MODEL = "c1.leak"


@pytest.fixture(scope="module")
def first_night(tmp_path_factory):
    plant = compressor_plant(tmp_path_factory.mktemp("first"), candidates=["aldnet", "trees"])
    return plant, night(plant)


@pytest.fixture
def plant(first_night, tmp_path):
    """A copy in another folder, so every test here also shows that a plant can be moved."""
    return Plant.open(shutil.copytree(first_night[0].root, tmp_path / "moved here"))


def released(plant):
    return {name: model.version for name, model in channel_of(plant).latest().models.items()}


def add_days(plant, days, **changes):
    write_daily(simulated(days)[14 * 1440 :].assign(**changes), plant.root / "exports")


def test_the_first_night_promotes_releases_and_mails(first_night):
    plant, summary = first_night
    machine, model = summary["machines"]["c1"], summary["models"][MODEL]
    assert (machine["status"], machine["new_rows"], machine["problems"]) == ("ok", 14 * 1440, [])
    assert machine["drift"] == {"verdict": "stable", "sensors": []}
    assert (model["decision"], model["champion"]) == ("promoted", model["challenger"])
    manifest = Manifest.verified((plant.releases / "latest.json").read_bytes(), map(public_hex, keys_of(plant).held()))
    onnx = manifest.models[MODEL].check((plant.releases / manifest.models[MODEL].path).read_bytes())
    assert ForecastBundle(onnx).metadata.model == MODEL
    (mail,) = outbox(plant)
    assert mail["Subject"].startswith("Nothing to do, 1 model promoted")
    assert model["reason"] in text_of(mail) and model["reason"] in (plant.root / summary["report"]).read_text()


def test_each_candidate_is_a_version_that_mlflow_can_load_and_that_names_its_origins(first_night):
    plant, summary = first_night
    versions = review.overview(plant)[MODEL]["versions"]
    assert [version["candidate"] for version in versions] == ["aldnet", "trees"]
    assert all(each["snapshot"] == summary["snapshot"] and each["config"] and each["code"] for each in versions)
    assert versions[0]["metrics"]["test_f1"] > 0.6
    registry = registry_of(plant)
    assert registry.aliases(MODEL) == dict.fromkeys(["champion", "challenger"], summary["models"][MODEL]["champion"])
    assert "precision_recall.png" in registry.files(MODEL, 1, "report")
    for number in (1, 2):
        assert_mlflow_scores_alike(plant, MODEL, str(number))


def test_the_champion_is_served_where_forewarn_cannot_be_imported(first_night, tmp_path):
    plant, _ = first_night
    for package in ("forewarn", "forewarn_edge"):
        (tmp_path / f"{package}.py").write_text("raise ImportError")
    write([export(plant, "c1")[-400:]], tmp_path / "rows.csv")
    port, registry = free_port(), registry_of(plant)
    command = [sys.executable, "-m", "mlflow", "models", "serve", "-m", f"models:/{MODEL}@champion", "-p", str(port)]
    environment = {"PYTHONPATH": str(tmp_path), "MLFLOW_TRACKING_URI": registry.url, "MLFLOW_DISABLE_TELEMETRY": "true"}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    request = Request(
        f"http://127.0.0.1:{port}/invocations", (tmp_path / "rows.csv").read_bytes(), {"Content-Type": "text/csv"}
    )

    def predictions():
        with suppress(ConnectionError, URLError):
            return json.load(urlopen(request))["predictions"]

    with subprocess.Popen(
        [*command, "--env-manager", "local"], env=os.environ | environment, start_new_session=True
    ) as server:
        try:
            wait_for(predictions, seconds=90)
            served = pd.DataFrame(predictions())[-100:]
        finally:
            os.killpg(server.pid, signal.SIGTERM)
    np.testing.assert_allclose(served["probability"], score(plant, MODEL)["probability"][-100:], atol=1e-5)


def test_a_version_is_reproduced_after_the_data_and_the_config_have_moved_on(plant):
    add_days(plant, 15)
    intake(make_plant(plant.root, {"c1": compressor_machine(horizon="9min")}))
    assert "The metrics match." in forewarn("reproduce", MODEL, "--version", 1, cwd=plant.root).stdout


def test_a_second_run_trains_nothing_and_mails_nothing(plant, first_night):
    summary = night(plant)
    assert (summary["models"][MODEL]["decision"], summary["machines"]["c1"]["new_rows"]) == ("unchanged", 0)
    assert (summary["snapshot"], summary["release"]) == (first_night[1]["snapshot"], 1)
    assert len(review.overview(plant)[MODEL]["versions"]) == 2
    assert len(outbox(plant)) == 1


def test_a_machine_that_sent_nothing_is_news_unless_the_stop_was_planned(plant):
    config = json.loads((plant.root / "forewarn.yaml").read_text())
    for idle, subject in [([], "Action needed"), ([{"from": "2020-01-01"}], "Nothing to do")]:
        reported = json.loads((plant.repository / "told.json").read_text())
        (plant.repository / "told.json").write_text(json.dumps(reported | {"date": "2020-01-01"}))
        night(make_plant(plant.root, {"c1": config["machines"]["c1"] | {"idle": idle}}))
        assert outbox(plant)[-1]["Subject"].startswith(subject)


def test_one_more_ordinary_day_keeps_the_champion(plant, first_night):
    add_days(plant, 15)
    model = night(plant)["models"][MODEL]
    assert (model["decision"], model["champion"]) == ("kept", first_night[1]["models"][MODEL]["champion"])
    assert model["challenger"] > 2
    assert not list(first_night[0].store.glob("registry/artifacts/*/*"))[2:]


def test_a_sensor_fault_holds_the_promotion(tmp_path):
    plant = compressor_plant(tmp_path)
    add_days(plant, 15, oil_pressure=2.1)
    summary = night(plant)
    drift = summary["machines"]["c1"]["drift"]
    assert (drift["verdict"], drift["sensors"][0]) == ("sensor_fault", "oil_pressure")
    assert (summary["models"][MODEL]["decision"], summary["release"]) == ("held", None)
    assert "cid:" in text_of(outbox(plant)[0], "html")


def test_until_hides_later_rows_from_everything_but_ingest(tmp_path):
    whole, early = compressor_plant(tmp_path / "whole", days=14), compressor_plant(tmp_path / "early", days=10)
    assert night(whole, until="2026-03-12")["machines"]["c1"]["new_rows"] == 14 * 1440
    night(early)
    assert registry_of(whole).bundle(MODEL, 1) == registry_of(early).bundle(MODEL, 1)


def test_one_machines_trouble_stops_no_other(plant):
    machines = json.loads((plant.root / "forewarn.yaml").read_text())["machines"]
    (plant.root / "<b>.csv").write_text("no table")
    write_daily(simulated(1), plant.root / "young")
    machines |= {
        "broken": compressor_machine("*.csv"),
        "absent": compressor_machine("no/*"),
        "young": compressor_machine("young", min_events=50),
    }
    make_plant(plant.root, machines)
    summary = json.loads(forewarn("run", "--json", "--plant", plant.root, status=1).stdout)
    assert {name: each["status"] for name, each in summary["machines"].items()} == {
        "c1": "idle", "broken": "failed", "absent": "failed", "young": "ok"
    }  # fmt: skip
    assert "<b>.csv was set aside" in summary["machines"]["broken"]["problems"][0]
    assert "No file matches no/*" in summary["machines"]["absent"]["problems"][0]
    assert summary["models"]["young.leak"]["decision"] == "too_few_events"
    assert "50 are needed. At this rate it may be ready by" in summary["models"]["young.leak"]["reason"]
    mail = outbox(plant)[-1]
    assert mail["Subject"].startswith("Action needed: 2 machines failed")
    assert "&lt;b&gt;.csv" in text_of(mail, "html")


def test_manual_promotion_waits_and_a_rollback_sticks(tmp_path):
    plant = compressor_plant(tmp_path, promotion="manual")
    assert night(plant)["models"][MODEL] | {"reason": ""} == {
        "decision": "awaiting_approval",
        "reason": "",
        "champion": None,
        "challenger": 1,
    }
    assert channel_of(plant).latest() is None
    promotion.promote(plant, MODEL, "challenger", "ada", "Looks right.")
    plant = make_plant(plant.root, {"c1": compressor_machine(horizon=8)})
    assert (night(plant)["models"][MODEL]["decision"], released(plant)) == ("promoted", {MODEL: 2})
    forewarn("rollback", MODEL, "--reason", "Too early.", "--plant", plant.root)
    add_days(plant, 15)
    assert (night(plant)["models"][MODEL]["decision"], released(plant)) == ("awaiting_approval", {MODEL: 1})
    assert channel_of(plant).latest().number == 3
    entries = json.loads(forewarn("history", "--json", "--plant", plant.root).stdout)
    assert [entry["champion"] for entry in entries] == [None, 1, 2, 1, 1]
    assert (entries[1]["by"], entries[3]["reason"]) == ("ada", "Too early.")
    assert [entry.champion for entry in review.champions_at(plant, None, history_of(plant, MODEL).entries[2].time)] == [
        2
    ]


def test_an_alias_edited_in_mlflow_is_reported_and_releases_nothing(plant):
    before = released(plant)
    registry_of(plant).set_alias(MODEL, "champion", 3 - before[MODEL])
    assert "in MLflow" in night(plant)["problems"][0]
    assert released(plant) == before == {MODEL: registry_of(plant).aliases(MODEL)["champion"]}
    assert "in MLflow" in text_of(outbox(plant)[-1])


def test_export_score_and_models_as_commands(plant):
    forewarn("export", "c1", "table.csv", cwd=plant.root)
    table = pd.read_csv(plant.root / "table.csv", parse_dates=["timestamp"])
    pd.testing.assert_frame_equal(table.iloc[:, 1:-1], simulated(14).iloc[:, 1:], check_dtype=False)
    assert (str(table["timestamp"].dt.tz), table.columns[-1]) == ("UTC", f"label:{MODEL}")
    assert table[f"label:{MODEL}"].isna().tolist() == [False] * (len(table) - 5) + [True] * 5
    forewarn("score", MODEL, "scores.parquet", "--since", "2026-03-14", cwd=plant.root)
    scores = pd.read_parquet(plant.root / "scores.parquet")
    assert list(scores) == ["timestamp", "probability", "uncertainty", "warning"]
    assert len(scores) == 2 * 1440 - 720  # it stands still on Sunday
    assert scores["probability"].between(0, 1).all() and 0 < scores["warning"].mean() < 0.3
    assert json.loads(forewarn("models", "--json", cwd=plant.root).stdout)[MODEL]["champion"] == released(plant)[MODEL]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--plant", "nowhere"], "There is no nowhere/forewarn.yaml"),
        (["run", "--until", "yesterday"], "not a time"),
        (["export", "c2", "out.csv"], "no machine `c2`"),
        (["export", "c1", "out.xls"], "must end in .csv or .parquet"),
        (["export", "c1", "out.csv", "--snapshot", "../x"], "no snapshot"),
        (["score", "c1.leek", "out.csv"], "Did you mean `c1.leak`?"),
        (["score", MODEL, "out.csv", "--version", "99"], "no version 99"),
        (["rollback", MODEL], "none to go back to"),
        (["demo", "."], "already a plant"),
    ],
)
def test_a_bad_call_exits_with_2_and_says_why(first_night, arguments, message):
    done = forewarn(*arguments, cwd=first_night[0].root, status=2)
    assert message in done.stderr and done.stdout == ""
