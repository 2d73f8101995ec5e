"""An anomaly model over many nights: what it learns, what the gate decides, and what people are told."""

import json
import shlex
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from forewarn.commands.accept import accept
from forewarn.commands.enrol import enrolment
from forewarn.commands.reproduce import reproduce
from forewarn.commands.score import score
from forewarn.config.candidates import CandidateError
from forewarn.detectors.anomaly import gate
from forewarn.detectors.anomaly.trial import TrialResult
from forewarn.simulate.exports import write_daily
from forewarn_edge.agent.engine import ScoringEngine
from forewarn_edge.agent.updates import Model, Release
from forewarn_edge.anomaly.normal import Check
from forewarn_edge.anomaly.warning_policy import stretches
from plants import make_plant, night, outbox, rows_of, text_of
from pumps import A_DAY, EVERY, a_night, during, pump, trainer_of, warned

STOPS = {"running_when": {"sensor": "current", "above": 5}}
FOREST = {"name": "forest", "estimator": "sklearn.ensemble.IsolationForest", "params": {"n_estimators": 5}}
SVM = {"name": "svm", "estimator": "sklearn.svm.OneClassSVM", "params": {"nu": 0.05}}


def nights(table, days, champion=None, **keys):
    results = []
    for day in days:
        result, champion = a_night(table[: day * A_DAY], champion, **keys)
        results.append(result)
    return results, champion


def test_a_creeping_fault_is_found_although_the_model_is_retrained():
    table = pump(75)
    table["oil"] += np.clip(np.arange(len(table)) / A_DAY - 14, 0, None) / 60 * 1.5
    results, champion = nights(table, range(14, 75, 4))
    assert [result.decision for result in results].count("promoted") > 1
    assert champion.metadata.provenance.anchored_until < table["timestamp"][14 * A_DAY].value
    assert warned(champion, table, 70)[during(table, 70)].all()
    assert len(results[-1].warnings) == 1


def test_a_season_is_normal():
    results, _ = nights(pump(80, season=0.2), range(14, 80, 5))
    assert len({warning.start for result in results for warning in result.warnings}) <= 3


def test_a_warning_stays_until_it_is_accepted_and_then_other_faults_are_still_found():
    table = pump(32)
    table.loc[during(table, 15.5), "current"] += 3
    results, champion = nights(table, [14, 16, 17, 24])
    assert len({result.warnings[-1].start for result in results[1:]}) == 1
    assert all("has not run normally since 2026-03-17 12:" in result.alerts[0] for result in results[1:])
    (result, later), champion = nights(table, [25, 27], champion, log=[(15.5, 24, "false")])
    assert (result.decision, result.alerts, later.alerts) == ("promoted", [], [])
    assert "accepted as normal" in result.reason
    table.loc[during(table, 31), "vibration"] += 1
    assert stretches(warned(champion, table, 27))[:, 0] // A_DAY == [31]


def test_accepting_a_warning_does_not_accept_another_fault_that_begins_before_the_next_night():
    table = pump(20)
    table.loc[during(table, 15.3), "vibration"] += 3
    table.loc[during(table, 16.5), "oil"] += 25
    _, old = nights(table, [14, 16])
    results, champion = nights(table, [17, 18, 20], old, log=[(15.3, 16, "false")])
    trainer = trainer_of(table[: 17 * A_DAY], log=[(15.3, 16, "false")]).continue_from(old.onnx, None)
    trainer.add_notes(results[0], old.onnx)  # a night's email is of the champion that ran in the day
    assert all("since 2026-03-18 12:00: `oil`" in result.alerts[0] for result in results)
    assert warned(champion, table, 19)[during(table, 19)].all()


@pytest.mark.parametrize("learned", [14, 25])
def test_a_night_that_is_run_again_after_an_early_verdict_leaves_no_warning_that_nobody_hears_of(learned):
    table, day = pump(40)[: (learned + 5) * A_DAY].copy(), learned + 1
    table.loc[during(table, day - 0.08), "vibration"] += 3
    _, champion = nights(table, [learned, day])
    log = [(day - 0.08, day - 1 / A_DAY, "false")]
    (_, result), champion = nights(table, [day, day + 1], champion, log=log)
    assert bool(result.alerts) == warned(champion, table, day)[(day + 1) * A_DAY - 1]
    results, champion = nights(table, [day + 2, day + 4], champion, log=[*log, (day + 0.5, day + 1, "false")])
    assert not results[-1].alerts and not warned(champion, table, day + 3).any()


def test_a_warning_can_still_be_judged_after_a_weekend_without_running():
    table = pump(18)
    table.loc[during(table, 15.5), "vibration"] += 3
    table.loc[during(table, 16), "current"] = 0
    (_, friday, monday), champion = nights(table, [14, 16, 18], machine=STOPS)
    assert (monday.warnings, monday.alerts) == (friday.warnings, friday.alerts) and monday.warnings[-1].is_open
    assert nights(table, [18], champion, machine=STOPS, log=[(15.5, 16, "false")])[0][0].alerts == []


