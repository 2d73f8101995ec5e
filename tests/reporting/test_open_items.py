"""The life of an open item."""

import json
import os
from itertools import count

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule
from typer.testing import CliRunner

from forewarn.cli import app
from forewarn.commands.status import acknowledge, status
from forewarn.errors import UsageError
from forewarn.evaluation.decision import GateResult
from forewarn.pipeline.steps import email
from forewarn.reporting.nightly_report import headline_of
from forewarn.reporting.open_items import Acknowledgement, remind, update_items
from forewarn.reporting.state import ReportState
from forewarn.results import Failure, Problem, RunState, ValidationResult
from forewarn.times import DAY
from plants import make_plant, outbox, text_of

KEYS = st.tuples(st.sampled_from(["a", "b", None]), st.sampled_from(["x", "y"]), st.sampled_from(["", "f"]))


def test_a_machines_anomaly_heads_the_items_of_the_sensors_that_show_it():
    kinds = ["sensor_fault", "sensor_drift", "anomaly"]
    problems = [Problem(step="s", machine="m", kind=kind, subject=kind, message="") for kind in kinds]
    assert headline_of(update_items([], problems, bool, 0, "").open).startswith("Action needed: anomaly on m")


class Nights(RuleBasedStateMachine):
    """Against a plain record of what is wrong, since when, and who knows."""

    def __init__(self):
        super().__init__()
        self.items, self.now, self.starts, self.acknowledged, self.ids = [], 0, {}, set(), set()

    @rule(found=st.lists(KEYS, max_size=5), unchecked=st.sets(st.sampled_from(["a", "b", None])))
    def night(self, found, unchecked):
        self.now += DAY
        problems = [Problem(step="s", machine=m, kind=k, subject=s, message=f"{self.now}") for m, k, s in found]
        changes = update_items(
            self.items, problems, lambda item: item.machine not in unchecked, self.now, str(self.now)
        )
        mended = {key for key in self.starts if key not in found and key[0] not in unchecked}
        assert sorted(map(str, (item.key for item in changes.ended))) == sorted(map(str, mended))
        assert {item.key for item in changes.new} == set(found) - set(self.starts)
        assert not {item.id for item in changes.new} & self.ids
        self.starts = {key: self.starts.get(key, self.now) for key in {*found, *self.starts} - mended}
        self.acknowledged -= mended
        self.items, self.ids = changes.open, self.ids | {item.id for item in changes.new}
        assert len(self.items) == len(self.starts) and {item.key: item.since for item in self.items} == self.starts
        assert {item.key for item in self.items if item.acknowledgement} == self.acknowledged
        assert {item.key for item in self.items if item.checked} == set(found)
        assert (headline_of(self.items) == "Nothing to do") == (not self.starts)
        assert headline_of(self.items).startswith("Action needed") == bool(set(self.starts) - self.acknowledged)
        remind(self.items, self.now)
        assert all(item.acknowledgement or self.now - item.announced < 7 * DAY for item in self.items)

    @rule(place=st.integers(0, 20))
    def acknowledge(self, place):
        if self.items:
            item = self.items[place % len(self.items)]
            item.acknowledgement = Acknowledgement(by="ada", time=self.now)
            self.acknowledged.add(item.key)


TestNights = Nights.TestCase
TestNights.settings = settings(max_examples=25, stateful_step_count=20)


