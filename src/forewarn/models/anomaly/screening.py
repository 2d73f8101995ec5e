"""Finding the few bad stretches in a history that is taken to be normal."""

import numpy as np

from forewarn.models.anomaly.limits import (
    SEGMENTS_PER_OUTLIER,
    deviations,
    least_spread,
    peaks_of,
    quantiles,
    recurring_peak,
)
from forewarn.models.anomaly.references import CrossFit
from forewarn.models.anomaly.sample import Sample
from forewarn.times import DAY
from forewarn_edge.anomaly.warning_policy import stretches, warn
from forewarn_edge.grid import Floats, Ints

FEW = 3
"""What one check finds on more days than this, and on more than one day in twenty, is normal."""
MOST_STRETCHES = 5
"""So many stretches can be bad, or one for every two weeks if that is more."""
MOST_SHARE = 0.3
"""Of the rows, in all."""
GROSS = 2
"""A bad stretch departs by so many times what recurs."""
FEWEST_ROWS = 1000
"""A shorter history does not show what recurs."""
_WEEK = 7 * DAY


def bad_stretches(sample: Sample, fit: CrossFit) -> list[tuple[int, int]]:
    """The first and last time of each stretch that is unlike the rest of the sample, worst first."""
    if len(sample) < FEWEST_ROWS:
        return []
    settled = ~sample.is_starting
    low, centres, high = quantiles(fit.departures[settled][:: 1 + len(sample) // 10_000], [0.25, 0.5, 0.75])
    centred = fit.departures - centres
    usual = deviations(sample) * np.maximum((high - low) / 1.349, least_spread(sample, fit.normal.present))
    peaks = peaks_of(centred, sample.segments, settled)
    below, above = GROSS * np.maximum(usual, recurring_peak(peaks, max(FEW, len(peaks) // SEGMENTS_PER_OUTLIER)))
    ratios = np.nan_to_num(np.fmax(-centred / below, centred / above)).reshape(len(sample), -1)
    score = ratios.max(axis=1) * settled
    found = stretches(warn(score, sample.windows.age, sample.spans, sample.stride)).tolist()
    chosen: list[tuple[int, int]] = []
    rows_left = MOST_SHARE * len(sample)
    for first, after in sorted(found, key=lambda stretch: -score[slice(*stretch)].max()):
        period = int(sample.times[first]), int(sample.times[after - 1])
        strongest = ratios[first + score[first:after].argmax()].argmax()
        if after - first <= rows_left and not _is_weekly(period, sample.times, ratios[:, strongest]):
            chosen.append(period)
            rows_left -= after - first
    return chosen[: max(MOST_STRETCHES, sample.calendar_days // 14)]


def _is_weekly(period: tuple[int, int], times: Ints, ratio: Floats) -> bool:
    """Whether one check stands out as much in the same hours of every week, as it does in a Sunday's stop."""
    week, into_period = np.divmod(times - period[0], _WEEK)
    peaks = [ratio[(into_period <= period[1] - period[0]) & (week == each)] for each in np.unique(week)]
    peaks = [each.max() for each in peaks if len(each)]
    return len(peaks) > 1 and min(peaks) >= max(peaks) / GROSS
