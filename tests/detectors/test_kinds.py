"""Fault codes and cycle leaks, through the same night."""

import json

import numpy as np
import pandas as pd

from forewarn.commands import review
from forewarn.commands.score import score, score_machine
from forewarn.detectors.protocol import kind_of
from forewarn.drift.results import Drift
from forewarn.models.forecasting import lstm
from forewarn.pipeline.steps import drift
from forewarn.simulate.cylinders import STATES, cylinders
from forewarn.simulate.embosser import UNFORESEEABLE, embosser
from forewarn.stores import history_of, open_snapshot, registry_of
from forewarn_edge.cycles.bundle import CycleBundle
from plants import exported, intake, make_plant, night, outbox, text_of

SEALS = {"kind": "cycle_leak", "flow": "flow", "pressure": "pressure", "period": "4s"}


def rig(folder, **keys):
    machine = {"source": {"url": "*.parquet"}, "every": "10ms", "detectors": {"seals": SEALS | keys}}
    return make_plant(folder, {"rig": machine}, price_per_kwh=0.2)


def record(folder, name, start, states, cycles=30, keep=()):
    table = cylinders(1, cycles, seed=len(name), start=start, states=states)
    table[["timestamp", "flow", "pressure", *keep]].to_parquet(folder / f"{name}.parquet")


def test_the_embosser_at_the_papers_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(lstm, "STEPS", 200)
    embosser(hours=96, seed=1).to_parquet(tmp_path / "records.parquet")
    detector = {
        "kind": "fault_codes",
        "column": "alarm",
        "codes": [2509, 2556, UNFORESEEABLE, 1234],
        "candidates": ["threshold", "lstm"],
    }
    source = {"url": "*.parquet", "layout": "long"}
    plant = make_plant(
        tmp_path,
        {"e": {"source": source, "every": "1s", "detectors": {"jam": detector | {"false_warnings_per_day": 10}}}},
    )
    summary = night(plant)
    common, rare, unforeseeable, absent = (model["decision"] for model in summary["models"].values())
    assert (common, rare, unforeseeable, absent) == ("promoted", "promoted", "no_skill", "too_few_events")
    assert "`2509` (56)" in summary["models"]["e.jam.1234"]["reason"]
    report = (tmp_path / summary["report"]).read_text()
    for expected in (
        "trade_off.png",
        "is constant",
        "like a counter",
        "follows nip_pressure",
        "importance.png",
        "timelines/e/",
    ):
        assert expected in report
    merged, labels = score_machine(plant, "e", "challenger").to_pandas(), exported(plant, "e")
    for code in (2509, 2556):
        before = merged["model"][labels[f"label:e.jam.{code}"].to_numpy() == 1].dropna()
        assert np.mean(before == f"e.jam.{code}") > 0.9


def test_a_leak_is_placed_sized_and_priced_without_training_again(tmp_path):
    record(tmp_path, "labelled", "2026-04-01 08:00", STATES, keep=["leak"])
    plant = rig(tmp_path, label="leak", classes={"cylinder2-15": {"cylinder": 2, "leak": 15}})
    assert night(plant)["models"]["rig.seals"]["decision"] == "promoted"
    record(tmp_path, "both", "2026-04-02 07:00", {"": (25, 25)})
    record(tmp_path, "later", "2026-04-02 08:00", {"": (0, 15)})
    summary = night(plant)
    assert (summary["machines"]["rig"]["problems"], summary["models"]["rig.seals"]["decision"]) == ([], "unchanged")
    assert [each["candidate"] for each in review.overview(plant)["rig.seals"]["versions"]] == ["pieces_lda", "sae_svm"]
    assert "Cylinder 2 leaks about 15 L/min. That wastes 594 kWh, or 119 EUR, a year." in text_of(outbox(plant)[-1])
    scores = score(plant, "rig.seals", since=pd.Timestamp("2026-04-02").value).to_pandas()
    assert list(scores) == ["timestamp", "class", "probability", "cylinder", "leak", "leak_low", "leak_high"]
    assert scores["class"].tolist() == ["unknown"] * 30 + ["cylinder2-15"] * 30
    assert exported(plant, "rig")["label:rig.seals"]["2026-04-02":].isna().all()
    record(tmp_path, "more labels", "2026-04-03 08:00", STATES, keep=["leak"])
    assert night(plant)["models"]["rig.seals"]["decision"] == "kept"


def test_labels_may_be_time_ranges_and_cycles_a_column(tmp_path):
    record(tmp_path, "a", "2026-04-01 08:00", {"": (0, 0)}, keep=["cycle"])
    record(tmp_path, "bb", "2026-04-01 09:00", {"": (35, 0)}, keep=["cycle"])
    labels = [{"to": "2026-04-01 08:30", "class": "normal"}, {"from": "2026-04-01 08:30", "class": "worn"}]
    plant = rig(tmp_path, labels=labels, cycle="cycle", candidates=["pieces_lda"], pressure=None)
    assert night(plant)["models"]["rig.seals"]["decision"] == "promoted"
    assert score(plant, "rig.seals")["class"].to_pylist() == ["normal"] * 30 + ["worn"] * 30