class Works:
    """A plant whose earlier steps are made up, so that only the email step runs."""

    def __init__(self, folder, **email):
        detectors = {"leak": {"kind": "blow_off"}}
        machines = {"m": {"source": {"url": "m"}, "detectors": detectors}, "n": {"source": {"url": "n"}}}
        self.plant, self._serial = make_plant(folder, machines, email={"to": "a@example.com", **email}), count(1)

    def night(self, *troubles, snapshot="s", changes=()):
        serial = next(self._serial)
        validation = ValidationResult(rows=serial, newest=serial, serial=serial, files=1, changes=list(changes))
        failed = [(each.step, each.subject) for each in troubles if isinstance(each, Failure)]
        unchanged = GateResult(decision="unchanged", reason="")
        night = RunState(
            validated={name: validation for name in self.plant.config.machines if ("validate", name) not in failed},
            gate_results={
                name: unchanged for name in self.plant.config.models if snapshot and ("retrain", name) not in failed
            },
            snapshot=snapshot,
            problems=[each for each in troubles if isinstance(each, Problem)],
            failures=[each for each in troubles if isinstance(each, Failure)],
        )
        return email.run(self.plant, night, "").summary

    @property
    def subjects(self):
        return [mail["Subject"].partition(" - ")[0] for mail in outbox(self.plant)]


CLOCK = Problem(step="validate", machine="m", kind="clock_jump", message="Its clock jumped.", advice="Set it.", since=0)


def test_an_acknowledged_item_stays_listed_but_does_not_head_the_mail(tmp_path):
    works = Works(tmp_path)
    (item,) = works.night(CLOCK).open
    assert (item.kind, item.since) == ("clock_jump", "1970-01-01T00:00:00+00:00")
    done = CliRunner().invoke(app, ["acknowledge", item.id, "--note", "<WO 7>", "--plant", str(tmp_path)])
    assert done.exit_code == 0 and status(works.plant).items[0].acknowledgement.note == "<WO 7>"
    assert works.night(CLOCK).open[0].acknowledged_by
    page = text_of(outbox(works.plant)[-1], "html")
    assert page.index("Acknowledged, and still open") < page.index("Its clock jumped.") and "&lt;WO 7&gt;" in page
    works.night()
    assert works.night(CLOCK).open[0].acknowledged_by is None
    assert works.subjects == [
        "Action needed: clock jump on m",
        "In hand: 1 acknowledged item still open",
        "Nothing to do, 1 item ended",
        "Action needed: clock jump on m",
    ]
    with pytest.raises(UsageError, match="no open item `nonsense`"):
        acknowledge(works.plant, ["nonsense"], "ada")


def test_on_change_mails_the_start_a_weekly_reminder_and_the_end(tmp_path):
    works = Works(tmp_path, when="on_change")
    sent = [len(works.night(*troubles).mail) for troubles in ([], [CLOCK], [CLOCK], [CLOCK])]
    reported = ReportState.of(works.plant)
    reported.items[0].announced -= 7 * DAY
    reported.save(ReportState.path(works.plant))
    sent += [len(works.night(*troubles).mail) for troubles in ([CLOCK], [CLOCK], [], [])]
    assert sent == [0, 1, 0, 0, 1, 0, 1, 0]


def test_changed_rows_are_in_the_mail_itself_and_in_the_notes(tmp_path):
    works = Works(tmp_path, when="on_change")
    assert works.night(changes=["12 rows were overwritten."]).machines["m"].notes == ["12 rows were overwritten."]
    assert all("12 rows were overwritten." in text_of(outbox(works.plant)[0], kind) for kind in ("plain", "html"))


def test_a_problem_is_not_mended_while_its_step_fails_or_is_skipped(tmp_path):
    works, retrain = Works(tmp_path), Failure(step="retrain", subject="m.leak", message="No memory.")
    works.night(CLOCK, retrain)
    failures = [Failure(step="validate", subject="m", message="x"), Failure(step="snapshot", subject="", message="x")]
    kinds = {item.kind for item in works.night(*failures, snapshot=None).open}
    assert kinds == {"clock_jump", "retrain_failed", "validate_failed", "snapshot_failed"}
    assert "could not tell whether it still holds" in text_of(outbox(works.plant)[-1])
    assert [item.machine for item in works.night(Failure(step="validate", subject="n", message="x")).open] == ["n"]


