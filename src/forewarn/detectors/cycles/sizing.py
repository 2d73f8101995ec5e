"""How well a bundle places and sizes the leaks of some labelled cycles."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from forewarn_edge.cycles.leaks import COVERAGE, ClassLeak, LeakEstimates


@dataclass(frozen=True)
class SizingMetrics:
    """Shares are of all the leaking cycles, so one that was not called a leak counts as wrong."""

    cycles: int
    right_cylinder: float
    error: float
    """The mean, in L/min, over the cycles that got a rate."""
    coverage: float
    """The share whose interval holds the true rate."""

    @classmethod
    def of(cls, truth: list[ClassLeak | None], estimates: LeakEstimates) -> Self:
        """`truth` has each cycle's leak, or None."""
        leaking, leaks = np.array([each is not None for each in truth]), [each for each in truth if each]
        cylinders, rates = np.array([each.cylinder for each in leaks], object), np.array([each.leak for each in leaks])
        errors = np.abs(estimates.rate[leaking] - rates)
        return cls(
            cycles=len(leaks),
            right_cylinder=float(np.mean(estimates.is_leak[leaking] & (estimates.cylinder[leaking] == cylinders))),
            error=float(np.nanmean(errors)) if np.isfinite(errors).any() else np.nan,
            coverage=float(np.mean((estimates.low[leaking] <= rates) & (rates <= estimates.high[leaking]))),
        )

    def __str__(self) -> str:
        return (
            f"Of the {self.cycles:,} leaking ones, all of trained sizes, it placed {self.right_cylinder:.0%} rightly. "
            f"Its rate was off by {self.error:.2f} L/min on average, and its {COVERAGE:.0%} interval held "
            f"{self.coverage:.0%} of the true rates."
        )