def test_a_warning_that_was_accepted_by_mistake_comes_back_when_the_verdict_is_corrected():
    table = pump(21)
    table.loc[during(table, 15.3), "vibration"] += 3
    _, champion = nights(table, [14, 16])
    (accepted, _), champion = nights(table, [17, 18], champion, log=[(15.3, 16, "false")])
    results, champion = nights(table, [19, 21], champion, log=[(15.3, 16, "real")])
    assert not accepted.alerts and "since been judged a fault" in results[0].reason
    assert all("`vibration`" in result.alerts[0] for result in results)
    assert warned(champion, table, 20)[during(table, 20)].all()


def test_a_sensor_that_comes_later_leaves_the_anchor_of_the_others_as_it_was():
    table = pump(24)
    table["oil"] += np.clip(np.arange(len(table)) / A_DAY - 14, 0, None) / 100
    _, first = nights(table, [14])
    noise = np.random.default_rng(1).normal(0, 0.5, len(table))
    table["power"] = np.where(during(table, 14), table["flow"] + table["oil"] + noise, np.nan)
    _, later = nights(table, [22], first)
    assert later.normal.sensors == [*first.normal.sensors, "power"]
    assert later.metadata.provenance.anchored_until == first.metadata.provenance.anchored_until
    rows, at = rows_of(table, EVERY), np.arange(22 * A_DAY, 24 * A_DAY)
    before, after = (each.normal.departures(each.windows(rows, at)) - each.normal.centres for each in (first, later))
    np.testing.assert_allclose(after[:, Check.ANCHOR, :-1], before[:, Check.ANCHOR], atol=0.01)
    np.testing.assert_allclose(after[:, Check.ANCHOR, -1], after[:, Check.SLOW, -1], atol=0.01)


def test_a_device_gives_one_warning_for_an_anomaly_that_lasts_through_stops():
    table = pump(16)
    table.loc[table["timestamp"].dt.hour % 6 == 5, "current"] = 0
    table.loc[during(table, 15.1), "vibration"] += 3
    engine, states = ScoringEngine(2, False), []
    released = SimpleNamespace(machine="p", version=1)
    engine.switch(Release(1, [Model("p.health", released, nights(table, [14], machine=STOPS)[1])]))
    for record in table[14 * A_DAY :].to_dict("records"):
        engine.offer("p", record | {"timestamp": f"{record['timestamp'].isoformat()}Z"})
        states += [event["type"] for event in engine.events()]
    assert "stopped" in states and states[states.index("warning") :] == ["warning"]


def test_a_mended_fault_is_never_learned_and_is_found_again():
    table = pump(40)
    table.loc[during(table, 15, 24) | during(table, 39), "current"] += 3
    results, champion = nights(table, [14, 20, 26, 38])
    assert [bool(result.alerts) for result in results] == [False, True, False, False]
    assert champion.metadata.provenance.until > table["timestamp"][30 * A_DAY].value
    assert warned(champion, table, 38)[during(table, 39.05)].all()


def test_a_fault_that_is_under_way_on_the_first_night_is_not_learned():
    table = pump(14)
    table.loc[during(table, 12), "oil"] += 3
    result, _ = a_night(table)
    assert result.decision == "promoted"
    assert "has not run normally" in result.alerts[0]


@pytest.mark.parametrize(
    "keys",
    [
        {"log": [(6, 12, "fault")]},
        {"log": [(6, 12, "exclude")]},
        {"healthy": [{"to": "2026-03-08"}, {"from": "2026-03-14"}]},
    ],
)
def test_what_is_known_to_be_bad_is_left_out(keys):
    table = pump(15)
    table.loc[during(table, 6, 12) | during(table, 14.5), "vibration"] += 1
    assert warned(a_night(table[: 14 * A_DAY], **keys)[1], table, 14)[during(table, 14.6)].all()


def test_the_rows_of_an_open_finding_are_left_out():
    table = pump(14)
    since = table["timestamp"][9 * A_DAY].value
    assert a_night(table, doubtful_since=since)[1].metadata.provenance.until == since - EVERY


def test_logged_failures_are_counted_and_no_accuracy_is_claimed_without_them():
    table = pump(14)
    table.loc[during(table, 5, 5.2), "oil"] += 5
    assert "1 of 2 logged failures" in a_night(table, log=[(5, 5.2, "fault"), (9, 9, "fault")])[0].reason
    assert "failures" not in a_night(table)[0].reason


def test_a_champion_with_a_dead_sensor_gives_way_and_the_anchor_stays():
    table = pump(20)
    champion = a_night(table[: 14 * A_DAY])[1]
    result, successor = a_night(table, champion, faulty=["air"])
    assert "`air` can no longer be watched" in result.reason
    assert "air" not in successor.sensors
    assert successor.metadata.provenance.anchored_until == champion.metadata.provenance.anchored_until


