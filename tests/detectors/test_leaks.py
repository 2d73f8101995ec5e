"""Leaks of sizes that were never trained: at the plant, in the email and at the device."""

import json
import re
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from forewarn.commands.score import score
from forewarn.detectors.cycles import fault_history
from forewarn.detectors.cycles.monitoring import LEAK, judge_last_day
from forewarn.detectors.cycles.trainer import CycleTrainer
from forewarn.detectors.protocol import kind_of
from forewarn.evaluation.decision import GateResult
from forewarn.export.bundle import with_metadata
from forewarn.simulate.cylinders import STATES, Rig, cylinders
from forewarn.stores import history_of, open_snapshot, registry_of
from forewarn_edge.agent.engine import ScoringEngine
from forewarn_edge.agent.updates import Model, Release
from forewarn_edge.cycles.bundle import CycleBundle
from forewarn_edge.cycles.scorer import CycleScorer
from forewarn_edge.manifest import ReleasedModel
from forewarn_edge.stream.buffer import StreamBuffer
from plants import assert_mlflow_scores_alike, make_plant, night, outbox, rows_of, text_of

MODEL, CYCLES = "rig.seals", 24
CLASSES = {name: {"cylinder": 1 if a else 2, "leak": a or b} for name, (a, b) in STATES.items() if a or b}
DETECTOR = {"kind": "cycle_leak", "flow": "flow", "label": "leak", "period": "4s", "candidates": ["pieces_lda"]}
GROWTH = {2: 0, 3: 0, 4: 0, 5: 8, 6: 10, 8: 12, 9: 14, 10: 16, 11: 18, 12: 20}
"""Cylinder 2's leak in L/min, by the day of April. The rig stands still on the 7th."""


def recording(leaks, cycles, seed, **keys):
    """So many cycles for each pair of leaks in turn, which the column `leak` numbers."""
    return cylinders(1, cycles, seed, states=dict(enumerate(leaks)), **keys)


