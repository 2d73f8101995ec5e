"""Events caught against false warnings, for many thresholds at once."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit

from forewarn.evaluation.events import FALSE_AFTER, false_warning_starts, far_from_events
from forewarn.labels.dataset import LabelledData
from forewarn.times import DAY
from forewarn_edge.forecasting.trade_off import TradeOff
from forewarn_edge.forecasting.warning_policy import hold_steps
from forewarn_edge.grid import Floats, Ints, Mask

THRESHOLDS = 160
_CHANCE_ROWS = 400_000
_MARGIN = 1e-9
"""Keeps a probability away from 0 and 1, where its logit is infinite."""


def trade_off(
    labelled: LabelledData, probability: Floats, thresholds: Sequence[float] = (), *, by_recency: bool = False
) -> TradeOff:
    """What `count_events` would give at each threshold. By default, these span the upper half of the scores.

    With `by_recency`, older rows and events count less, as they do in training.
    """
    steps, outside = labelled.rows.steps, labelled.outside_event
    level = _warning_level(labelled, probability)
    limits = np.array(thresholds, np.float32) if len(thresholds) else _spread_over(level[labelled.scored_mask])

    def weights(at: Ints) -> Floats:
        return labelled.recency(at) if by_recency else np.ones(len(at))

    row_weights, event_weights = weights(steps), weights(labelled.events)
    far, negative = far_from_events(labelled), outside & (labelled.y == 0)
    false_warnings, warned, levels = [], steps[far], level[far]
    for limit in limits:
        reaches = levels >= limit
        warned, levels = warned[reaches], levels[reaches]
        false_warnings.append(weights(false_warning_starts(warned, labelled.horizon)).sum())
    peaks = _peak_before(labelled, level, labelled.running, labelled.events)
    # A warning catches the onsets of a whole horizon, so on long periods it is enough to try every few rows.
    tried = np.flatnonzero(outside)[:: min(1 + len(steps) // _CHANCE_ROWS, max(1, labelled.horizon // 2))]
    random_peaks = _peak_before(labelled, level, outside, steps[tried] + 1)
    return TradeOff(
        events=event_weights.sum(),
        running_days=row_weights[labelled.scored_mask].sum() * labelled.rows.every / DAY,
        false_if_always_on=row_weights[far].sum() / (FALSE_AFTER * labelled.horizon),
        thresholds=limits.tolist(),
        caught=_weight_from(limits, peaks, event_weights).round(3).tolist(),
        false_warnings=np.round(false_warnings, 3).tolist(),
        time_share=_share_from(limits, level[negative], row_weights[negative]),
        chance=_share_from(limits, random_peaks, row_weights[tried]),
    )


def window_max(values: Floats, starts: Ints, stops: Ints) -> Floats:
    """The maximum of `values[start:stop]` for each pair, or minus infinity where that is empty."""
    maxima, lengths = np.full(len(starts), -np.inf, values.dtype), stops - starts
    width, runs = 1, values  # runs[i] is the maximum of `width` values from i on
    while width <= lengths.max(initial=0):
        covered = (width <= lengths) & (lengths < 2 * width)  # by two runs that overlap
        maxima[covered] = np.maximum(runs[starts[covered]], runs[stops[covered] - width])
        width, runs = 2 * width, np.maximum(runs[:-width], runs[width:])
    return maxima


def _warning_level(labelled: LabelledData, probability: Floats) -> Floats:
    """For each row, the highest threshold at which a warning is on there."""
    rows, unscored = labelled.rows, np.isnan(probability)
    starts = np.maximum(np.searchsorted(rows.steps, rows.steps - hold_steps(labelled.horizon)), rows.stretch_start)
    level = window_max(np.where(unscored, -np.inf, probability).astype(np.float32), starts, np.arange(len(rows)) + 1)
    level[unscored] = -np.inf
    return level


def _peak_before(labelled: LabelledData, level: Floats, counted: Mask, onsets: Ints) -> Floats:
    """For each onset, the highest threshold at which it is caught in one of the `counted` rows."""
    steps = labelled.rows.steps[counted]
    starts = np.searchsorted(steps, onsets - labelled.horizon)
    return window_max(level[counted], starts, np.searchsorted(steps, onsets - labelled.min_lead, side="right"))


def _spread_over(level: Floats) -> Floats:
    """Thresholds that are evenly spaced in their logits, and a last one above every score."""
    level = level[np.isfinite(level)]
    if len(level) == 0:
        return np.ones(1, np.float32)
    low, high = logit(np.clip(np.array([np.median(level), level.max()], np.float64), _MARGIN, 1 - _MARGIN))
    # Half a step inside each end, so that no threshold sits on a score that many rows share.
    logits = low + (high - low) * (np.arange(THRESHOLDS) + 0.5) / THRESHOLDS
    return np.unique(np.append(expit(logits), level.max() * 1.001 + _MARGIN).astype(np.float32))


def _weight_from(limits: Floats, values: Floats, weights: Floats) -> Floats:
    """For each limit, the total weight of the values that reach it."""
    reached = np.searchsorted(limits, values, side="right")
    return np.bincount(reached, weights, minlength=len(limits) + 1)[::-1].cumsum()[::-1][1:]


def _share_from(limits: Floats, values: Floats, weights: Floats) -> list[float]:
    return (_weight_from(limits, values, weights) / (weights.sum() or 1)).clip(0, 1).round(8).tolist()
