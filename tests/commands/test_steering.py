"""Approving, rolling back and withdrawing from forms that may be old, while releases may fail."""

import shutil
from contextlib import nullcontext
from errno import ENOSPC
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from forewarn.commands import feedback, promotion
from forewarn.commands.page_contexts import model_page_context
from forewarn.errors import ForewarnError, UsageError
from forewarn.plant import Plant
from forewarn.release.channel import Channel, versions_in
from forewarn.reporting.rendering import render
from forewarn.simulate.exports import write_daily
from forewarn.stores import channel_of, history_of, registry_of
from plants import compressor_machine, compressor_plant, make_plant, night, simulated

MODEL = "c1.leak"


@pytest.fixture(scope="module")
def established(tmp_path_factory):
    """Version 1 is the champion and has warned, and version 2 is a challenger."""
    plant = compressor_plant(tmp_path_factory.mktemp("plant"), 10, promotion="manual")
    night(plant)
    assert "awaiting approval" in top_of_page(plant)
    promotion.promote(plant, MODEL, "1", "ada", "")
    assert "awaiting approval" not in top_of_page(plant)
    write_daily(simulated(11)[-1440:], next(plant.root.glob("exports/**/*.csv")).parent)
    plant = make_plant(plant.root, {"c1": compressor_machine(promotion="manual")})
    assert night(plant)["models"][MODEL]["challenger"] == 2
    return plant


@pytest.fixture
def plant(established, tmp_path):
    return Plant.open(shutil.copytree(established.root, tmp_path / "plant"))


def page_of(plant):
    context = model_page_context(plant, MODEL)
    return render("model.html", config=plant.config, zone=plant.config.zone, may_edit=True, mlflow=None, **context)


def top_of_page(plant):
    return page_of(plant).partition("<h2>History")[0]


def test_page_history_aliases_and_release_agree_or_the_page_says_so(established, tmp_path_factory):
    class Steering(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.plant = Plant.open(shutil.copytree(established.root, tmp_path_factory.mktemp("copy") / "plant"))
            self.champion, self.is_paused, self.may_lag = 1, False, False
            self.tabs = [history_of(self.plant, MODEL).state]

        @rule(
            action=st.sampled_from(["promote", "rollback", "withdraw"]),
            version=st.sampled_from([1, 2]),
            tab=st.sampled_from([-1, -1, -1, -2, 0]),
            disk_is_full=st.sampled_from([False, False, True]),
        )
        def press_a_button(self, action, version, tab, disk_is_full):
            seen, before = self.tabs[tab % len(self.tabs)], history_of(self.plant, MODEL)
            is_possible = seen == self.tabs[-1] and (action == "promote" or self.champion)
            is_possible = is_possible and (action != "rollback" or version in {e.champion for e in before.entries})
            arguments = ([] if action == "withdraw" else [str(version)]) + ["ada", "Because.", seen]
            count, full = len(before.entries), patch.object(Channel, "write", side_effect=OSError(ENOSPC, "Full"))
            try:
                with full if disk_is_full else nullcontext():
                    getattr(promotion, action)(self.plant, MODEL, *arguments)
                self.may_lag = False
            except ForewarnError as error:
                assert isinstance(error, UsageError) != bool(is_possible and disk_is_full)
                self.may_lag |= bool(is_possible)
            assert len(history_of(self.plant, MODEL).entries) == count + bool(is_possible)
            if is_possible:
                self.champion, self.is_paused = None if action == "withdraw" else version, action != "promote"
                self.tabs.append(history_of(self.plant, MODEL).state)

        @rule()
        def run_a_night_without_new_data(self):
            night(self.plant)
            self.may_lag = False

        @invariant()
        def all_agree(self):
            page, released = page_of(self.plant), versions_in(channel_of(self.plant).latest()).get(MODEL)
            assert history_of(self.plant, MODEL).champion == self.champion
            assert (f"Version {self.champion} is the champion" if self.champion else "There is no champion") in page
            assert ('id="paused"' in page) == self.is_paused
            assert ('id="mismatch"' in page) == (released != self.champion)
            if not self.may_lag:
                assert released == registry_of(self.plant).aliases(MODEL).get("champion") == self.champion

    few = settings(max_examples=6, stateful_step_count=8, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(Steering, settings=few)


def test_a_version_that_was_rolled_back_is_not_shown_as_promoted_and_needs_a_reason(plant):
    promotion.promote(plant, MODEL, "2", "ada", "")
    promotion.rollback(plant, MODEL, None, "bob", "Too noisy.")
    top = top_of_page(plant)
    assert "by bob" in top and "Overrule and release version 2" in top and "tag promoted" not in top
    with pytest.raises(UsageError, match="Say why"):
        promotion.promote(plant, MODEL, "2", "ada", " ", history_of(plant, MODEL).state)


def test_verdicts_that_a_spreadsheet_has_saved_are_shown_and_kept(plant):
    (first, _), (second, _), *_ = feedback.recent_warnings(plant, MODEL)
    feedback.mark(plant, MODEL, first.start, "real", "ada")
    path = plant.root / "feedback/c1.csv"
    header, row = path.read_text().replace(",", ";").splitlines()
    path.write_bytes(f"{header};note\r\n{row};Ventil geprüft, 2x\r\n".encode("cp1252"))
    feedback.mark(plant, MODEL, second.start, "false", "bob")
    assert [verdict for _, verdict in feedback.recent_warnings(plant, MODEL)[:2]] == ["real", "false"]
    assert "Ventil geprüft, 2x" in path.read_text("cp1252")
