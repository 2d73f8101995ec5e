"""From a machine's rows to what is normal for it."""

from dataclasses import dataclass

import numpy as np

from forewarn.models.anomaly.references import CrossFit
from forewarn.models.anomaly.residuals import learn_limits
from forewarn.models.anomaly.sample import Sample
from forewarn.models.anomaly.screening import bad_stretches
from forewarn.models.anomaly.threshold import allowed_warnings
from forewarn_edge.anomaly.bundle import Period
from forewarn_edge.anomaly.normal import Normal
from forewarn_edge.grid import Mask, SensorFrame


@dataclass(frozen=True)
class LearnedNormal:
    """What is normal for a machine, and what that was learned from."""

    normal: Normal
    sample: Sample
    screened: list[Period]
    """The bad stretches that were found among the rows, and left out."""
    allowed: int
    """The warnings that the budget lets the sample hold."""


@dataclass(frozen=True)
class NormalLearner:
    """Learns a machine's normal running from some of its rows."""

    rows: SensorFrame
    sensors: list[str]
    running: Mask
    false_warnings_per_week: float
    certain: Mask | None = None
    """The rows that a person has accepted. They are never left out as a bad stretch."""
    slow: int | None = None
    """The steps in a slow block, if an anchor fixes them."""

    def learn(self, chosen: Mask, warnings_left_out: int = 0) -> LearnedNormal:
        """Learn from the `chosen` rows. Warnings that were left out of them count against the budget."""
        sample = Sample.of(self.rows, self.sensors, self.running, chosen, self.slow)
        fit = CrossFit.of(sample)
        screened, kept = [], chosen.copy()
        for period in bad_stretches(sample, fit):
            first, last = self.rows.steps.searchsorted(np.array(period) // self.rows.every)
            part = slice(max(0, first - 2 * sample.spans.short), last + sample.stride)
            if self.certain is None or not self.certain[part].any():
                screened.append(period)
                kept[part] = False
        if screened:
            sample = Sample.of(self.rows, self.sensors, self.running, kept, self.slow)
            fit = CrossFit.of(sample)
        allowed = allowed_warnings(sample, self.false_warnings_per_week, warnings_left_out)
        return LearnedNormal(learn_limits(sample, fit, allowed), sample, sorted(screened), allowed)
