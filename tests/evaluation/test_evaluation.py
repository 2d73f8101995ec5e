import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from forecasts import labelled_with
from forewarn.evaluation.events import caught_by_chance, count_events
from forewarn.evaluation.ranking import auroc, average_precision
from forewarn.evaluation.split import MAX_VALIDATION_ROWS, VALIDATION_EVENTS, split_by_time
from forewarn.evaluation.trade_off import trade_off, window_max
from forewarn_edge.forecasting.warning_policy import warn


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
    counts = count_events(labelled_with([100], 200, min_lead=min_lead), on(steps))
    assert (counts.leads.tolist(), len(counts.false_warnings)) == ([lead], false)


@given(
    st.lists(st.tuples(st.booleans(), st.integers(0, 5)), min_size=2).filter(
        lambda rows: len({y for y, _ in rows}) == 2
    )
)
def test_ranking_scores_are_scikit_learns(rows):
    y, scores = map(np.array, zip(*rows, strict=True))
    assert average_precision(y, scores) == pytest.approx(average_precision_score(y, scores))
    assert auroc(y, scores) == pytest.approx(roc_auc_score(y, scores))


@given(st.lists(st.integers(-9, 9), max_size=40), st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40))))
def test_the_maximum_of_each_window(values, windows):
    values, windows = np.array(values, float), np.array(windows, int).reshape(-1, 2).clip(max=len(values))
    expected = [values[start:stop].max(initial=-np.inf) for start, stop in windows]
    assert window_max(values, *windows.T).tolist() == expected


@given(st.integers(0, 2**16), st.integers(1, 12), st.integers(1, 12))
def test_the_trade_off_is_what_each_threshold_would_give(seed, horizon, min_lead):
    assume(min_lead <= horizon)
    random = np.random.default_rng(seed)
    steps = np.flatnonzero((random.random(900) > 0.1) & (np.arange(900) % 300 > 15))
    onsets, running = np.sort(random.choice(900, 12, replace=False)), random.random(len(steps)) > 0.05
    labelled = labelled_with(onsets, steps, horizon, min_lead, running)
    probability = np.where(running, random.random(len(steps)) ** 8, np.nan).astype(np.float32)
    curve = trade_off(labelled, probability)
    for place in [*range(0, len(curve.thresholds), 20), -1]:
        warning = warn(labelled.rows, probability, curve.thresholds[place], horizon)
        counts = count_events(labelled, warning)
        assert (curve.caught[place], curve.false_warnings[place]) == (counts.caught.sum(), len(counts.false_warnings))
        assert curve.chance[place] == pytest.approx(caught_by_chance(labelled, warning), abs=1e-7)
        negative = labelled.outside_event & (labelled.y == 0)
        assert curve.time_share[place] == pytest.approx(warning[negative].mean(), abs=1e-7)
    assert not warning.any()


@given(st.sets(st.integers(3, 1000), min_size=10, max_size=300), st.integers(1, 200))
def test_no_member_learns_near_its_block_and_none_near_the_test(slots, window):
    labelled = labelled_with(sorted(100 * slot for slot in slots), 100_100)
    split, gap = split_by_time(labelled, window), window + labelled.horizon
    assert split.test.stop == 100_100 and split.test.start - split.train.stop >= gap
    blocks, train = [fold.block for fold in split.folds], np.arange(split.train.stop)
    assert [block.stop for block in blocks] == [*(block.start for block in blocks[1:]), split.test.start][: len(blocks)]
    for fold in split.folds:
        learned = train[fold.may_learn(train)]
        assert not np.any((learned >= fold.block.start - gap) & (learned < fold.block.stop + gap))
        assert np.nansum(labelled.y[learned]) >= 2 and len(labelled[fold.block].events) >= 1


def test_with_few_events_every_one_is_evidence():
    labelled = labelled_with(range(500, 12_000, 1000), 12_100)
    split = split_by_time(labelled, 100)
    assert (len(split.folds), len(labelled[split.unseen].events)) == (4, 12)


def test_the_model_is_days_behind_a_busy_machine_not_weeks():
    labelled = labelled_with(range(100, 144_000, 144), 144_000)
    split = split_by_time(labelled, 100)
    assert len(labelled[split.test].events) == 30
    assert 144_000 - split.train.stop < 4 * 1440


@pytest.mark.parametrize(("spacing", "rows"), [(200, 200 * VALIDATION_EVENTS), (20_000, MAX_VALIDATION_ROWS)])
def test_the_rows_to_score_do_not_grow_with_the_history(spacing, rows):
    split = split_by_time(labelled_with(range(100, 3_000_000, spacing), 3_000_000), 100)
    assert split.validation.stop - split.validation.start == pytest.approx(rows, rel=0.01)
