"""Counting events, not rows: what was caught, how early, and at the price of how many false warnings."""

from dataclasses import dataclass

import numpy as np

from forewarn.labels.dataset import LabelledData
from forewarn_edge.grid import FAR_FUTURE, Ints, Mask

FALSE_AFTER = 2
"""A warning is false if no event follows within this many horizons."""


@dataclass(frozen=True)
class EventCounts:
    """What became of a period's events and warnings."""

    leads: Ints
    """For each event, the steps by which a warning came first; 0 if it was missed."""
    false_warnings: Ints
    """The step of each false warning."""

    @property
    def caught(self) -> Mask:
        return self.leads > 0


def count_events(labelled: LabelledData, warning: Mask) -> EventCounts:
    """Match warnings with events. An event is caught if a warning is on between one horizon and `min_lead` before."""
    steps = labelled.rows.steps
    leads = _leads(labelled, steps[warning & labelled.running], labelled.events)
    return EventCounts(leads, false_warning_starts(steps[warning & far_from_events(labelled)], labelled.horizon))


def far_from_events(labelled: LabelledData) -> Mask:
    """The rows in which a warning is false."""
    return labelled.outside_event & (labelled.steps_to_onset(labelled.rows.steps) > FALSE_AFTER * labelled.horizon)


def false_warning_starts(steps: Ints, horizon: int) -> Ints:
    """Of the steps spent in false warning, those that count as one. A long one counts again every two horizons."""
    firsts, period = np.flatnonzero(np.diff(steps, prepend=-FAR_FUTURE) > 1), FALSE_AFTER * horizon
    counts = -(-np.diff(firsts, append=len(steps)) // period)
    earlier = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    return np.repeat(steps[firsts], counts) + earlier * period


def caught_by_chance(labelled: LabelledData, warning: Mask) -> float:
    """The share of events that these warnings would catch if events came at random."""
    steps = labelled.rows.steps[labelled.outside_event]
    if len(steps) == 0:
        return 0.0
    return float(np.mean(_leads(labelled, steps[warning[labelled.outside_event]], steps + 1) > 0))


def _leads(labelled: LabelledData, warned: Ints, onsets: Ints) -> Ints:
    leads = onsets - np.append(warned, FAR_FUTURE)[np.searchsorted(warned, onsets - labelled.horizon)]
    return np.where(leads >= labelled.min_lead, leads, 0)
