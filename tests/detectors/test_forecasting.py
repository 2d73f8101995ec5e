"""A forecaster's nights, on a small made-up machine."""

import json

import numpy as np
import pandas as pd
import pytest

from forecasts import filter_machine, filter_plant
from forewarn.commands import promotion
from forewarn.commands.accept import accept
from forewarn.commands.check import describe
from forewarn.commands.reproduce import reproduce
from forewarn.detectors.protocol import kind_of
from forewarn.export.bundle import with_metadata
from forewarn.stores import channel_of, history_of, open_snapshot, registry_of
from forewarn_edge.agent.updates import load_verified
from plants import intake, night

MODEL = "m.a.7"


def trainer_of(plant):
    intake(plant)
    return kind_of(plant.config.model(MODEL), open_snapshot(plant)).trainer()


def judged(plant, champion=None):
    trainer = trainer_of(plant)
    challenger = trainer.best(trainer.train_all())
    return trainer.evaluate_gate(challenger, champion), challenger


def checked(plant):
    intake(plant)
    return list(describe(plant, open_snapshot(plant), "m"))[-1].rows[-1]


def released(plant):
    """The bundle that a device would pull, after its self-test."""
    return load_verified(MODEL, (plant.releases / channel_of(plant).latest().models[MODEL].path).read_bytes())


def test_a_horizon_of_a_day_works_with_the_defaults(tmp_path):
    machine = filter_machine(7200, ramp=24, every="1h")
    gate_result, challenger = judged(filter_plant(tmp_path, *machine, every="1h", horizon="24h", candidates=["trees"]))
    assert gate_result.decision == "promoted"
    assert challenger.metrics.caught == challenger.metrics.events and challenger.metrics.time_in_warning < 0.3


def test_a_threshold_on_one_sensor_ships_when_it_is_as_good(tmp_path):
    machine = filter_machine(3000, events=12, ramp=2)
    gate_result, challenger = judged(filter_plant(tmp_path, *machine, horizon=2, candidates=["trees", "threshold"]))
    assert (gate_result.decision, challenger.name, challenger.bundle.sensors) == ("promoted", "threshold", ["dp"])
    assert "caught 12 of 12" in gate_result.reason


def test_picking_the_best_of_many_noisy_sensors_is_not_skill(tmp_path):
    readings, alarms = filter_machine(3000, events=12)
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 90)).round(3)).add_prefix("s")
    gate_result, _ = judged(filter_plant(tmp_path, noise.assign(timestamp=readings["timestamp"]), alarms))
    assert gate_result.decision == "no_skill"


@pytest.mark.parametrize("steps", [3, 6, 8])
def test_a_label_among_the_sensors_is_questioned_and_holds_the_promotion(tmp_path, steps):
    readings, alarms = filter_machine(3000, events=30)
    soon = readings["timestamp"].isin(alarms["timestamp"])[::-1].rolling(steps, min_periods=1).max()[::-1].shift(-1)
    plant = filter_plant(tmp_path, readings.assign(label_soon=soon.fillna(0)), alarms)
    assert "`label_soon` alone gives the answer away" in checked(plant)[-1]
    assert judged(plant)[0].decision == "held"


def test_an_alarm_that_was_cleared_months_late_hides_no_event(tmp_path):
    readings, alarms = filter_machine(3000, events=30)
    alarms["cleared"] = alarms["timestamp"] + pd.to_timedelta(np.where(alarms.index == 2, 100_000, 20), "min")
    machine = {"events": {"url": "alarms.csv", "end": "cleared"}}
    assert len(trainer_of(filter_plant(tmp_path, readings, alarms, machine=machine)).labelled.events) == 30
    alarms.loc[2, "code"] = 8  # another code in the same pool may truly have stayed on
    plant = filter_plant(tmp_path / "pool", readings, alarms, machine=machine, codes=[{"7": [7, 8]}])
    assert "Another 27 were merged into the alarm of 2026-02-04" in checked(plant)[-1]


def test_events_from_before_the_readings_are_called_that(tmp_path):
    readings, alarms = filter_machine(3000, events=15)
    reason = checked(filter_plant(tmp_path, readings[2400:], alarms))[-1]
    assert reason == "There are 3 events, and 10 are needed. Another 12 are older than the first reading."


