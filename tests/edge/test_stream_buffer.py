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