def test_nothing_is_mended_on_a_night_on_which_only_the_email_step_ran(tmp_path):
    works = Works(tmp_path)
    works.night(CLOCK, Problem(step="release", kind="model_left", message="It left."))
    night = RunState(failures=[Failure(step="ingest", subject="", message="Read-only.")])
    kinds = {item.kind for item in email.run(works.plant, night, "").summary.open}
    assert kinds == {"clock_jump", "model_left", "ingest_failed"}


def test_a_single_event_heads_one_mail_and_has_no_end(tmp_path):
    works = Works(tmp_path)
    events = [Problem(step="release", kind="alias_edited", message=f"{name} was edited.", once=True) for name in "ab"]
    summary = works.night(*events)
    assert summary.problems == [item.message for item in summary.open] == ["a was edited.", "b was edited."]
    assert works.night().open == []
    assert works.subjects == ["Action needed: alias edited and 1 more", "Nothing to do"]


def test_a_problem_of_a_machine_that_left_the_config_is_one_of_the_plant(tmp_path):
    summary = Works(tmp_path).night(Problem(step="release", machine="gone", kind="model_left", message="It left."))
    assert (summary.problems, summary.open[0].machine) == (["It left."], "gone")


def test_a_rename_carries_items_and_acknowledgements_over(tmp_path):
    works = Works(tmp_path)
    items = works.night(CLOCK, Failure(step="retrain", subject="m.leak", message="x")).open
    acknowledge(works.plant, [item.id for item in items], "ada")
    reported = ReportState.of(works.plant)
    reported.rename({"m": "k"}, {"m.leak": "k.leak"})
    reported.save(ReportState.path(works.plant))
    assert "of k.leak failed" in reported.items[0].message and reported.machine("k").rows == 1
    works.plant = make_plant(tmp_path, {"k": {"source": {"url": "m"}, "detectors": {"leak": {"kind": "blow_off"}}}})
    renamed = works.night(
        CLOCK.model_copy(update={"machine": "k"}), Failure(step="retrain", subject="k.leak", message="x")
    )
    assert [(each.id, each.since, each.machine, each.acknowledged_by) for each in renamed.open] == [
        (each.id, each.since, "k", "ada") for each in items
    ]


def test_the_state_of_format_1_opens(tmp_path):
    works = Works(tmp_path)
    machines = {"m": {"status": "ok", "rows": 1, "serial": 1, "findings": ["1 flow"]}}
    old = {
        "format": 1,
        "date": "2020-01-01",
        "state": "a",
        "report": "x/index.html",
        "machines": machines,
        "entries": {},
    }
    works.plant.repository.mkdir(parents=True)
    ReportState.path(works.plant).write_text(json.dumps(old))
    assert "Nothing to do" not in status(works.plant).headline
    assert [each.new_rows for each in works.night().machines.values()] == [0, 1]
    assert ReportState.of(works.plant).format == 2


def test_a_plant_whose_nights_have_stopped_does_not_say_nothing_to_do(tmp_path):
    works = Works(tmp_path)
    works.night()
    assert status(works.plant).headline == "Nothing to do"
    reported = ReportState.of(works.plant)
    reported.model_copy(update={"time": reported.time - 2 * DAY}).save(ReportState.path(works.plant))
    assert status(works.plant).headline.startswith("Action needed: no night has run since")


@pytest.mark.parametrize("broken", ["os.fsync", "forewarn.plant.Plant.lock"])
def test_a_full_or_read_only_disk_is_mailed_about_from_memory(tmp_path, mail_server, monkeypatch, broken):
    works = Works(tmp_path, smtp=mail_server.start().url)
    works.night(CLOCK)

    def fail(*_):
        raise OSError(28, os.strerror(28))

    with monkeypatch.context() as patch:
        patch.setattr(broken, fail)
        summary = works.night(CLOCK)
    assert summary.failed and summary.mail == ["a@example.com"]
    text = text_of(mail_server.messages[-1])
    assert "No space left on device" in text and "Its clock jumped." in text and "Full report" not in text
    assert [item.kind for item in works.night(CLOCK).open] == ["clock_jump"] and len(mail_server.messages) == 3
