"""Readings as they come in real time, on a clock that the test moves."""

from collections import Counter

import pytest

from forewarn_edge.metadata import InputSchema
from forewarn_edge.stream import clock as module
from forewarn_edge.stream.buffer import StreamBuffer

START = 1_700_000_000


class Line:
    """A change-only machine with one sensor, a step a second."""

    def __init__(self, monkeypatch):
        self.now, self.counts = 0, Counter()
        monkeypatch.setattr(module.time, "monotonic", lambda: self.now)
        self.feed = StreamBuffer(InputSchema(every=10**9, stale_after=60, holds=True), 2, self.counts, live=True)

    def second(self, *readings):
        self.now += 1
        for time, value in readings:
            self.feed.offer({"timestamp": START + time, "name": "p", "value": value})
        self.feed.advance()

    def run(self, seconds, value, ahead=0):
        for _ in range(seconds):
            self.second((self.now + 1 + ahead, value))

    @property
    def last(self):
        rows = self.feed.rows(["p"])
        return rows.steps[-1] - START, rows.sensors["p"][-1]


@pytest.fixture
def line(monkeypatch):
    line = Line(monkeypatch)
    line.run(10, value=0)
    return line


def test_a_held_value_makes_rows_while_nothing_changes_until_it_is_stale(line):
    for _ in range(30):
        line.second()
    assert (line.last, line.feed.is_silent) == ((37, 0), False)
    for _ in range(100):
        line.second()
    assert (line.last, line.feed.is_silent) == ((70, 0), True)


def test_a_change_that_is_delivered_late_still_takes_hold(line):
    for _ in range(30):
        line.second()
    line.second((20, 9), (15, 4))
    for _ in range(50):
        line.second()
    assert (line.last[1], line.counts["late"], line.counts["repeated"]) == (9, 1, 1)


def test_one_timestamp_that_runs_a_little_ahead_does_not_move_the_clock(line):
    line.second((50, 1))
    line.run(10, value=7)
    assert (line.last, line.counts["late"], line.counts["absurd"]) == ((18, 7), 0, 0)


def test_the_clock_comes_back_after_a_logger_has_run_hours_ahead(line):
    line.run(10, value=1, ahead=36_000)
    line.run(80, value=7)
    assert line.last == (97, 7)


def test_a_value_holds_for_as_long_as_its_server_answers(line):
    for _ in range(300):
        line.second()
        line.feed.confirm((START + line.now) * 10**9)
    assert (line.last, line.feed.is_silent, line.feed.gaps) == ((307, 0), False, [])


@pytest.mark.parametrize(("was_away", "missing"), [(False, []), (True, [240])])
def test_a_long_silence_of_changes_is_a_loss_only_if_the_device_could_not_listen(line, was_away, missing):
    for _ in range(300):
        line.second()
    if was_away:
        line.feed.note_outage()
    line.run(5, value=1)
    assert [gap.rows for gap in line.feed.gaps] == missing


def sampled(monkeypatch, every, seconds, skews, period=1):
    """The rows and counts of a machine with a publisher for each sensor, each with a clock that is some seconds off.

    A value is its own time, as its publisher sees it. The first publisher is alone for a while.
    """
    now, counts = 0, Counter()
    monkeypatch.setattr(module.time, "monotonic", lambda: now)
    feed = StreamBuffer(InputSchema(every=every * 10**9, stale_after=10), 2, counts, live=True)
    for now in range(seconds):
        for name, skew in list(skews.items())[: 1 if now < 15 else None] if now % period == 0 else ():
            feed.offer({"timestamp": START + 40 + now + skew, "name": name, "value": now + skew})
        feed.advance()
    rows = feed.rows(skews)
    return {name: rows.held(name) - (rows.steps * every - START - 40) for name in skews}, counts, feed


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("every", "skew"), [(1, 5), (1, -8), (10, 45), (10, -45), (60, -30), (60, 200), (60, -200)])
def test_a_publisher_whose_clock_is_off_is_still_heard(monkeypatch, every, skew, order):
    skews = dict([("a", 0), ("b", 0), ("c", skew)][::order])
    ages, counts, feed = sampled(monkeypatch, every, 60 * every + 120, skews, period=max(1, every // 6))
    for name in skews:
        assert (ages[name][-20:] <= 0).all() and (ages[name][-20:] >= -max(abs(skew), every)).all(), (name, counts)
    assert len(ages["a"]) > 50 and not feed.gaps[1:]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("skew", [3600, -3600, 10**8, -(10**8)])
def test_a_publisher_whose_clock_is_far_off_is_counted_and_does_not_silence_the_others(monkeypatch, skew, order):
    ages, counts, feed = sampled(monkeypatch, 1, 200, dict([("a", 0), ("b", 0), ("c", skew)][::order]))
    assert (ages["a"][-100:] == 0).all() and (ages["b"][-100:] == 0).all(), counts
    assert counts["late"] + counts["absurd"] > 150
    assert feed.mistimed["late" if skew < 0 else "absurd"] == ("c", pytest.approx(skew * 1e9, abs=2e9))
