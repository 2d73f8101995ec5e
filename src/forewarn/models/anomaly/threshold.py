"""Choosing an anomaly model's threshold from its out-of-fold scores on normal running."""

import numpy as np

from forewarn.models.anomaly.sample import Sample
from forewarn_edge.anomaly.warning_policy import stretches, warn
from forewarn_edge.grid import Floats

BUDGET_SHARE = 0.5
"""The share of the budget that is spent on the history, since the future holds more surprises than the past."""
MOST_TIME_IN_WARNING = 0.02
UNSEEN_MARGIN = 1.1
"""If the history is too short to hold any warning, the threshold is this far above its highest score."""
_STEP = 1.05


def allowed_warnings(sample: Sample, per_week: float, already: int = 0) -> int:
    """The warnings that the sample may hold, if so many have `already` been given in its period and left out."""
    return max(0, int(BUDGET_SHARE * per_week * sample.calendar_days / 7) - already)


def warnings_in(score: Floats, sample: Sample) -> tuple[int, float]:
    """The number of warnings that some scores of a sample give, and the share of its time that they take."""
    warning = warn(score, sample.windows.age, sample.spans, sample.stride)
    return len(stretches(warning)), float(warning.mean())


def choose_threshold(score: Floats, sample: Sample, allowed: int, least: float) -> float:
    """The lowest threshold from `least` up at which, and above which, there are at most `allowed` warnings."""
    threshold = max(least, (_STEP if allowed else UNSEEN_MARGIN) * float(np.max(score)))
    while allowed and threshold > least:
        lower = max(least, threshold / _STEP)
        count, time = warnings_in(score / lower, sample)
        if count > allowed or time > MOST_TIME_IN_WARNING:
            return threshold
        threshold = lower
    return threshold
