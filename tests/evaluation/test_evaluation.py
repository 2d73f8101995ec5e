import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from forewarn.evaluation import gate
from forewarn.evaluation.baselines import persistence_baseline
from forewarn.evaluation.events import count_events, threshold_for
from forewarn.evaluation.forecasts import forecast_metrics
from forewarn.evaluation.ranking import auroc, average_precision
from forewarn.evaluation.split import split_by_time
from forewarn.labels import Intervals, fault_codes
from forewarn_edge.forecasting.bundle import Scores
from forewarn_edge.forecasting.warning_policy import warn
from plants import MINUTE, plain_rows, simulated, trainer_for


def truth_with(onsets, length, horizon=5, min_lead=1):
    times = np.array(onsets, np.int64) * MINUTE
    spans = {"horizon": horizon, "merge_within": horizon, "min_lead": min_lead}
    return fault_codes(plain_rows(range(length)), Intervals(times, times), np.ones(length, bool), **spans)


def on(steps, length=200):
    return np.isin(np.arange(length), steps)


@pytest.mark.parametrize(
    ("steps", "min_lead", "lead", "false"),
    [
        ([95], 1, 5, 0),
        ([99], 1, 1, 0),
        ([99], 2, 0, 0),
        ([100, 101], 1, 0, 0),  # too late, but not false
        ([94], 1, 0, 0),  # too early, but an event follows within two horizons
        ([89], 1, 0, 1),
        (range(10, 35), 1, 0, 3),
        ([10, 12], 1, 0, 2),
    ],
)
def test_events_and_false_warnings_are_counted_as_defined(steps, min_lead, lead, false):
    counts = count_events(truth_with([100], 200, min_lead=min_lead), on(steps))
    assert (counts.leads.tolist(), len(counts.false)) == ([lead], false)


@given(
    st.lists(st.tuples(st.booleans(), st.integers(0, 5)), min_size=2).filter(
        lambda rows: len({y for y, _ in rows}) == 2
    )
)
def test_ranking_scores_are_scikit_learns(rows):
    y, scores = map(np.array, zip(*rows, strict=True))
    assert average_precision(y, scores) == pytest.approx(average_precision_score(y, scores))
    assert auroc(y, scores) == pytest.approx(roc_auc_score(y, scores))


@given(st.sets(st.integers(3, 1000), min_size=10, max_size=300), st.integers(1, 200))
def test_periods_are_in_order_and_apart(slots, window):
    labelled = truth_with(sorted(100 * slot for slot in slots), 100_100)
    split = split_by_time(labelled, window)
    assert split.train.start == 0 and split.test.stop == 100_100
    for earlier, later in [(split.train, split.validation), (split.validation, split.test)]:
        assert earlier.stop == 0 or later.start - earlier.stop >= window + labelled.horizon


def test_the_model_is_days_behind_a_busy_machine_not_weeks():
    labelled = truth_with(range(100, 144_000, 144), 144_000)
    split = split_by_time(labelled, 100)
    assert len(labelled[split.test].events) == 30
    assert 144_000 - split.train.stop < 7 * 1440


def scored(labelled, skill, seed):
    """A model that sees each event with this probability, over a floor of noise."""
    random = np.random.default_rng(seed)
    seen = labelled.events[random.random(len(labelled.events)) < skill]
    signal = np.isin(labelled.rows.steps, (seen[:, None] - np.arange(1, 6)).ravel())
    probability = 0.5 * random.random(len(signal)) + 0.4 * signal + 0.1 * signal * random.random(len(signal))
    threshold = threshold_for(labelled, probability, 2)
    return Scores(probability, probability, warn(labelled.rows, probability, threshold, labelled.horizon), probability)


TRUTH = truth_with(range(100, 6000, 200), 6100)
NAIVE = persistence_baseline(TRUTH)


def first(scores):
    return gate.first_champion(forecast_metrics(TRUTH, scores.probability, scores.warning), NAIVE, 2)


def test_with_few_events_the_threshold_is_the_loosest_within_the_budget():
    labelled = truth_with(range(100, 6000, 600), 6100)
    scores = scored(labelled, 0.8, 0)
    assert 1 <= forecast_metrics(labelled, scores.probability, scores.warning).false_per_day <= 2


def test_with_many_events_the_threshold_gives_up_false_warnings_but_no_event(monkeypatch):
    spare = scored(TRUTH, 0.8, 0)
    monkeypatch.setattr("forewarn.evaluation.events.MIN_EVENTS_TO_TIGHTEN", 1000)
    loosest, spare = (
        forecast_metrics(TRUTH, each.probability, each.warning) for each in (scored(TRUTH, 0.8, 0), spare)
    )
    assert spare.false_per_day < loosest.false_per_day <= 2 and spare.caught == loosest.caught


def test_a_first_champion_needs_skill():
    assert first(scored(TRUTH, 0.8, 0)).decision == "promoted"
    assert {first(scored(TRUTH, 0, seed)).decision for seed in range(20)} == {"no_skill"}


def test_always_warning_cannot_win():
    always = np.ones(len(TRUTH.y))
    assert first(Scores(always, always, always > 0, always)).decision == "no_skill"


def test_noise_does_not_change_the_champion():
    gate_results = [
        gate.compare_with_champion(TRUTH, scored(TRUTH, 0.8, seed), scored(TRUTH, 0.8, 100 + seed), NAIVE, 2)
        for seed in range(60)
    ]
    assert sum(gate_result.decision == "promoted" for gate_result in gate_results) <= 1


def test_a_clearly_better_challenger_wins_and_its_gains_are_listed():
    gate_result = gate.compare_with_champion(TRUTH, scored(TRUTH, 1, 1), scored(TRUTH, 0.5, 2), NAIVE, 2)
    assert gate_result.decision == "promoted"
    assert (
        len(gate_result.gained) - len(gate_result.lost)
        == gate_result.metrics["challenger"].caught - gate_result.metrics["champion"].caught
        > 5
    )


def test_a_champion_without_skill_or_successor_is_reported():
    gate_result = gate.compare_with_champion(TRUTH, scored(TRUTH, 0, 1), scored(TRUTH, 0, 2), NAIVE, 2)
    assert gate_result.decision == "kept"
    assert "lost its skill" in gate_result.alerts[0]


def test_a_column_that_gives_the_answer_away_holds_the_promotion():
    table = simulated(10).assign(note=np.nan_to_num(trainer_for(simulated(10)).labelled.y))
    trainer = trainer_for(table)
    gate_result = trainer.evaluate_gate(trainer.train_all()[0], None)
    assert gate_result.decision == "held"
    assert "`note`" in gate_result.reason
