"""How far each check may depart in normal running. Departures are out of fold, as rows by checks by sensors."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, stdtrit

from forewarn.models.anomaly.sample import FOLDS, Sample
from forewarn_edge.anomaly.normal import Check, Reference
from forewarn_edge.anomaly.windows import BLOCKS
from forewarn_edge.grid import Floats, Ints, Mask

DEVIATIONS = 4.5
"""The least limit, in standard deviations. With few windows to go by it is wider, as Student's t is."""
WANDER = 8
"""The deviations that are added for a signal whose level differs wholly between the parts of a long history."""
SMOOTH_WANDER, EARLY_SMOOTH_WANDER = 16, 50
"""A smooth signal gets so many more. Less than a day of history says little about how far it may go."""
PEAK_MARGIN = 1.2
SEGMENTS_PER_OUTLIER = 20
"""A peak is normal if it comes more often than in one of so many days."""
_BULK_ROWS = 10_000


@dataclass(frozen=True)
class Limits:
    """What the departures of normal running were like. Where there are two sides, they are (below, above)."""

    centres: Floats
    bulk: Floats
    """The limits that follow from the spread of the usual rows."""
    peaks: Floats
    start_peaks: Floats
    """The largest departures of each segment: in settled running, and while starting up."""
    starts: Ints
    """The start-ups in each segment."""

    @classmethod
    def fit(cls, sample: Sample, departures: Floats, present: Reference, slow: Reference) -> Self:
        settled = np.flatnonzero(~sample.is_starting)
        usual = departures[settled[:: 1 + len(settled) // _BULK_ROWS]]
        low, centres, high = quantiles(usual, [0.05, 0.5, 0.95])
        spread = np.maximum(np.array([centres - low, high - centres]), (high - low) / 4) / 1.645
        spread = np.maximum(spread, least_spread(sample, present))
        smooth = _smoothness(sample, present, slow) ** 8
        wander, early = np.minimum(_spread_between_parts(usual) / spread, 1) ** 1.5, 1 / (1 + sample.days)
        reach = early * EARLY_SMOOTH_WANDER * smooth + (1 - early) * (WANDER + SMOOTH_WANDER * smooth)
        bulk = spread * (deviations(sample) + wander * reach)
        # A smooth sensor that follows no other may rest at any level that it has passed through.
        at_rest = smooth[Check.LEVEL] * ~slow.follows
        centred, begins = departures - centres, np.diff(sample.is_starting, prepend=False) & sample.is_starting
        peaks = peaks_of(centred, sample.segments, ~sample.is_starting)
        for bounds in bulk, peaks:
            bounds[..., Check.SLOW, :] = np.maximum(bounds[..., Check.SLOW, :], at_rest * bounds[..., Check.LEVEL, :])
        start_peaks = peaks_of(centred, sample.segments, sample.is_starting)
        return cls(centres, bulk, peaks, start_peaks, np.bincount(sample.segments, begins).astype(np.int64))

    def bounds(self, segments: Mask | slice = slice(None)) -> Floats:
        """The limits by some of the segments, in the shape of `Normal.limits`."""
        peaks, start_peaks = self.peaks[segments], self.start_peaks[segments]
        settled = np.maximum(self.bulk, PEAK_MARGIN * recurring_peak(peaks, len(peaks) // SEGMENTS_PER_OUTLIER))
        caution = 1.25 + 50 / (1 + self.starts[segments].sum()) ** 3
        seen = recurring_peak(start_peaks, int(np.count_nonzero(self.starts[segments])) // SEGMENTS_PER_OUTLIER)
        return np.array([settled, np.maximum(caution * settled, 1.25 * PEAK_MARGIN * seen)], np.float32)


def quantiles(values: Floats, shares: list[float]) -> Floats:
    """Quantiles along the first axis, leaving out NaN. They are 0 where all is NaN."""
    ordered, count = np.sort(values, axis=0), np.count_nonzero(~np.isnan(values), axis=0)  # NaN sorts last
    places = np.rint(np.multiply.outer(shares, np.maximum(count - 1, 0))).astype(np.int64)
    return np.nan_to_num(np.take_along_axis(ordered, places, axis=0))


def peaks_of(centred: Floats, segments: Ints, among: Mask) -> Floats:
    """The largest departures among some rows, as segments by (below, above) by checks by sensors."""
    peaks = np.zeros((segments[-1] + 1, 2, *centred.shape[1:]), np.float32)
    edges = np.searchsorted(segments, np.arange(len(peaks) + 1))
    for peak, first, after in zip(peaks, edges, edges[1:], strict=False):
        part = centred[first:after][among[first:after]]
        peak[:] = -np.fmin.reduce(part, initial=0), np.fmax.reduce(part, initial=0)
    return peaks


def recurring_peak(peaks: Floats, outliers: int) -> Floats:
    """The highest peak but for so many `outliers`. One that lasts through several segments counts once."""
    peaks, is_high = peaks.copy(), peaks > 2 * np.quantile(peaks, 0.5, axis=0)
    is_high &= is_high.mean(axis=0) < 1 / 3  # or it is what the machine does
    for segment in range(1, len(peaks)):
        goes_on, before = is_high[segment] & is_high[segment - 1], peaks[segment - 1]
        peaks[segment][goes_on] = np.maximum(peaks[segment], before)[goes_on]
        before[goes_on] = 0
    return np.sort(peaks, axis=0)[-1 - min(outliers, len(peaks) - 1)]


def resolution(readings: Floats) -> Floats:
    """The usual step between a sensor's distinct values. For a constant one, a hundredth of its value, or else 1."""
    steps = []
    for column in readings.T:
        values = np.unique(column[~np.isnan(column)])
        steps.append(np.median(np.diff(values)) if len(values) > 1 else np.abs(values).sum() / 100 or 1)
    return np.array(steps, np.float32)


def least_spread(sample: Sample, present: Reference) -> Floats:
    """As checks by sensors. One step of a coarse sensor is no departure, even if it never took one."""
    least = np.tile(np.maximum(resolution(sample.readings) / 4, present.scale / 100), (len(Check), 1))
    least[Check.ROUGHNESS] = 0.1
    return least


def deviations(sample: Sample) -> Floats:
    """`DEVIATIONS` as checks by sensors, widened by how few of a check's windows fit into the sensor's history."""
    spans, window = sample.spans, np.full(len(Check), sample.spans.short)
    window[Check.ROUGHNESS], window[Check.SLOW :] = 2 * spans.short, BLOCKS * spans.slow
    readings = np.count_nonzero(~np.isnan(sample.readings), axis=0) * sample.stride
    return -stdtrit(np.maximum(readings / (2 * window[:, None]), 3), ndtr(-DEVIATIONS))


def _smoothness(sample: Sample, present: Reference, slow: Reference) -> Floats:
    """As checks by sensors: the correlation from one row to the next of what each check is made from."""
    some = sample[:: 1 + len(sample) // _BULK_ROWS]
    before = some.readings - some.changes

    def correlation(now: Floats, before: Floats) -> Floats:
        bounds = quantiles(now, [0.01, 0.99])
        now, before = now.clip(*bounds), before.clip(*bounds)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a constant sensor gives 0 / 0
            return np.nan_to_num(1 - np.nanvar(now - before, axis=0) / (2 * np.nanvar(now, axis=0)), nan=1).clip(0)

    smoothness = np.zeros((len(Check), len(sample.sensors)))
    smoothness[[Check.LEVEL, Check.JUMP]] = correlation(some.readings, before)
    for check, reference in (Check.RELATION, present), (Check.SLOW, slow):
        smoothness[check] = correlation(reference.departures(some.readings), reference.departures(before))
    return smoothness


def _spread_between_parts(departures: Floats) -> Floats:
    parts = np.array_split(departures.clip(*quantiles(departures, [0.01, 0.99])), FOLDS)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a check that was never made
        return np.nan_to_num(np.nanstd([np.nanmean(part, axis=0) for part in parts], axis=0, ddof=1))
