"""Counting events, not rows: what was caught, how early, and at the price of how many false warnings."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cache

import numpy as np

from forewarn.truth import Truth
from forewarn_edge.grid import NEVER, Flags, Floats, Ints
from forewarn_edge.policy import warn

MANY = 15
"""Events. With fewer, the weakest that was caught says little about the next."""


@dataclass(frozen=True)
class Tally:
    leads: Ints
    """For each event, the steps by which a warning came first; 0 if it was missed."""
    false: Ints
    """The step of each false warning."""

    @property
    def caught(self) -> Flags:
        return self.leads > 0


def tally(truth: Truth, warning: Flags) -> Tally:
    """An event is caught if a warning is on at some step from one horizon to `min_lead` before its onset."""
    leads = _leads(truth, truth.rows.steps[warning & truth.running], truth.events)
    return Tally(leads, false_warnings(truth, warning))


def false_warnings(truth: Truth, warning: Flags) -> Ints:
    """A warning is false if no event follows within two horizons, and again for each further two it stays on."""
    patience = 2 * truth.horizon
    steps = truth.rows.steps[warning & truth.calm]
    following = np.append(truth.onsets, NEVER)[np.searchsorted(truth.onsets, steps, side="right")]
    steps = steps[following - steps > patience]
    begins = np.diff(steps, prepend=-NEVER) > 1
    return steps[(steps - np.maximum.accumulate(np.where(begins, steps, -NEVER))) % patience == 0]


def chance(truth: Truth, warning: Flags) -> float:
    """The share of events that these warnings would catch if events came at random."""
    calm = truth.rows.steps[truth.calm]
    on = truth.rows.steps[warning & truth.calm]
    return float(np.mean(_leads(truth, on, calm + 1) > 0)) if len(calm) else 0.0


def threshold_for(truth: Truth, scores: Floats, budget: float) -> float:
    """The loosest threshold that stays within a budget of false warnings per running day.

    The count on new days will differ by about its square root, so that much is kept in hand, unless it
    costs dearly in events: over a few days, a couple of near misses would otherwise silence a good model.
    Where many events show that a stricter one would catch as many, it moves half way there.
    """
    expected = budget * truth.running_days
    levels = np.unique(scores[truth.judged & ~np.isnan(scores)]).astype(np.float64)
    # Half way between scores, so that none sits on a threshold; the last is above them all.
    levels = np.concatenate([levels[:1], (levels[:-1] + levels[1:]) / 2, levels[-1:] + 1e-6 * (1 + abs(levels[-1]))])

    @cache
    def outcome(place: int) -> Tally:
        return tally(truth, warn(truth.rows, scores, levels[place], truth.horizon))

    def loosest(allowed: float) -> int:
        return bisect_left(range(len(levels) - 1), True, key=lambda place: len(outcome(place).false) <= allowed)

    options = [loosest(max(0, expected - np.sqrt(expected))), loosest(round(expected))]
    chosen = max(options, key=lambda place: outcome(place).caught.sum() - len(outcome(place).false))
    if (caught := outcome(chosen).caught.sum()) < MANY:
        return float(levels[chosen])
    too_strict = bisect_left(
        range(len(levels)), True, lo=chosen, key=lambda place: outcome(place).caught.sum() < caught
    )
    return float(levels[chosen] + levels[too_strict - 1]) / 2


def _leads(truth: Truth, on: Ints, onsets: Ints) -> Ints:
    leads = onsets - np.append(on, NEVER)[np.searchsorted(on, onsets - truth.horizon)]
    return np.where(leads >= truth.min_lead, leads, 0)
