"""Counting events, not rows: what was caught, how early, and at the price of how many false warnings."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cache

import numpy as np

from forewarn.labels.dataset import LabelledData
from forewarn_edge.forecasting.warning_policy import warn
from forewarn_edge.grid import FAR_FUTURE, Floats, Ints, Mask

MIN_EVENTS_TO_TIGHTEN = 15
"""Events. With fewer, the weakest that was caught says little about the next."""


@dataclass(frozen=True)
class EventCounts:
    leads: Ints
    """For each event, the steps by which a warning came first; 0 if it was missed."""
    false: Ints
    """The step of each false warning."""

    @property
    def caught(self) -> Mask:
        return self.leads > 0


def count_events(labelled: LabelledData, warning: Mask) -> EventCounts:
    """An event is caught if a warning is on at some step from one horizon to `min_lead` before its onset."""
    leads = _leads(labelled, labelled.rows.steps[warning & labelled.running], labelled.events)
    return EventCounts(leads, false_warnings(labelled, warning))


def false_warnings(labelled: LabelledData, warning: Mask) -> Ints:
    """A warning is false if no event follows within two horizons, and again for each further two it stays on."""
    patience = 2 * labelled.horizon
    steps = labelled.rows.steps[warning & labelled.outside_event]
    following = np.append(labelled.onsets, FAR_FUTURE)[np.searchsorted(labelled.onsets, steps, side="right")]
    steps = steps[following - steps > patience]
    begins = np.diff(steps, prepend=-FAR_FUTURE) > 1
    return steps[(steps - np.maximum.accumulate(np.where(begins, steps, -FAR_FUTURE))) % patience == 0]


def chance(labelled: LabelledData, warning: Mask) -> float:
    """The share of events that these warnings would catch if events came at random."""
    outside_event = labelled.rows.steps[labelled.outside_event]
    on = labelled.rows.steps[warning & labelled.outside_event]
    return float(np.mean(_leads(labelled, on, outside_event + 1) > 0)) if len(outside_event) else 0.0


def threshold_for(labelled: LabelledData, scores: Floats, budget: float) -> float:
    """The loosest threshold that stays within a budget of false warnings per running day.

    The count on new days will differ by about its square root, so that much is kept in hand, unless it
    costs dearly in events: over a few days, a couple of near misses would otherwise silence a good model.
    Where many events show that a stricter one would catch as many, it moves half way there.
    """
    expected = budget * labelled.running_days
    levels = np.unique(scores[labelled.scored_mask & ~np.isnan(scores)]).astype(np.float64)
    # Half way between scores, so that none sits on a threshold; the last is above them all.
    levels = np.concatenate([levels[:1], (levels[:-1] + levels[1:]) / 2, levels[-1:] + 1e-6 * (1 + abs(levels[-1]))])

    @cache
    def outcome(place: int) -> EventCounts:
        return count_events(labelled, warn(labelled.rows, scores, levels[place], labelled.horizon))

    def loosest(allowed: float) -> int:
        return bisect_left(range(len(levels) - 1), True, key=lambda place: len(outcome(place).false) <= allowed)

    options = [loosest(max(0, expected - np.sqrt(expected))), loosest(round(expected))]
    chosen = max(options, key=lambda place: outcome(place).caught.sum() - len(outcome(place).false))
    if (caught := outcome(chosen).caught.sum()) < MIN_EVENTS_TO_TIGHTEN:
        return float(levels[chosen])
    too_strict = bisect_left(
        range(len(levels)), True, lo=chosen, key=lambda place: outcome(place).caught.sum() < caught
    )
    return float(levels[chosen] + levels[too_strict - 1]) / 2


def _leads(labelled: LabelledData, on: Ints, onsets: Ints) -> Ints:
    leads = onsets - np.append(on, FAR_FUTURE)[np.searchsorted(on, onsets - labelled.horizon)]
    return np.where(leads >= labelled.min_lead, leads, 0)
