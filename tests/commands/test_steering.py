"""Approving, rolling back and withdrawing from forms that may be old, while releases may fail."""

import shutil
from contextlib import nullcontext
from errno import ENOSPC
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from forewarn.commands import feedback, promotion
from forewarn.commands.page_contexts import model_page_context, plant_page_context
from forewarn.detectors.forecasting.trainer import ForecastTrainer
from forewarn.errors import ForewarnError, UsageError
from forewarn.evaluation.decision import GateResult
from forewarn.plant import Plant
from forewarn.registry.description import with_decisions, with_usage
from forewarn.release.channel import Channel, versions_in
from forewarn.reporting.rendering import render
from forewarn.simulate.exports import write_daily
from forewarn.stores import channel_of, history_of, registry_of
from plants import compressor_machine, compressor_plant, forewarn, make_plant, night, simulated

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


def overview_of(plant):
    context = plant_page_context(plant)
    return render("plant.html", config=plant.config, zone=plant.config.zone, may_edit=True, dag_id="dag", **context)


def top_of_page(plant):
    return page_of(plant).partition('<h2 id="record"')[0]


def full_disk(is_full):
    return patch.object(Channel, "write", side_effect=OSError(ENOSPC, "Full")) if is_full else nullcontext()


def test_page_history_aliases_and_release_agree_or_the_page_says_so(established, tmp_path_factory):
    class Steering(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.plant = Plant.open(shutil.copytree(established.root, tmp_path_factory.mktemp("copy") / "plant"))
            self.champion, self.is_paused, self.may_lag = 1, False, False
            self.newest = 2
            self.tabs = [history_of(self.plant, MODEL).state]

        @rule(
            action=st.sampled_from(["promote", "rollback", "withdraw"]),
            age=st.sampled_from([0, 0, 1, 2]),
            tab=st.sampled_from([-1, -1, -1, -2, 0]),
            disk_is_full=st.sampled_from([False, False, True]),
        )
        def press_a_button(self, action, age, tab, disk_is_full):
            version = max(1, self.newest - age)
            seen, before = self.tabs[tab % len(self.tabs)], history_of(self.plant, MODEL)
            is_possible = seen == self.tabs[-1] and (action == "promote" or self.champion)
            is_possible = is_possible and (action != "rollback" or version in {e.champion for e in before.entries})
            arguments = ([] if action == "withdraw" else [str(version)]) + ["ada", "Because.", seen]
            count = len(before.entries)
            try:
                with full_disk(disk_is_full):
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

        @precondition(lambda self: self.newest < 4)
        @rule(is_better=st.booleans(), disk_is_full=st.booleans())
        def run_a_night_with_a_new_day(self, is_better, disk_is_full):
            """The gate's evidence is drawn, and all else is real."""
            self.newest += 1
            write_daily(simulated(13)[(8 + self.newest) * 1440 :][:1440], self.plant.root / "exports")
            make_plant(self.plant.root, {"c1": compressor_machine(candidates=["threshold"])})
            evidence = GateResult(decision="promoted" if is_better else "kept", reason="Drawn.")
            with patch.object(ForecastTrainer, "evaluate_gate", return_value=evidence), full_disk(disk_is_full):
                result = night(self.plant)["models"][MODEL]
            expected = "kept" if not is_better else "awaiting_approval" if self.is_paused else "promoted"
            assert (result["decision"], result["challenger"]) == (expected, self.newest)
            self.champion, self.may_lag = self.newest if expected == "promoted" else self.champion, disk_is_full
            self.tabs.append(history_of(self.plant, MODEL).state)

        @invariant()
        def all_agree(self):
            page, released = page_of(self.plant), versions_in(channel_of(self.plant).latest()).get(MODEL)
            assert history_of(self.plant, MODEL).champion == self.champion
            assert (f"Version {self.champion} is the champion" if self.champion else "There is no champion") in page
            assert ('id="paused"' in page) == self.is_paused
            assert ('id="mismatch"' in page) == (released != self.champion)
            assert ("not released" in overview_of(self.plant)) == (released != self.champion)
            if not self.may_lag:
                assert released == registry_of(self.plant).aliases(MODEL).get("champion") == self.champion
                shown = registry_of(self.plant).versions(MODEL, status="champion")
                assert [int(each.version) for each in shown] == ([self.champion] if self.champion else [])

    # So few drawn runs may lack a rollback that works, so one run is fixed.
    machine = Steering()
    for step in (
        lambda: machine.press_a_button("promote", age=0, tab=-1, disk_is_full=False),
        lambda: machine.press_a_button("rollback", age=1, tab=-1, disk_is_full=True),
        lambda: machine.press_a_button("promote", age=0, tab=-2, disk_is_full=False),
        lambda: machine.run_a_night_with_a_new_day(is_better=True, disk_is_full=False),
    ):
        step()
        machine.all_agree()
    assert (machine.champion, machine.is_paused, machine.may_lag) == (1, True, False)
    few = settings(max_examples=5, stateful_step_count=8, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(Steering, settings=few)


def test_a_version_that_was_rolled_back_is_not_shown_as_promoted_and_needs_a_reason(plant):
    promotion.promote(plant, MODEL, "2", "ada", "A trial.")
    promotion.rollback(plant, MODEL, None, "bob", "Too noisy.")
    top = top_of_page(plant)
    assert "by bob" in top and "Overrule and release version 2" in top and "tag promoted" not in top
    overview = overview_of(plant)
    assert "runs version 1; automatic promotion is paused" in overview and "tag promoted" not in overview
    with pytest.raises(UsageError, match="Say why"):
        promotion.promote(plant, MODEL, "2", "ada", " ", history_of(plant, MODEL).state)


def test_the_page_offers_a_way_back_from_a_withdrawal_and_from_a_pause(plant):
    promotion.withdraw(plant, MODEL, "bob", "In error.")
    assert "Bring back version 1" in top_of_page(plant)
    promotion.promote(plant, MODEL, "1", "bob", "As I said.", history_of(plant, MODEL).state)
    promotion.promote(plant, MODEL, "2", "ada", "A trial.")
    promotion.rollback(plant, MODEL, None, "bob", "Too noisy.")
    assert "Resume with version 1" in top_of_page(plant)
    promotion.promote(plant, MODEL, "1", "bob", "", history_of(plant, MODEL).state)
    assert history_of(plant, MODEL).champions == [1] and 'id="paused"' not in top_of_page(plant)


def test_the_command_line_needs_a_reason_only_to_overrule_the_gate(plant):
    write_daily(simulated(13)[11 * 1440 :][:1440], plant.root / "exports")
    make_plant(plant.root, {"c1": compressor_machine(candidates=["trees", "threshold"])})
    with patch.object(ForecastTrainer, "evaluate_gate", return_value=GateResult(decision="no_skill", reason="Poor.")):
        assert night(plant)["models"][MODEL]["challenger"] == 3
    assert "Poor. To release it all the same, say why" in forewarn("promote", MODEL, cwd=plant.root, status=2).stderr
    with pytest.raises(UsageError, match="the best of version 4's night"):
        promotion.promote(plant, MODEL, "4", "ada", "")
    assert history_of(plant, MODEL).champion == 1
    promotion.promote(plant, MODEL, "3", "ada", "A *trial*.")
    promotion.promote(plant, MODEL, "champion", "ada", "")
    promotion.withdraw(plant, MODEL, "bob", "It was poor.")
    with pytest.raises(UsageError, match="The gate refused version 3"):
        promotion.promote(plant, MODEL, "3", "ada", "")
    promotion.promote(plant, MODEL, "1", "ada", "")
    promotion.withdraw(plant, MODEL, "bob", "In error.")
    assert promotion.promote(plant, MODEL, "1", "ada", "").champion == 1


def test_mlflow_shows_what_became_of_a_version_and_keeps_a_persons_edits(plant):
    registry = registry_of(plant)
    before = registry.version(MODEL, 2)
    registry.client.update_model_version(MODEL, "2", before.description.replace("It warns", "Seen by Ada. It warns"))
    registry.client.delete_run(registry.version(MODEL, 1).run_id)
    promotion.promote(plant, MODEL, "2", "ada", "Fine.")
    assert registry.version(MODEL, 1).description.startswith("**Replaced with version 2** (ada, ")
    promotion.rollback(plant, MODEL, None, "bob", "[Too](noisy) <b>" + " very" * 2000)
    first, second = registry.version(MODEL, 1), registry.version(MODEL, 2)
    assert (first.tags["status"], second.tags) == ("champion", before.tags | {"status": "rolled_back"})
    assert second.description.startswith("**Rolled back** (bob, ") and r"\[Too\](noisy) \<b\>" in second.description
    assert second.description.endswith(before.description[-300:]) and "Seen by Ada." in second.description


def test_a_long_card_is_cut_to_fit_and_keeps_its_decisions_and_its_code():
    description = with_decisions(with_usage("| a class | 12 |\n" * 900, MODEL, 7, {}), "**Kept**")
    assert len(description) <= 5000 and description.startswith("**Kept**") and f"models:/{MODEL}/7" in description


def test_verdicts_that_a_spreadsheet_has_saved_are_shown_and_kept(plant):
    (first, _), (second, _), *_ = feedback.recent_warnings(plant, MODEL)
    feedback.mark(plant, MODEL, first.start, "real", "ada")
    path = plant.root / "feedback/c1.csv"
    header, row = path.read_text().replace(",", ";").splitlines()
    path.write_bytes(f"{header.title()};note\r\n{row};Ventil geprüft, 2x\r\n".encode("cp1252"))
    feedback.mark(plant, MODEL, second.start, "false", "bob")
    assert [verdict for _, verdict in feedback.recent_warnings(plant, MODEL)[:2]] == ["real", "false"]
    assert "Ventil geprüft, 2x" in path.read_text("cp1252")