def test_a_healthy_range_is_enough_to_tell_normal_from_unknown(tmp_path):
    record(tmp_path, "a", "2026-04-01 08:00", {"": (0, 0)}, cycles=100)
    record(tmp_path, "bb", "2026-04-02 08:00", {"normal": (0, 0), "leaking": (15, 0)})
    plant = rig(tmp_path, healthy={"from": "2026-04-01", "to": "2026-04-02"})
    assert night(plant)["models"]["rig.seals"]["decision"] == "promoted"
    assert score(plant, "rig.seals")["class"].to_pylist() == ["normal"] * 130 + ["unknown"] * 30
    mail, card = text_of(outbox(plant)[0]), registry_of(plant).version("rig.seals", 1).description
    assert "like no class that it has learned" in mail and "2026-04-02 08:02" in mail
    assert all("how well it finds leaks was not measured" in text and "100.0%" not in text for text in (mail, card))
    assert registry_of(plant).metrics("rig.seals", 1) == {"test_cycles": 15, "test_unrecognised": 0}


def test_naming_the_healthy_class_afterwards_reaches_the_edge(tmp_path):
    record(tmp_path, "a", "2026-04-01 08:00", {"good": (0, 0), "worn": (35, 0)}, keep=["leak"])
    keys = {"label": "leak", "candidates": ["pieces_lda"], "pressure": None}
    night(rig(tmp_path, **keys))
    model = night(plant := rig(tmp_path, classes={"good": {"leak": 0}}, **keys))["models"]["rig.seals"]
    assert CycleBundle(registry_of(plant).bundle("rig.seals", model["champion"])).metadata.normal == "good"


def test_a_held_cycle_model_is_promoted_once_the_sensor_is_mended_without_new_labels(tmp_path, monkeypatch):
    record(tmp_path, "a", "2026-04-01 08:00", {"normal": (0, 0), "worn": (35, 0)}, keep=["leak"])
    plant = rig(tmp_path, label="leak", candidates=["pieces_lda"], pressure=None)
    with monkeypatch.context() as patch:
        patch.setattr(drift, "check_drift", lambda *_: Drift(verdict="sensor_fault", blocking_sensors=["flow"]))
        assert night(plant)["models"]["rig.seals"]["decision"] == "held"
    record(tmp_path, "bb", "2026-04-02 08:00", {"": (0, 0)})
    assert night(plant)["models"]["rig.seals"]["decision"] == "promoted"


def test_a_cycle_champion_gets_new_settings_keeps_its_leak_open_and_says_when_it_cannot_judge(tmp_path):
    record(tmp_path, "a", "2026-04-01 08:00", {"normal": (0, 0), "worn": (35, 0)}, keep=["leak"])
    record(tmp_path, "bb", "2026-04-02 08:00", {"": (35, 0)})
    forest = {"name": "forest", "estimator": "sklearn.ensemble.RandomForestClassifier", "params": {"n_estimators": 9}}
    plant = rig(tmp_path, label="leak", candidates=[forest], pressure=None)

    def alerts():
        night(plant)
        return history_of(plant, "rig.seals").last_night.alerts

    leak = "Its latest cycles are of class `worn`."
    assert alerts() == [leak]
    stuck = cylinders(1, 30, start="2026-04-04 08:00", states={"": (0, 0)})[["timestamp", "flow", "pressure"]]
    stuck.assign(flow=7.0).to_parquet(tmp_path / "stuck.parquet")
    config = json.loads((tmp_path / "forewarn.yaml").read_text())
    plant = make_plant(tmp_path, {"rig": config["machines"]["rig"] | {"sensors": {"flow": {"aliases": ["Q"]}}}})
    assert alerts() == ["The last day's cycles could not be judged: `flow` was stuck at 7.", leak]
    champion = CycleBundle(registry_of(plant).bundle("rig.seals", history_of(plant, "rig.seals").champion))
    assert (champion.metadata.candidate, champion.metadata.input_schema.aliases) == ("forest", {"Q": "flow"})
    empty = stuck.assign(timestamp=stuck["timestamp"] + pd.Timedelta(hours=30), flow=np.nan)
    pd.concat([stuck.assign(flow=7.0), empty]).to_parquet(tmp_path / "stuck.parquet")
    assert alerts() == ["The last day's cycles could not be judged: `flow` gave no reading.", leak]
    record(tmp_path, "mended", "2026-04-07 08:00", {"": (0, 0)})
    assert alerts() == []


def test_how_cycles_are_cut_is_not_learned_from_the_test_cycles(tmp_path):
    table, segmenters = cylinders(1, 20, states={"normal": (0, 0), "worn": (35, 0)}), []
    is_test = table["cycle"] - table.groupby("leak")["cycle"].transform("min") >= 17
    for name, flow in [("plain", table["flow"]), ("changed", table["flow"].mask(is_test, 1.5 * table["flow"]))]:
        plant = rig(tmp_path / name, label="leak", pressure=None)
        table.assign(flow=flow).drop(columns="cycle").to_parquet(plant.root / "a.parquet")
        intake(plant)
        segmenters.append(kind_of(plant.config.model("rig.seals"), open_snapshot(plant)).trainer().segmenter)
    assert segmenters[0] == segmenters[1]