@pytest.fixture(scope="module")
def leaking(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rig")
    cylinders(1, 30, seed=11).drop(columns="cycle").to_parquet(folder / "labelled.parquet")
    later = recording([(0, rate) for rate in GROWTH.values()], CYCLES, seed=12)
    for day, (_, rows) in zip(GROWTH, later.groupby("leak"), strict=True):
        times = pd.date_range(f"2026-04-{day:02} 08:00", periods=len(rows), freq="10ms")
        rows[["flow"]].assign(timestamp=times).to_parquet(folder / f"{day}.parquet", index=False)
    machine = {"source": {"url": "*.parquet"}, "every": "10ms", "detectors": {"seals": DETECTOR | {"classes": CLASSES}}}
    plant = make_plant(folder, {"rig": machine}, price_per_kwh=0.2)
    summary = night(plant)
    trainer = CycleTrainer(plant.config.model(MODEL), open_snapshot(plant))
    bundle = CycleBundle(registry_of(plant).bundle(MODEL, 1))
    return SimpleNamespace(plant=plant, summary=summary, trainer=trainer, bundle=bundle)


def classify(bundle, table):
    rows = rows_of(table[["timestamp", "flow"]], every=10**7)
    cycles = bundle.cut(rows)
    return pd.DataFrame(bundle.classify(cycles).columns, table["leak"].to_numpy()[cycles.first - rows.steps[0] + 100])


def judged(leaking, bundle=None, until=None):
    result, trainer = GateResult(decision="kept", reason=""), leaking.trainer
    snapshot = replace(trainer.snapshot, until=pd.Timestamp(until).value) if until else trainer.snapshot
    judge_last_day(result, bundle or leaking.bundle, trainer.model, snapshot, trainer.classes)
    return result


def replayed(bundle, table):
    engine, events = ScoringEngine(allowance=0, live=False), []
    engine.switch(Release(1, [Model(MODEL, ReleasedModel.of(bundle.onnx, 1, "rig"), bundle)]))
    times = table["timestamp"].dt.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    for row, (time, flow) in enumerate(zip(times, table["flow"].tolist(), strict=True)):
        engine.offer("rig", {"timestamp": time, "flow": flow})
        if row % 200 == 0:
            events += engine.events()
    return json.loads(json.dumps([*events, *engine.events(final=True)], allow_nan=False))


def test_a_device_goes_on_judging_cycles_when_its_rows_start_again_at_earlier_steps(leaking):
    scorer, found = CycleScorer(), []
    for start in ("2026-05-02", "2026-05-01"):  # as after a larger `every`, or a clock that was set back
        buffer = StreamBuffer(leaking.bundle.metadata.input_schema, 0, Counter(), live=False)
        scorer.prepare(leaking.bundle, buffer)
        table = recording([(0, 0)], 4, seed=15, start=start)
        for time, flow in zip(table["timestamp"].dt.strftime("%FT%T.%fZ"), table["flow"].tolist(), strict=True):
            buffer.offer({"timestamp": time, "flow": flow})
        buffer.advance(final=True)
        events = scorer.score(leaking.bundle, buffer, final=False, with_scores=False)
        found.append({event["time"][:10] for event in events if event["type"] == "cycle"})
    assert found == [{"2026-05-02"}, {"2026-05-01"}]


def test_sizes_that_were_never_trained_get_their_cylinder_and_rate(leaking):
    leaks = np.array([pair for rate in (7, 10, 20, 30, 40) for pair in ((rate, 0), (0, rate))])
    found = classify(leaking.bundle, recording(leaks, 8, seed=13))
    truth = leaks[found.index]
    assert len(found) == 80 and found["cylinder"].tolist() == np.where(truth[:, 0], "1", "2").tolist()
    np.testing.assert_allclose(found["leak"], truth.sum(axis=1), atol=1)
    assert np.mean((found["leak_low"] <= truth.sum(axis=1)) & (truth.sum(axis=1) <= found["leak_high"])) > 0.8
    assert (found["leak_high"] - found["leak_low"]).max() < 4


@pytest.mark.parametrize(
    ("leak", "rig", "expected"),
    [
        ((15, 15), Rig(), "unknown"),
        ((0, 0), Rig(line_leak=15), "unknown"),
        ((0, 0), Rig(friction=50, drag=120), "unknown"),
        ((0, 0), Rig(supply=4.7), "normal"),
    ],
)
def test_what_is_no_leak_in_one_cylinder_gets_none(leaking, leak, rig, expected):
    found = classify(leaking.bundle, recording([leak], 6, seed=14, rig=rig))
    assert set(found["class"]) == {expected} and found["cylinder"].isna().all()
    np.testing.assert_array_equal(found["leak"], 0 if expected == "normal" else np.nan)


def test_the_email_says_since_when_and_what_it_costs_and_charts_the_growth(leaking):
    (item,) = (each for each in leaking.summary["open"] if each["kind"] == LEAK)
    message, mail = item["message"], outbox(leaking.plant)[-1]
    assert item["since"] == "2026-04-05T08:00:00+00:00"
    assert "Cylinder 2 leaks about 20 L/min. That wastes 792 kWh, or 158 EUR, a year." in text_of(mail)
    assert re.search(r"It has leaked since 2026-04-05 08:00, at first about (7\.\d|8)", message)
    assert "6,000 hours a year, and that air takes 0.11 kWh per cubic metre, at 0.2 EUR per kWh" in message
    kwh = sum(GROWTH.values()) * CYCLES * 4 / 60 / 1000 * 0.11
    assert f"So far it has wasted {kwh:.2f} kWh" in message
    assert f"<{item['id']}@forewarn>" in [part["Content-ID"] for part in mail.walk()]
    assert f"{item['id']}.png" in (leaking.plant.root / leaking.summary["report"]).read_text()
    last_night = history_of(leaking.plant, MODEL).last_night
    np.testing.assert_allclose(last_night.alert_details[LEAK].trend.values[-9:], list(GROWTH.values())[-9:], atol=0.5)
    assert last_night.last_day_figures["leak in L/min"] == pytest.approx(20, abs=0.5)


def test_a_sample_of_the_days_finds_the_same_start_and_about_the_same_running_time(leaking, monkeypatch):
    monkeypatch.setattr(fault_history, "ROWS_PER_STRIDE", 9000)
    result = judged(leaking)
    assert "since 2026-04-05 08:00" in result.alerts[0]
    minutes = re.search(r"in ([\d.]+) minutes of cycles, going by a sample of its days", result.alerts[0])
    assert float(minutes[1]) == pytest.approx(7 * CYCLES * 4 / 60, rel=0.25)


def test_a_healthy_day_closes_the_leak(leaking):
    result = judged(leaking, until="2026-04-05")
    assert (result.alerts_by_topic[LEAK], result.last_day_figures) == ("", {"leak in L/min": 0})


def test_a_champion_that_sizes_no_leaks_still_reports_them_and_gives_way(leaking):
    old, trainer = with_metadata(leaking.bundle, leaks={}, cost=None), leaking.trainer
    assert "Cylinder 2 leaks about 15 L/min" in judged(leaking, old, until="2026-04-11").alerts[0]
    challenger = trainer.best(trainer.train_all())
    decisions = [trainer.evaluate_gate(challenger, each.onnx).decision for each in (old, leaking.bundle)]
    assert decisions == ["promoted", "kept"]


def test_a_new_price_reaches_the_device(leaking):
    model, snapshot = leaking.trainer.model, leaking.trainer.snapshot
    assert kind_of(model, snapshot).revise(leaking.bundle.onnx, None) is None
    dearer = replace(model, config=model.config.model_copy(update={"price_per_kwh": 0.5}))
    assert kind_of(dearer, snapshot).revise(leaking.bundle.onnx, None).bundle.metadata.cost.price_per_kwh == 0.5


def test_mlflow_gives_the_same_cylinders_and_rates(leaking):
    assert_mlflow_scores_alike(leaking.plant, MODEL)
    assert score(leaking.plant, MODEL)["leak"][-1].as_py() == pytest.approx(20, abs=1)


def test_the_device_warns_once_of_a_leak_between_two_classes_and_again_when_it_grows(leaking):
    table = recording([(0, 0), (0, 20), (0, 20), (0, 30), (15, 15), (0, 0)], 5, seed=15)
    events = replayed(leaking.bundle, table)
    states = [(each["type"], each["cylinder"]) for each in events if each["type"] in ("warning", "clear")]
    assert states == [("clear", None), ("warning", "2"), ("warning", "2"), ("warning", None), ("clear", None)]
    first, grown, _ = (each for each in events if each["type"] == "warning")
    cycles = [each for each in events if each["type"] == "cycle"]
    assert first["reason"] == "Cylinder 2 leaks about 20 L/min, which wastes 792 kWh, or 158 EUR, a year"
    assert first["since"] == grown["since"] == cycles[5]["time"]
    assert grown["kwh_so_far"] == pytest.approx((10 * 20 + 2 * 30) * 4 / 60 / 1000 * 0.11, rel=0.1)
    assert (grown["cost_per_year"], grown["assumptions"]["hours_per_year"]) == (pytest.approx(237.6), 6000)
    at_plant = classify(leaking.bundle, table)
    np.testing.assert_allclose(np.array([each["leak"] for each in cycles], float), at_plant["leak"], atol=1e-3)


def test_a_signal_without_cycles_releases_nothing(tmp_path):
    times = pd.date_range("2026-02-02", periods=6000, freq="s")
    pd.DataFrame({"timestamp": times, "flow": np.random.default_rng(0).normal(80, 1, 6000)}).to_csv(
        tmp_path / "data.csv", index=False
    )
    detector = {"kind": "cycle_leak", "flow": "flow", "period": "30s", "healthy": {"to": "2026-02-02 01:20"}}
    summary = night(
        make_plant(tmp_path, {"m": {"source": {"url": "*.csv"}, "every": "1s", "detectors": {"d": detector}}})
    )
    assert (summary["models"]["m.d"]["champion"], summary["release"]) == (None, None)
    assert summary["models"]["m.d"]["reason"].startswith("No cycles were found")
