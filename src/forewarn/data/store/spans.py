"""Sets of times, as sorted lists of spans that do not overlap."""

from collections.abc import Iterable

from forewarn.times import DAY
from forewarn_edge.grid import step_of

TimeSpan = tuple[int, int]
"""A first and a last time, both included, in nanoseconds since 1970."""
ALL_TIME: TimeSpan = (-(2**63) + 1, 2**63 - 2)


def union(spans: Iterable[TimeSpan], gap: int = 1) -> list[TimeSpan]:
    """The spans in order, with those joined that are no more than `gap` apart."""
    joined: list[TimeSpan] = []
    for first, last in sorted(spans):
        if joined and first - joined[-1][1] <= gap:
            joined[-1] = joined[-1][0], max(last, joined[-1][1])
        else:
            joined.append((first, last))
    return joined


def clip(spans: Iterable[TimeSpan], bounds: TimeSpan) -> list[TimeSpan]:
    """The parts of the spans that lie within the bounds."""
    clipped = ((max(first, bounds[0]), min(last, bounds[1])) for first, last in spans)
    return [(first, last) for first, last in clipped if first <= last]


def subtract(spans: Iterable[TimeSpan], removed: Iterable[TimeSpan]) -> list[TimeSpan]:
    """The parts of the spans that lie outside all the removed ones."""
    left = list(spans)
    for first, last in removed:
        left = clip(left, (ALL_TIME[0], first - 1)) + clip(left, (last + 1, ALL_TIME[1]))
    return left


def span_of_days(first: int, last: int, every: int) -> TimeSpan:
    """The times of the records in some days since 1970. A record belongs to the day of the step it is rounded up to."""
    return (step_of(first * DAY, every) - 1) * every + 1, (step_of((last + 1) * DAY, every) - 1) * every
