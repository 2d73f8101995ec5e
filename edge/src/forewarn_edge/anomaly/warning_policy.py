"""How anomaly scores become few, steady warnings."""

import numpy as np

from forewarn_edge.anomaly.windows import BLOCKS, Spans
from forewarn_edge.grid import Floats, Ints, Mask, latest

THRESHOLD = 1.0
"""Scores are scaled so that a warning begins here."""
RELEASE = 0.7
"""A warning ends once the score has stayed under this for one slow block."""


def memory(spans: Spans) -> int:
    """The most rows for which a warning outlasts the last score that reached the threshold."""
    return 24 * spans.slow


def warn(score: Floats, age: Ints, spans: Spans, stride: int = 1) -> Mask:
    """For each row in which the machine runs, whether a warning is on. `age` is the steps since it started.

    The checks see little just after a start, so those rows do not end a warning: it lasts through a night's stop.
    With a `stride`, the scores are of only every so many rows.
    """
    reached = latest(score >= THRESHOLD)
    if not len(score) or reached[-1] < 0:
        return np.zeros(len(score), bool)
    judged = np.cumsum(age >= max(spans.start_up, (BLOCKS // 2 + 2) * spans.slow)) * stride
    has_ended = judged - judged[latest(score >= RELEASE)] > spans.slow
    return (reached > latest(has_ended)) & ((np.arange(len(score)) - reached) * stride <= memory(spans))


def stretches(flags: Mask) -> Ints:
    """The first position of each run of true flags, and the position after its last."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
