"""What happened on a machine, in the form that models learn from and are judged by."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from forewarn.times import DAY
from forewarn_edge.grid import Floats, Ints, Mask, SensorFrame


@dataclass(frozen=True)
class LabelledData:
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
        sliced = replace(
            self,
            rows=self.rows[part],
            label=lambda horizon: self.label(horizon)[part],
            event_on=self.event_on[part],
            in_event_window=self.in_event_window[part],
            running=self.running[part],
        )
        sliced.__dict__["y"] = self.y[part]
        return sliced

    @cached_property
    def y(self) -> Floats:
        return self.label(self.horizon)

    @cached_property
    def scored_mask(self) -> Mask:
        return self.running & ~np.isnan(self.y)

    @cached_property
    def outside_event(self) -> Mask:
        """Judged rows outside events. Only there does a high score tell anyone something new."""
        return self.scored_mask & ~self.in_event_window

    @cached_property
    def events(self) -> Ints:
        """The onsets that could have been warned of: the machine was running and reporting before them."""
        steps = self.rows.steps[self.scored_mask]
        first, last = self.onsets - self.horizon, self.onsets - self.min_lead
        return self.onsets[np.searchsorted(steps, first) < np.searchsorted(steps, last, side="right")]

    @property
    def running_days(self) -> float:
        return int(self.scored_mask.sum()) * self.rows.every / DAY
