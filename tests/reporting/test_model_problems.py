"""Which entries in a model's history need a person, and what the pages make of a registry that lacks them."""

import socket
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from forewarn.commands.page_contexts import model_page_context
from forewarn.commands.status import status
from forewarn.drift.results import Drift, Finding
from forewarn.errors import UsageError
from forewarn.evaluation.decision import GateResult
from forewarn.evaluation.metrics import LastDayMetrics
from forewarn.pipeline.steps import email
from forewarn.registry.decision_log import LogEntry
from forewarn.reporting import registry_reader
from forewarn.reporting.model_problems import _binomial_cdf, _poisson_cdf
from forewarn.reporting.registry_reader import RegistryReader
from forewarn.reporting.rendering import render
from forewarn.results import RunState, ValidationResult
from forewarn.stores import history_of
from plants import compressor_machine, make_plant, outbox, text_of

MODEL, STABLE = "c1.leak", Drift(verdict="stable")


class EmptyRegistry:
    def version(self, *_):
        raise UsageError("The registry has no such version.")

    files = bundle = version


@pytest.fixture
def plant(tmp_path, monkeypatch):
    """Version 1 is its champion, but its registry has lost every version."""
    monkeypatch.setattr(registry_reader, "registry_of", lambda _: EmptyRegistry())
    plant = make_plant(tmp_path, {"c1": compressor_machine()})
    decide(plant, "promoted", challenger=1)
    return plant


def decide(plant, decision, drift=STABLE, action="night", champion=1, **fields):
    """Add an entry to the history and report on it. Returns the kinds of the open items."""
    history, result = history_of(plant, MODEL), GateResult(decision=decision, reason="Why.", **fields)
    history.append(LogEntry(model=MODEL, champion=champion, gate_result=result, action=action, actor="ada"))
    return report(plant, drift)


def report(plant, drift=STABLE):
    rows = len(history_of(plant, MODEL).entries)
    validated = {"c1": ValidationResult(rows=rows, newest=rows, serial=rows, files=1)}
    summary = email.run(plant, RunState(validated=validated, snapshot="s", drifts={"c1": drift}), "").summary
    assert not summary.failed, summary.problems
    return sorted(item.kind for item in summary.open)


def day(caught, events, false=0):
    missed = list(range(events - caught))
    return LastDayMetrics(events=events, missed=missed, false_warnings=false, probability=0.1, uncertainty=0.1)


def test_a_champion_that_catches_12_of_30_is_an_item_until_it_has_a_sound_day(plant):
    days = [day(25, 30, 3), day(1, 4), day(12, 30, 4), day(0, 0), day(0, 1), day(8, 10)]
    missed = ["missed_events"]
    assert [decide(plant, "kept", last_day=each) for each in days] == [[], [], missed, missed, missed, []]
    assert "caught 12 of 30 events" in text_of(outbox(plant)[-2])


def test_a_flood_of_false_warnings_is_an_item_until_the_champion_is_replaced(plant):
    assert decide(plant, "kept", last_day=day(9, 9, 14)) == ["false_warnings"]
    assert decide(plant, "promoted", champion=2, challenger=2, last_day=day(9, 9, 14)) == []


def test_a_version_awaits_approval_until_a_person_decides(plant):
    assert decide(plant, "awaiting_approval", challenger=2) == ["awaiting_approval"]
    assert decide(plant, "kept", challenger=3) == ["awaiting_approval"]
    assert "forewarn promote c1.leak --version 2" in text_of(outbox(plant)[-1])
    promotion = GateResult(decision="promoted", reason="Better.", challenger=2)
    history_of(plant, MODEL).append(
        LogEntry(model=MODEL, actor="ada", action="promote", champion=2, gate_result=promotion)
    )
    assert status(plant).items == [] and report(plant) == []
    assert "ada promoted version 2 of c1.leak" in text_of(outbox(plant)[-1])


def test_a_hold_is_an_item_unless_a_faulty_sensor_already_says_so(plant):
    finding = Finding(sensor="flow", symptom="dead", sentence="It is dead.", found=0)
    faulty = Drift(verdict="sensor_fault", findings=[finding], blocking_sensors=["flow"])
    assert decide(plant, "held", faulty, challenger=2) == ["sensor_fault"]
    assert "promotions of this machine's models are held" in text_of(outbox(plant)[-1])
    assert decide(plant, "held", challenger=3) == ["promotion_held"]


@pytest.mark.parametrize("kind", ["leak", "model_alert"])
def test_a_leak_that_grows_is_one_item_and_outlasts_a_night_without_a_decision(plant, kind):
    identities = set()
    for alert in ("Cylinder 2 leaks about 15 L/min.", "Cylinder 2 leaks about 35 L/min."):
        topics = {"leak": alert} if kind == "leak" else {}
        assert decide(plant, "unchanged", alerts=[alert], alerts_by_topic=topics) == report(plant) == [kind]
        identities |= {(item.id, item.since) for item in status(plant).items if alert in item.message}
    assert len(identities) == 1 and "35 L/min" in text_of(outbox(plant)[-1])
    assert decide(plant, "unchanged") == []


def test_a_damaged_history_is_an_item_and_mends_nothing(plant):
    decide(plant, "awaiting_approval", challenger=2)
    with (plant.repository / f"history/{MODEL}.jsonl").open("a") as file:
        file.write("nonsense\n")
    assert (
        report(plant) == sorted(item.kind for item in status(plant).items) == ["awaiting_approval", "history_damaged"]
    )


@pytest.mark.parametrize(
    ("action", "champion", "sentence"),
    [
        ("rollback", 1, "ada rolled c1.leak back"),
        ("withdraw", None, "ada withdrew c1.leak"),
        ("restore", 5, "in the releases"),
    ],
)
def test_the_mail_says_what_people_did(plant, action, champion, sentence):
    decide(plant, "kept", action=action, champion=champion)
    assert sentence in text_of(outbox(plant)[-1], "html")


def test_a_models_page_opens_though_the_registry_lacks_its_versions(plant):
    shared = {"config": plant.config, "zone": plant.config.zone, "may_edit": True, "mlflow": None}
    assert "does not have this version" in render("model.html", **shared, **model_page_context(plant, MODEL))


def test_a_registry_that_hangs_is_waited_for_once_and_a_bug_is_logged_and_stops_nothing(tmp_path, caplog):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        reader = RegistryReader(make_plant(tmp_path, {"c1": compressor_machine()}, registry=url), patience=0.2)
        assert reader.read("a", lambda _: 1 / 0) is None and "ZeroDivisionError" in caplog.text
        assert reader.read("b", lambda _: "there") == "there"
        start = time.monotonic()
        assert [reader.read("c", lambda _: time.sleep(5)) for _ in range(50)] == [None] * 50
        assert time.monotonic() - start < 3


@given(st.integers(0, 300), st.floats(0, 1), st.floats(0.01, 0.7))
def test_the_distributions_agree_with_scipy(trials, share, chance):
    count = int(share * trials)
    assert _binomial_cdf(count, trials, chance) == pytest.approx(stats.binom.cdf(count, trials, chance), abs=1e-9)
    assert _poisson_cdf(count, 50 * chance) == pytest.approx(stats.poisson.cdf(count, 50 * chance), abs=1e-9)