def test_a_night_with_no_new_normal_running_trains_nothing():
    results, _ = nights(pump(12), [10, 12], healthy={"to": "2026-03-09"})
    assert [result.decision for result in results] == ["promoted", "unchanged"]


def trial(warnings=0, found=20, failures_found=1):
    return TrialResult(3, warnings, 0, {"a shift": (found, 32)}, 2, failures_found)


@pytest.mark.parametrize(
    ("challenger", "gain", "decision"),
    [
        (trial(), None, "kept"),
        (trial(), "is newer", "promoted"),
        (trial(found=25), None, "promoted"),
        (trial(found=15), "is newer", "kept"),
        (trial(found=30, warnings=1), "is newer", "kept"),
        (trial(found=30, failures_found=0), "is newer", "kept"),
        (trial(failures_found=2), None, "promoted"),
    ],
)
def test_a_challenger_must_be_no_worse_and_gain_something(challenger, gain, decision):
    assert gate.compare(challenger, trial(), gain).decision == decision


@pytest.mark.parametrize(("result", "words"), [(trial(warnings=6), "too often"), (trial(found=0), "would miss")])
def test_a_noisy_or_blind_model_is_not_released(result, words):
    judged = gate.judge_alone(result, 1, "It")
    assert (judged.decision, words in judged.reason) == ("no_skill", True)


@pytest.mark.parametrize("candidate", [FOREST, SVM])
def test_a_users_own_outlier_detector_works(candidate):
    table = pump(6)
    table.loc[during(table, 5.5), ["flow", "vibration", "air", "current", "oil"]] += 100
    result, bundle = a_night(table[: 5 * A_DAY], candidates=[candidate])
    assert (result.decision, bundle.metadata.candidate) == ("promoted", candidate["name"])
    warning = warned(bundle, table, 5)
    assert warning[during(table, 5.8)].all()
    assert not warning[during(table, 5, 5.5)].any()


def test_an_own_candidate_that_cannot_work_is_reported_and_stops_no_other():
    wrong = {"name": "tree", "estimator": "sklearn.tree.DecisionTreeClassifier"}
    with pytest.raises(CandidateError, match="not a scikit-learn outlier detector"):
        trainer_of(pump(2), candidates=[wrong]).check_candidates()
    result, bundle = a_night(pump(2), candidates=[wrong, "residuals"])
    assert bundle.metadata.candidate == "residuals"
    assert "`tree` cannot be fitted" in result.alerts[0]


def test_a_machine_without_alarms_goes_from_its_files_to_a_warning_at_the_device_and_back(tmp_path):
    table = pump(13)
    table.loc[during(table, 10.5), "current"] += 3
    table.loc[during(table, 11.2, 11.4), ["flow", "current"]] = 0
    write_daily(table, tmp_path / "exports")
    machine = {"source": {"url": "exports/*"}, "every": "5min", "running_when": {"sensor": "flow", "above": 5}}
    plant = make_plant(tmp_path, {"pump": machine | {"detectors": {"health": {"kind": "anomaly"}}}})
    assert night(plant, "2026-03-12")["models"]["pump.health"]["decision"] == "promoted"

    (item,) = [each for each in night(plant, "2026-03-14")["open"] if each["kind"] == "anomaly"]
    assert item["since"].startswith("2026-03-12T12:")
    assert "current" in item["message"]
    assert "has not run normally since 2026-03-12 12:" in " ".join(text_of(outbox(plant)[-1]).split())

    scores = score(plant, "pump.health").to_pandas()
    assert list(scores) == ["timestamp", "score", "warning"]
    agent, home = [sys.executable, "-m", "forewarn_edge"], ["--home", tmp_path / "device"]
    subprocess.run([*agent, *shlex.split(enrolment(plant, ["pump"]))[1:], *home], check=True, capture_output=True)
    table.to_csv(tmp_path / "all.csv", index=False)
    replay = [*agent, "run", "--replay", tmp_path / "all.csv", "--scores", *home]
    events = [json.loads(line) for line in subprocess.run(replay, check=True, capture_output=True).stdout.splitlines()]
    live = [each for each in events if each["type"] == "score"]
    np.testing.assert_allclose([each["score"] for each in live], scores["score"], rtol=1e-4, atol=1e-5)
    assert [each["warning"] for each in live] == scores["warning"].astype(bool).tolist()
    assert next(each for each in events if each["type"] == "warning")["departures"][0]["sensor"] == "current"

    assert "pump.health's warning from 2026-03-12 12:" in accept(plant, "pump", ["current"], "ada")[-1]
    summary = night(plant)
    assert "accepted as normal" in summary["models"]["pump.health"]["reason"]
    assert not [each for each in summary["open"] if each["kind"] == "anomaly"]
    assert reproduce(plant, "pump.health", summary["models"]["pump.health"]["champion"]).matches