def test_a_sensor_that_has_gone_silent_costs_one_promotion_and_no_more(tmp_path):
    readings, alarms = filter_machine(7000, events=60)
    keys = {"candidates": ["trees"], "correlation": {"keep": ["air"]}}
    first = judged(filter_plant(tmp_path / "a", readings[:5000], alarms, **keys))[1].bundle
    readings.loc[5000:, "air"] = np.nan
    gate_result, second = judged(filter_plant(tmp_path / "b", readings[:5900], alarms, **keys), first.onnx)
    assert (gate_result.decision, first.sensors, second.bundle.sensors) == ("promoted", ["air", "dp"], ["dp"])
    gate_result, _ = judged(filter_plant(tmp_path / "c", readings, alarms, **keys), second.bundle.onnx)
    assert gate_result.decision == "kept" and "champion" in gate_result.metrics


def test_new_settings_reach_the_released_champion_without_new_data(tmp_path):
    machine = filter_machine(scares=40)
    night(plant := filter_plant(tmp_path, *machine, false_warnings_per_day=3))
    before, rows = released(plant), trainer_of(plant).labelled.rows
    reading = {"source": {"url": "data.csv", "missing": [-999]}, "sensors": {"dp": {"max": 99, "aliases": ["drop"]}}}
    plant = filter_plant(tmp_path, *machine, machine=reading, false_warnings_per_day=0.05)
    night(plant)
    assert history_of(plant, MODEL).last_night.decision == "kept"
    after, history = released(plant), history_of(plant, MODEL)
    schema = after.metadata.input_schema
    assert (schema.missing, schema.aliases, schema.ranges) == (["-999"], {"drop": "dp"}, {"dp": (None, 99)})
    np.testing.assert_array_equal(after.score(rows).probability, before.score(rows).probability)
    assert after.metadata.threshold > before.metadata.threshold
    assert reproduce(plant, MODEL, history.champion).matches
    assert night(plant)["models"][MODEL]["champion"] == history.champion != 1

    promotion.rollback(plant, MODEL, None, "ada", "")
    night(plant := filter_plant(tmp_path, *machine, false_warnings_per_day=0.1))
    assert released(plant).onnx == before.onnx
    assert "does not have today's settings" in history_of(plant, MODEL).last_night.alerts[-1]


def test_a_champion_that_does_not_record_its_budget_is_revised_by_its_recipe(tmp_path):
    plant = filter_plant(tmp_path, *filter_machine(12_000, events=80, scares=80), false_warnings_per_day=3)
    bundle = with_metadata(judged(plant)[1].bundle, budget=None, trade_off=None)
    model, snapshot = plant.config.model(MODEL), open_snapshot(plant)
    assert kind_of(model, snapshot).revise(bundle.onnx, model.detector) is None
    stricter = filter_plant(tmp_path, *filter_machine(), false_warnings_per_day=0.05).config.model(MODEL)
    revised = kind_of(stricter, snapshot).revise(bundle.onnx, model.detector).bundle
    assert revised.metadata.threshold > bundle.metadata.threshold


def test_a_hold_is_judged_again_after_accept_and_only_a_champion_has_a_last_day(tmp_path):
    readings, alarms = filter_machine(4000)
    readings.loc[3850:, "air"] = 20.0
    plant = filter_plant(tmp_path, readings[:-100], alarms)
    readings.to_csv(tmp_path / "data.csv", index=False)
    assert night(plant)["models"][MODEL]["decision"] == "held"
    held = history_of(plant, MODEL).last_night
    assert (held.last_day, held.warnings, held.notes) == (None, [], [])
    night(plant)
    assert len(history_of(plant, MODEL).entries) == 1
    accept(plant, "m")
    assert night(plant)["models"][MODEL]["decision"] == "promoted"
    assert history_of(plant, MODEL).last_night.last_day is None
    files = registry_of(plant).files(MODEL, history_of(plant, MODEL).champion, "report")
    assert files["trade_off.png"].startswith(b"\x89PNG")
    assert "(chosen)" in json.dumps(json.loads(files["dossier.json"])["tables"])


def test_lost_skill_stays_an_alert_until_a_successor_is_promoted(tmp_path):
    readings, alarms = filter_machine(7000, events=70)
    plant = filter_plant(tmp_path, readings[:1800], alarms)
    night(plant)
    readings.loc[1800:, ["dp", "air"]] = readings.loc[1800:, ["air", "dp"]].to_numpy() + np.array([30, -30])

    def result_with(**keys):
        accept(plant, "m")
        night(filter_plant(tmp_path, readings, alarms, **keys))
        result = history_of(plant, MODEL).last_night
        return result.decision, any("lost its skill" in alert for alert in result.alerts)

    assert result_with(promotion="manual") == ("awaiting_approval", True)
    assert result_with(min_events=500) == ("too_few_events", True)
    assert result_with() == ("promoted", False)
