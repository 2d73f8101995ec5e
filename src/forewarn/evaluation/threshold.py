"""Choosing a threshold. The budget is a ceiling: a false warning is accepted only where it buys events."""

import numpy as np
from scipy import stats

from forewarn.evaluation.trade_off import trade_off
from forewarn.labels.dataset import LabelledData
from forewarn_edge.forecasting.trade_off import TradeOff, WarningBudget
from forewarn_edge.grid import Floats, Mask

BUDGET_COST = 0.12
"""Spending the whole budget must catch this share of the events more. That sets the cost of one false warning."""
MAX_COST = 0.6
"""Of one false warning, in caught events."""
WORTH_THE_MARGIN = 1.5
"""The last part of the budget is spent only if that catches this many times the events."""
AMPLE_SHARE, AMPLE_FACTOR = 0.9, 3
"""Once this share of the events is caught, each further false warning costs so many times as much."""


def choose_threshold(curve: TradeOff, budget: WarningBudget) -> float:
    """The threshold with about the best `net_caught`, among those within the budget.

    A count differs from one period to the next by up to twice its square root, so that much is kept in hand.
    But over a few days, a couple of near misses could then silence a good model. In that case it is spent.
    """
    allowed = budget.per_day * curve.running_days
    safe = _best_place(curve, budget, max(allowed - 2 * np.sqrt(allowed), allowed / 2))
    full = _best_place(curve, budget, allowed)
    return curve.thresholds[full if curve.caught[full] > WORTH_THE_MARGIN * curve.caught[safe] else safe]


def net_caught(curve: TradeOff, budget: WarningBudget) -> Floats:
    """At each threshold, the events caught less the cost of the false warnings."""
    allowed = min(budget.per_day * curve.running_days, budget.time_share * curve.false_if_always_on)
    cost = min(MAX_COST, BUDGET_COST * curve.events / max(allowed, 1))
    caught, false_warnings = np.array(curve.caught), np.array(curve.false_warnings)
    needed = false_warnings[caught >= AMPLE_SHARE * curve.events].min(initial=np.inf)
    further = np.maximum(false_warnings - needed, 0)
    return caught - cost * (false_warnings + (AMPLE_FACTOR - 1) * further)


def tighten_to_budget(labelled: LabelledData, probability: Floats, threshold: float, budget: WarningBudget) -> float:
    """The threshold itself or, if these rows show that it is clearly over budget, the loosest that is not over."""
    now = trade_off(labelled, probability, [threshold])
    allowed = budget.per_day * now.running_days
    if now.false_warnings[0] <= stats.poisson.ppf(0.95, allowed) and now.time_share[0] <= 1.5 * budget.time_share:
        return threshold
    curve = trade_off(labelled, probability)
    return max(threshold, curve.thresholds[_within(curve, allowed, budget.time_share).argmax()])


def threshold_index(curve: TradeOff, threshold: float) -> int:
    """The place on the curve of a threshold, or of the next stricter one."""
    return min(int(np.searchsorted(curve.thresholds, threshold)), len(curve.thresholds) - 1)


def _best_place(curve: TradeOff, budget: WarningBudget, false_warnings: float) -> int:
    """The very best threshold would sit just under one event's score, and be luck.

    So each gets a weight that falls by e for each event that it is worse than the best, and the median is taken.
    """
    permitted = np.flatnonzero(_within(curve, false_warnings, budget.time_share))
    value = net_caught(curve, budget)[permitted]
    weights = np.exp(value - value.max()).cumsum()
    return int(permitted[np.searchsorted(weights, weights[-1] / 2)])


def _within(curve: TradeOff, false_warnings: float, time_share: float) -> Mask:
    """Loose thresholds merge warnings, and so may count fewer. So every stricter one must be within the limits too."""
    fits = (np.array(curve.false_warnings) <= false_warnings) & (np.array(curve.time_share) <= time_share)
    return np.logical_and.accumulate(fits[::-1])[::-1]
