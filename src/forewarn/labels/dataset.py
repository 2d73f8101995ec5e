"""What happened on a machine, in the form that models learn from and are judged by."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from forewarn.times import DAY
from forewarn_edge.grid import FAR_FUTURE, Floats, Ints, Mask, SensorFrame

HALF_LIFE, MIN_WEIGHT = 150, 0.15
"""A row counts half as much once this many events have followed it. With few events, all count alike."""


@dataclass(frozen=True)
class LabelledData:
    """A machine's rows with their labels and events. Spans are in steps, and slicing it slices the rows."""

    rows: SensorFrame
    label: Callable[[int], Floats]
    """The label rule, for any horizon: 0, 1, or NaN where the horizon is not wholly known."""
    onsets: Ints
    """The step at which each event began."""
    event_on: Mask
    """Rows in which the blow-off or the alarm is on."""
    in_event_window: Mask
    """Rows in an event, or so soon after it that a repeat would be the same event."""
    running: Mask
    horizon: int
    min_lead: int = 1

    def __getitem__(self, part: slice) -> Self:
        return self._subset(part, self.rows[part])

    def take(self, positions: Ints) -> Self:
        """The labels of some rows, which must be in order, without their readings."""
        return self._subset(positions, replace(self.rows, steps=self.rows.steps[positions], sensors={}))

    @cached_property
    def y(self) -> Floats:
        """The label of each row, at the model's horizon."""
        return self.label(self.horizon)

    @cached_property
    def scored_mask(self) -> Mask:
        """The rows that count: the machine runs, and the label is known."""
        return self.running & ~np.isnan(self.y)

    @cached_property
    def outside_event(self) -> Mask:
        """Scored rows outside events. Only there does a high score tell anyone something new."""
        return self.scored_mask & ~self.in_event_window

    @cached_property
    def events(self) -> Ints:
        """The onsets that could have been warned of: the machine was running and reporting before them."""
        steps = self.rows.steps[self.scored_mask]
        first, last = self.onsets - self.horizon, self.onsets - self.min_lead
        return self.onsets[np.searchsorted(steps, first) < np.searchsorted(steps, last, side="right")]

    @property
    def running_days(self) -> float:
        """The length of the scored rows, in days of 24 hours."""
        return int(self.scored_mask.sum()) * self.rows.every / DAY

    def steps_to_onset(self, steps: Ints) -> Ints:
        """For each of some steps, how many more there are until the next event begins."""
        return np.append(self.onsets, FAR_FUTURE)[np.searchsorted(self.onsets, steps, side="right")] - steps

    def recency(self, steps: Ints) -> Floats:
        """The weight of some steps, from 1 for the newest down to `MIN_WEIGHT`."""
        weights = np.maximum(0.5 ** (np.arange(len(self.events), -1, -1) / HALF_LIFE), MIN_WEIGHT)
        return weights[np.searchsorted(self.events, steps)]

    def _subset(self, part: slice | Ints, rows: SensorFrame) -> Self:
        return replace(
            self,
            rows=rows,
            label=lambda horizon: (self.y if horizon == self.horizon else self.label(horizon))[part],
            event_on=self.event_on[part],
            in_event_window=self.in_event_window[part],
            running=self.running[part],
        )
