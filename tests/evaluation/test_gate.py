"""Thresholds and decisions, on made-up scores."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forecasts import labelled_with
from forewarn.evaluation import gate
from forewarn.evaluation.forecasts import forecast_metrics
from forewarn.evaluation.skill import skill_of
from forewarn.evaluation.threshold import choose_threshold, threshold_index, tighten_to_budget
from forewarn.evaluation.trade_off import trade_off
from forewarn_edge.forecasting.bundle import Scores
from forewarn_edge.forecasting.trade_off import WarningBudget
from forewarn_edge.forecasting.warning_policy import warn

BUDGET = WarningBudget(per_day=2, time_share=0.2)
LABELLED = labelled_with(range(100, 6000, 200), 6100)


def probabilities(skill, seed, labelled=LABELLED, lift=0.4):
    """A model that sees each event with the probability `skill`, over a floor of noise."""
    random = np.random.default_rng(seed)
    seen = labelled.events[random.permutation(len(labelled.events)) < skill * len(labelled.events)]
    signal = np.isin(labelled.rows.steps, (seen[:, None] - np.arange(1, labelled.horizon + 1)).ravel())
    return (0.5 * random.random(len(signal)) + lift * signal + 0.1 * signal * random.random(len(signal))).astype("f")


def scores_of(probability, labelled=LABELLED, threshold=None):
    threshold = threshold or choose_threshold(trade_off(labelled, probability), BUDGET)
    return Scores(probability, probability, warn(labelled.rows, probability, threshold, labelled.horizon), probability)


def metrics_of(probability, labelled=LABELLED):
    return forecast_metrics(labelled, probability, scores_of(probability, labelled).warning)


def first_decision(probability, newest=None):
    metrics = metrics_of(probability)
    skill = skill_of(trade_off(LABELLED, probability), metrics, BUDGET)
    return gate.first_champion(skill, metrics, metrics if newest is None else metrics_of(newest)).decision


def compare(challenger, champion):
    return gate.compare_with_champion(LABELLED, scores_of(challenger), scores_of(champion), BUDGET, is_eligible=True)


def test_a_budget_that_buys_no_event_is_not_spent():
    metrics = metrics_of(probabilities(0.8, 0))
    assert (metrics.caught, metrics.false_warnings) == (24, 0)


@given(st.integers(0, 999), st.floats(0.01, 50), st.floats(0.01, 0.5), st.floats(0, 0.3))
def test_the_threshold_keeps_to_both_limits_of_the_budget(seed, per_day, time_share, lift):
    curve = trade_off(LABELLED, probabilities(0.9, seed, lift=lift))
    place = threshold_index(curve, choose_threshold(curve, WarningBudget(per_day=per_day, time_share=time_share)))
    assert curve.false_warnings[place] <= per_day * curve.running_days
    assert curve.time_share[place] <= time_share


def test_a_larger_budget_is_spent_where_it_buys_events():
    noise = np.random.default_rng(0).normal(size=6100)
    curve = trade_off(LABELLED, 1 / (1 + np.exp(4 - noise - 2 * np.nan_to_num(LABELLED.y))))
    budgets = [WarningBudget(per_day=per_day, time_share=0.2) for per_day in (0.5, 10, 60)]
    few, more, most = (curve.caught[threshold_index(curve, choose_threshold(curve, budget))] for budget in budgets)
    assert few < more < most


def test_at_a_horizon_of_a_day_the_warning_is_not_always_on():
    labelled = labelled_with(range(10_000, 400_000, 10_000), 400_000, horizon=1440)
    metrics = metrics_of(probabilities(0.7, 0, labelled), labelled)
    assert metrics.caught >= 27 and metrics.time_in_warning < 0.3


def test_recent_rows_count_more():
    labelled = labelled_with(range(100, 48_000, 200), 48_000)
    probability, is_recent = probabilities(1, 0, labelled, lift=0.5), np.arange(48_000) > 24_000
    old, recent = (trade_off(labelled, probability * half, [0.5], by_recency=True) for half in (~is_recent, is_recent))
    assert recent.caught[0] > 1.5 * old.caught[0]


def test_a_model_that_is_over_budget_gets_a_stricter_threshold_and_any_other_keeps_its_own():
    probability = probabilities(1, 0)
    assert tighten_to_budget(LABELLED, probability, 0.6, BUDGET) == 0.6
    stricter = scores_of(probability, threshold=tighten_to_budget(LABELLED, probability, 0.45, BUDGET))
    metrics = forecast_metrics(LABELLED, probability, stricter.warning)
    assert metrics.false_per_day <= 2 and metrics.caught == 30


def test_a_first_champion_needs_skill():
    assert first_decision(probabilities(0.8, 0)) == "promoted"
    assert {first_decision(probabilities(0, seed)) for seed in range(40)} == {"no_skill"}


def test_a_model_that_beats_chance_but_catches_few_waits_for_a_person():
    assert first_decision(probabilities(0.2, 0)) == "awaiting_approval"


@pytest.mark.parametrize(("overall", "newest", "decision"), [(0.8, 0, "awaiting_approval"), (0.2, 0.9, "promoted")])
def test_on_a_machine_that_has_changed_the_newest_rows_decide(overall, newest, decision):
    assert first_decision(probabilities(overall, 0), newest=probabilities(newest, 1)) == decision


def test_a_constant_score_cannot_win():
    assert first_decision(np.ones(6100, "f")) == "no_skill"


def test_noise_does_not_change_the_champion():
    decisions = [compare(probabilities(0.8, seed), probabilities(0.8, 100 + seed)).decision for seed in range(60)]
    assert decisions.count("promoted") <= 1


def test_a_clearly_better_challenger_wins_and_its_gains_are_listed():
    gate_result = compare(probabilities(1, 1), probabilities(0.5, 2))
    assert (gate_result.decision, len(gate_result.gained), gate_result.lost) == ("promoted", 15, [])


def test_a_champion_without_skill_or_successor_is_reported():
    gate_result = compare(probabilities(0, 1), probabilities(0, 2))
    assert gate_result.decision == "kept"
    assert "lost its skill" in gate_result.alerts[0]


def test_a_champion_that_was_known_to_catch_few_has_not_lost_its_skill():
    weak = scores_of(probabilities(0.2, 0))
    assert gate.compare_with_champion(LABELLED, weak, weak, BUDGET, is_eligible=False, champion_share=0.2).alerts == []


def test_a_few_near_misses_within_the_budget_do_not_silence_a_good_model():
    probability = probabilities(1, 0, lift=0.5) * 0.9
    probability[range(200, 1400, 200)] = 1  # six false warnings, where eight are allowed
    assert metrics_of(probability).caught == 30
