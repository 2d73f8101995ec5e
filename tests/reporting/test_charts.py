"""The logic behind the plant page's charts and sentences."""

from dataclasses import replace
from datetime import UTC
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forewarn.errors import UsageError
from forewarn.evaluation.decision import GateResult, ReplayedNight
from forewarn.evaluation.evidence import Event, Evidence
from forewarn.evaluation.metrics import LastDayMetrics
from forewarn.registry.decision_log import LogEntry
from forewarn.reporting.backtest_summary import BacktestSummary
from forewarn.reporting.outcomes import Outcomes
from forewarn.reporting.periods import ShownPeriod
from forewarn.reporting.record_panels import RecordPanels
from forewarn.reporting.thinning import SLICES, ThinnedLine
from forewarn.reporting.time_panels import TimePanels
from forewarn.times import DAY, parse_time
from plants import MINUTE

BERLIN = ZoneInfo("Europe/Berlin")
YEAR = ShownPeriod(parse_time("2026-01-01", BERLIN), parse_time("2027-01-01", BERLIN), BERLIN)


@given(st.integers(0, 99), st.integers(1, 6000), st.integers(0, 6000), st.integers(20, 900), st.integers(0, 6000))
def test_thinning_keeps_the_extremes_and_never_draws_across_a_gap(seed, count, gap, gap_length, cut):
    times = np.arange(count) + gap_length * (np.arange(count) >= gap)
    values = np.random.default_rng(seed).standard_cauchy(count)
    line = ThinnedLine(0, int(times[-1]), 10).add(times[:cut], values[:cut]).add(times[cut:], values[cut:])
    x, y = np.array(line.times), np.array(line.values)
    assert (np.nanmin(y), np.nanmax(y)) == (values.min(), values.max()) and len(x) <= 4 * SLICES + 5
    assert np.array_equal(y[~np.isnan(y)], values[times.searchsorted(x[~np.isnan(y)])])
    assert [x[place - 1] < gap <= x[place] for place in np.flatnonzero(np.isnan(y))] == [True] * (0 < gap < count)


def test_a_period_is_read_in_the_plants_zone_and_cut_to_the_data():
    assert ShownPeriod.parse("", "", YEAR, DAY) == replace(YEAR, start=YEAR.end - DAY)
    assert ShownPeriod.parse("2020-01-01", "2026-01-02T00:00", YEAR, 1) == replace(YEAR, end=YEAR.start + DAY)
    for start, end, message in [("May", "", "is not a time"), ("2026-05-02", "2026-05-01", "must end after")]:
        with pytest.raises(UsageError, match=message):
            ShownPeriod.parse(start, end, YEAR, DAY)


def test_time_does_not_run_backwards_in_a_chart_when_the_clocks_do():
    period = ShownPeriod.parse("2026-10-25", "2026-10-26", YEAR, DAY)
    charts, times = TimePanels(period, MINUTE), np.arange(period.start, period.end, 10 * MINUTE)
    x = charts.sensor("oil", charts.line(DAY).add(times, np.ones(len(times))), []).traces[0]["x"]
    assert x == sorted(set(x)) and len(x) == 25 * 6 and period.axis_offset == "+0200"


def outcomes_of(warned, *events, false=True):
    """A hundred minutes, with a warning on in some."""
    warning = np.isin(np.arange(100), warned)
    events = [Event(start * MINUTE, (start + 2) * MINUTE, "a jam", is_missed) for start, is_missed in events]
    false_if_warned = np.full(100, True) if false is True else false
    evidence = Evidence(np.arange(100) * MINUTE, 0.2 + 0.7 * warning, warning, "score", 0.5, events, 10 * MINUTE)
    return Outcomes(
        replace(evidence, false_if_warned=false_if_warned, lasts_through_stops=False), 99 * MINUTE, 5 * MINUTE
    )


@pytest.mark.parametrize(
    ("outcomes", "word", "words"),
    [
        (outcomes_of([20, 21], (24, False), false=None), "followed", "A jam followed 4 min later."),
        (outcomes_of([20], (29, True)), "followed", "counts as missed"),
        (outcomes_of([25], (24, True)), "during_event", "during a jam"),
        (outcomes_of([20], (40, True)), "false", "counts as a false warning"),
        (outcomes_of([20], false=None), "no_event", "No event was recorded"),
        (outcomes_of([95]), "too_early_to_tell", "may still come"),
        (outcomes_of([97, 98, 99]), "too_early_to_tell", "still on after 2 min"),
    ],
)
def test_what_followed_a_warning(outcomes, word, words):
    (episode,) = outcomes.episodes
    found, sentence = outcomes.of_warning(episode)
    assert found == word and words in sentence


def test_a_stop_ends_a_warning_unless_its_kind_says_otherwise():
    outcomes = outcomes_of([20, 21, 40, 41])
    outcomes.evidence.score[22:40] = outcomes.evidence.score[42:] = np.nan
    lasting = replace(outcomes, evidence=replace(outcomes.evidence, lasts_through_stops=True))
    assert len(outcomes.episodes) == 2 and lasting.episodes == [outcomes.episode_in(21 * MINUTE, 40 * MINUTE)]
    assert lasting.is_unfinished(lasting.episodes[0]) and not outcomes.is_unfinished(outcomes.episodes[1])


def test_what_came_before_a_missed_event():
    outcomes = outcomes_of([51], (0, True), (30, True), (60, True))
    unscored, silent, early = map(outcomes.of_event, outcomes.evidence.events)
    assert "nothing to judge" in unscored and "too early or too late" in early
    assert silent == "A jam came without a warning. The score reached 0.2 before it, against a threshold of 0.5."


def test_a_record_marks_each_promotion_between_the_days_of_the_old_champion_and_the_new():
    def entry(decision, challenger, against, action="night", missed=0):
        day = LastDayMetrics(events=5, missed=[0] * missed, false_warnings=1, probability=0, uncertainty=0)
        result = GateResult(decision=decision, reason="", challenger=challenger, against=against, inputs_hash="h")
        result.last_day = day if against and action == "night" else None
        champion = challenger if decision == "promoted" else against
        return LogEntry(model="m", action=action, champion=champion, gate_result=result)

    entries = [entry("promoted", 1, None), entry("promoted", 2, 1, missed=3), entry("kept", 3, 2)]
    versions, events, _ = RecordPanels([*entries, entry("promoted", 1, 2, "rollback")], UTC).all()
    points = {
        each.get("name"): list(zip(each["x"], each["y"], strict=True)) for each in versions.traces + events.traces
    }
    assert points["promoted"] == [(1.45, 1), (2.45, 2)] and points["rolled back or withdrawn"] == [(3.5, 1)]
    assert (points["caught"], points["missed"]) == ([(2, 2), (3, 5)], [(2, 3), (3, 0)])


@pytest.mark.parametrize(
    ("decisions", "caught", "false", "words"),
    [
        (["no_skill"], 5, 1, "No night promoted"),
        (["promoted"], 5, 1, "same model: it takes a second night"),
        (["promoted", "kept"], 5, 1, "same model, because"),
        (["promoted"] * 3, 9, 1, "paid: against the frozen model it caught 12 more events and gave as many false"),
        (["promoted"] * 3, 6, 2, "made no clear difference"),
        (["promoted"] * 3, 5, 9, "did not pay"),
    ],
)
def test_a_backtest_says_whether_retraining_paid(decisions, caught, false, words):
    counts = {"nightly": caught, "frozen": 5}, {"nightly": false, "frozen": 1}
    assert words in BacktestSummary([ReplayedNight(0, each, "", 10, *counts) for each in decisions]).sentence
