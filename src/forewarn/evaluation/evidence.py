"""What a model made of a period, in the form that the plant page draws for every kind of detector.

Times and spans are in nanoseconds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from forewarn_edge.grid import Floats, Ints, Mask


@dataclass(frozen=True)
class Event:
    """Something that really happened on the machine."""

    start: int
    end: int
    name: str
    """As it is written inside a sentence: `a blow-off`, or `code 2509`."""
    is_missed: bool = False
    """Whether the model should have warned of it, and did not."""


@dataclass(frozen=True)
class Evidence:
    """A model's scores beside what really happened. Each array has an entry for each of the `times`."""

    times: Ints
    score: Floats
    """Higher is worse. NaN where the model did not judge."""
    warning: Mask
    score_name: str
    threshold: float | None
    events: Sequence[Event]
    """In time order."""
    follow_up: int
    """An event counts as having followed a warning if it begins no later than this after the warning's end."""
    expected: Mapping[str, Floats] = field(default_factory=dict)
    """By sensor, what it should have read. It is drawn as a second line on that sensor's chart."""
    false_if_warned: Mask | None = None
    """The rows in which a warning counts as false, for kinds that can tell."""
    classes: Sequence[str] | None = None
    """What it took each row for, if it is a classifier."""
    learned_until: int | None = None
    """The time of the last row that the model learned from. Scores up to there flatter it."""
    lasts_through_stops: bool = True
    """Whether a warning that is on before a stop or a gap, and again after it, is one warning."""
