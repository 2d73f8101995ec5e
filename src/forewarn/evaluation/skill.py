"""Whether a forecaster is better than chance, and whether it is good enough to run without a person's word."""

from enum import Enum, auto

import numpy as np
from scipy import stats

from forewarn.evaluation.metrics import ForecastMetrics
from forewarn_edge.forecasting.trade_off import TradeOff, WarningBudget

USEFUL_SHARE = 1 / 3
SOUND_SHARE = 2 / 3
"""No more than this share of the events is expected of any model on new rows."""
MIN_CAUGHT = 3
ALPHA = 0.002
"""How often noise may pass a test. The gate is asked every night, so one in twenty would be monthly."""
THRESHOLDS_TRIED = 10
"""The thresholds of a curve overlap so much that they count as about this many separate tries."""
MAX_OVER_BUDGET = 3
"""A threshold with more than this many times the budget of false warnings is of no use to anyone."""
CLEAR_MARGIN = 0.1
"""To be clearly better than chance is to catch at least this share of the events more.

Events come more often in some kinds of work than in others, so nearly any model beats pure chance a little.
"""


class Skill(Enum):
    """How much a forecaster has shown."""

    NONE = auto()
    """No threshold is clearly better than chance."""
    WEAK = auto()
    """Clearly better than chance, but it catches few events within the budget."""
    USEFUL = auto()


def skill_of(curve: TradeOff, metrics: ForecastMetrics, budget: WarningBudget) -> Skill:
    """The skill shown on some rows, given their unweighted curve and the metrics at the model's own threshold."""
    if p_value(curve, budget) > 5 * ALPHA:
        return Skill.NONE
    return Skill.USEFUL if is_useful(metrics) else Skill.WEAK


def p_value(curve: TradeOff, budget: WarningBudget) -> float:
    """How likely it is that some threshold would do as well if events came at random. The curve must be unweighted."""
    caught = np.round(curve.caught)
    affordable = np.array(curve.false_warnings) <= MAX_OVER_BUDGET * budget.per_day * curve.running_days
    is_clear = (caught >= MIN_CAUGHT) & (caught >= (np.array(curve.chance) + CLEAR_MARGIN) * curve.events)
    p_values = stats.binom.sf(caught - 1, round(curve.events), curve.chance)[affordable & is_clear]
    return min(1.0, THRESHOLDS_TRIED * float(p_values.min(initial=1)))


def is_useful(metrics: ForecastMetrics) -> bool:
    """Whether it catches a fair share of the events, and clearly more than as many random warnings would."""
    if metrics.caught < max(MIN_CAUGHT, USEFUL_SHARE * metrics.events):
        return False
    return bool(stats.binom.sf(metrics.caught - 1, metrics.events, metrics.chance) < ALPHA)


def is_clearly_unskilled(metrics: ForecastMetrics, expected_recall: float) -> bool:
    """Whether it caught few events, and fewer than bad luck explains in a model that should catch this share."""
    if metrics.caught >= USEFUL_SHARE * metrics.events:
        return False
    return bool(stats.binom.cdf(metrics.caught, metrics.events, min(expected_recall, SOUND_SHARE)) < 0.02)


def is_clearly_over_budget(metrics: ForecastMetrics, budget: WarningBudget) -> bool:
    """Whether it gave over twice its budget of false warnings, beyond doubt."""
    return bool(stats.poisson.sf(metrics.false_warnings - 1, 2 * budget.per_day * metrics.running_days) < ALPHA)
