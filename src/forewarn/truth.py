"""What happened on a machine, in the form that models learn from and are judged by."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from forewarn.clock import DAY
from forewarn_edge.grid import Flags, Floats, Ints, Rows


@dataclass(frozen=True)
class Truth:
    rows: Rows
    label: Callable[[int], Floats]
    """The label rule, for any horizon: 0, 1, or NaN where the horizon is not wholly known."""
    onsets: Ints
    """The step at which each event began."""
    active: Flags
    """Rows in which the blow-off or the alarm is on."""
    during: Flags
    """Rows in an event, or so soon after it that a repeat would be the same event."""
    running: Flags
    horizon: int
    min_lead: int = 1

    def __getitem__(self, part: slice) -> Self:
        sliced = replace(
            self,
            rows=self.rows[part],
            label=lambda horizon: self.label(horizon)[part],
            active=self.active[part],
            during=self.during[part],
            running=self.running[part],
        )
        sliced.__dict__["y"] = self.y[part]
        return sliced

    @cached_property
    def y(self) -> Floats:
        return self.label(self.horizon)

    @cached_property
    def judged(self) -> Flags:
        return self.running & ~np.isnan(self.y)

    @cached_property
    def calm(self) -> Flags:
        """Judged rows outside events. Only there does a high score tell anyone something new."""
        return self.judged & ~self.during

    @cached_property
    def events(self) -> Ints:
        """The onsets that could have been warned of: the machine was running and reporting before them."""
        steps = self.rows.steps[self.judged]
        first, last = self.onsets - self.horizon, self.onsets - self.min_lead
        return self.onsets[np.searchsorted(steps, first) < np.searchsorted(steps, last, side="right")]

    @property
    def running_days(self) -> float:
        return int(self.judged.sum()) * self.rows.every / DAY


@dataclass(frozen=True)
class Split:
    """Three periods of one history, in time order and apart."""

    train: slice
    validation: slice
    test: slice
