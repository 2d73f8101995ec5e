import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forewarn.labels import Intervals, blow_off, blow_off_labels, fault_codes, intervals_of
from forewarn.labels.fault_codes import without_late_ends
from plants import MINUTE, plain_rows, simulated

opening = st.sampled_from([0.0, 0.0, 5.0, 20.0, 50.0, np.nan])


@given(
    st.lists(st.tuples(st.sampled_from([1, 1, 1, 1, 2, 30]), opening, opening), min_size=1, max_size=40),
    st.integers(1, 6),
)
def test_the_blow_off_rule_is_the_papers_equation(rows, u):
    distances, bov, igv = map(np.array, zip(*rows, strict=True))
    steps = np.cumsum(distances)
    known = {step: (b, i) for step, b, i in zip(steps, bov, igv, strict=True) if not np.isnan(b + i)}

    def equation(t):
        if any(t + r not in known for r in range(1, u + 1)):
            return np.nan
        ahead = [known[t + r] for r in range(1, u + 1)]
        return all(i >= b for b, i in ahead) and any(b > 0 for b, _ in ahead)

    np.testing.assert_array_equal(blow_off_labels(steps, bov, igv, u), [equation(t) for t in steps])


@pytest.mark.parametrize(("horizon", "positives"), [(1, 284), (5, 291)])
def test_the_rule_counts_the_real_valves_rightly(real_data, horizon, positives):
    valves = pd.read_csv(real_data / "valves/bov_igv.csv")
    assert np.nansum(blow_off_labels(*valves.to_numpy().T, horizon)) == positives


def test_the_simulated_valves_behave_like_the_real_ones(real_data):
    def habits(table):
        bov, igv = table["BOV"].to_numpy(), table["IGV"].to_numpy()
        positive = np.nanmean(blow_off_labels(np.arange(len(table)), bov, igv))
        return positive, np.mean(bov > 0), np.mean((bov > igv)[bov > 0]), np.median(bov[bov > 0])

    real, ours = pd.read_csv(real_data / "valves/bov_igv.csv"), simulated(14).query("motor_current > 20")
    assert habits(ours) == pytest.approx(habits(real), rel=0.2)


def test_the_simulated_compressor_has_29_signals_and_few_positive_rows():
    table = simulated(14)
    assert table.shape == (14 * 1440, 1 + 29)
    assert 0.04 < np.nanmean(blow_off_labels(np.arange(len(table)), table["BOV"].values, table["IGV"].values)) < 0.11


def test_any_open_counts_a_wide_open_valve_but_not_a_stopping_machine():
    bov, running = np.array([0, 0, 80, 0, 0, 100, 100]), np.arange(7) < 5
    labelled = blow_off(plain_rows(range(7)), bov, None, running, horizon=1, merge_within=1)
    np.testing.assert_array_equal(labelled.y, [0, 1, 0, 0, 0, 0, np.nan])


def faults(records, length=20, **spans):
    times, values = zip(*records, strict=True)
    episodes = intervals_of((np.array(times) * MINUTE).astype(np.int64), np.array(values), {"7"})
    return fault_codes(
        plain_rows(range(length)), episodes, np.ones(length, bool), **{"horizon": 2, "merge_within": 3} | spans
    )


def test_an_alarm_shorter_than_a_step_still_counts():
    labelled = faults([(0, "0"), (5.2, "7"), (5.4, "0")])
    assert labelled.onsets.tolist() == [6]
    assert np.flatnonzero(labelled.y == 1).tolist() == [4, 5]


def test_a_standing_or_flickering_alarm_is_one_event():
    labelled = faults([(0, "0"), (3, "7"), (8, "7"), (9, "0"), (10, "7"), (11, "9"), (16, "7")])
    assert labelled.onsets.tolist() == [3, 16]


def test_an_absent_row_does_not_hide_a_fault():
    rows, episodes = plain_rows([0, 1, 3, 4, 6]), Intervals(*np.array([[4], [5]]) * MINUTE)
    labelled = fault_codes(rows, episodes, np.ones(5, bool), horizon=3, merge_within=3)
    np.testing.assert_array_equal(labelled.y, [0, 1, 1, np.nan, np.nan])


def test_no_label_reaches_across_a_gap():
    rows = plain_rows([0, 1, 2, 3, 50, 51, 52])
    labelled = fault_codes(
        rows, Intervals(*np.array([[50], [51]]) * MINUTE), np.ones(7, bool), horizon=2, merge_within=2
    )
    np.testing.assert_array_equal(labelled.y, [0, 0, np.nan, np.nan, 0, np.nan, np.nan])
    assert len(labelled.events) == 0


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 30))))
def test_only_an_alarm_within_which_its_code_came_and_went_loses_its_end(alarms):
    starts, lengths = np.array(sorted(alarms), np.int64).reshape(-1, 2).T
    pairs = list(zip(starts, starts + lengths, strict=True))
    expected = [start if any(start < since and until < end for since, until in pairs) else end for start, end in pairs]
    assert without_late_ends(Intervals(starts, starts + lengths)).ends.tolist() == expected
