import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from forewarn.evaluation import gate
from forewarn.evaluation.assessment import as_it_is_now, assess
from forewarn.evaluation.events import tally, threshold_for
from forewarn.evaluation.ranking import auroc, average_precision
from forewarn.evaluation.split import split_by_time
from forewarn.labels import Episodes, fault_codes
from forewarn_edge.bundle import Scores
from forewarn_edge.policy import warn
from plants import MINUTE, plain_rows, simulated, study_of


def truth_with(onsets, length, horizon=5, min_lead=1):
    times = np.array(onsets, np.int64) * MINUTE
    spans = {"horizon": horizon, "merge_within": horizon, "min_lead": min_lead}
    return fault_codes(plain_rows(range(length)), Episodes(times, times), np.ones(length, bool), **spans)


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
    counts = tally(truth_with([100], 200, min_lead=min_lead), on(steps))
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
    truth = truth_with(sorted(100 * slot for slot in slots), 100_100)
    split = split_by_time(truth, window)
    assert split.train.start == 0 and split.test.stop == 100_100
    for earlier, later in [(split.train, split.validation), (split.validation, split.test)]:
        assert earlier.stop == 0 or later.start - earlier.stop >= window + truth.horizon


def test_the_model_is_days_behind_a_busy_machine_not_weeks():
    truth = truth_with(range(100, 144_000, 144), 144_000)
    split = split_by_time(truth, 100)
    assert len(truth[split.test].events) == 30
    assert 144_000 - split.train.stop < 7 * 1440


def scored(truth, skill, seed):
    """A model that sees each event with this probability, over a floor of noise."""
    random = np.random.default_rng(seed)
    seen = truth.events[random.random(len(truth.events)) < skill]
    signal = np.isin(truth.rows.steps, (seen[:, None] - np.arange(1, 6)).ravel())
    probability = 0.5 * random.random(len(signal)) + 0.4 * signal + 0.1 * signal * random.random(len(signal))
    threshold = threshold_for(truth, probability, 2)
    return Scores(probability, probability, warn(truth.rows, probability, threshold, truth.horizon), probability)


TRUTH = truth_with(range(100, 6000, 200), 6100)
NAIVE = as_it_is_now(TRUTH)


def first(scores):
    return gate.first_champion(assess(TRUTH, scores.probability, scores.warning), NAIVE, 2)


def test_with_few_events_the_threshold_is_the_loosest_within_the_budget():
    truth = truth_with(range(100, 6000, 600), 6100)
    scores = scored(truth, 0.8, 0)
    assert 1 <= assess(truth, scores.probability, scores.warning).false_per_day <= 2


def test_with_many_events_the_threshold_gives_up_false_warnings_but_no_event(monkeypatch):
    spare = scored(TRUTH, 0.8, 0)
    monkeypatch.setattr("forewarn.evaluation.events.MANY", 1000)
    loosest, spare = (assess(TRUTH, each.probability, each.warning) for each in (scored(TRUTH, 0.8, 0), spare))
    assert spare.false_per_day < loosest.false_per_day <= 2 and spare.caught == loosest.caught


def test_a_first_champion_needs_skill():
    assert first(scored(TRUTH, 0.8, 0)).decision == "promoted"
    assert {first(scored(TRUTH, 0, seed)).decision for seed in range(20)} == {"no_skill"}


def test_always_warning_cannot_win():
    always = np.ones(len(TRUTH.y))
    assert first(Scores(always, always, always > 0, always)).decision == "no_skill"


def test_noise_does_not_change_the_champion():
    rulings = [
        gate.contest(TRUTH, scored(TRUTH, 0.8, seed), scored(TRUTH, 0.8, 100 + seed), NAIVE, 2) for seed in range(60)
    ]
    assert sum(ruling.decision == "promoted" for ruling in rulings) <= 1


def test_a_clearly_better_challenger_wins_and_its_gains_are_listed():
    ruling = gate.contest(TRUTH, scored(TRUTH, 1, 1), scored(TRUTH, 0.5, 2), NAIVE, 2)
    assert ruling.decision == "promoted"
    assert (
        len(ruling.gained) - len(ruling.lost)
        == ruling.records["challenger"].caught - ruling.records["champion"].caught
        > 5
    )


def test_a_champion_without_skill_or_successor_is_reported():
    ruling = gate.contest(TRUTH, scored(TRUTH, 0, 1), scored(TRUTH, 0, 2), NAIVE, 2)
    assert ruling.decision == "kept"
    assert "lost its skill" in ruling.alerts[0]


def test_a_column_that_gives_the_answer_away_holds_the_promotion():
    table = simulated(10).assign(note=np.nan_to_num(study_of(simulated(10)).truth.y))
    study = study_of(table)
    ruling = study.rule(study.train_all()[0], None)
    assert ruling.decision == "held"
    assert "`note`" in ruling.reason
