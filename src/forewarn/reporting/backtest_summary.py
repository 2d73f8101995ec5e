"""What a backtest comes to: its totals, and whether nightly retraining paid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from forewarn.evaluation.decision import STRATEGIES, ReplayedNight
from forewarn.wording import counted

NIGHTLY, FROZEN = STRATEGIES
FALSE_WARNING_COST = 0.5
"""In events, as the gate counts it."""


@dataclass(frozen=True)
class BacktestSummary:
    """Sums over some replayed nights."""

    nights: Sequence[ReplayedNight]

    @property
    def events(self) -> int:
        return sum(night.events for night in self.nights)

    @property
    def promotions(self) -> int:
        return sum(night.decision == "promoted" for night in self.nights)

    @property
    def distinct_strategies(self) -> Sequence[str]:
        """The strategies differ only from the second promotion on."""
        return STRATEGIES if self.promotions > 1 else [NIGHTLY]

    def caught(self, strategy: str) -> int:
        return sum(night.caught[strategy] for night in self.nights)

    def false_warnings(self, strategy: str) -> int:
        return sum(night.false_warnings[strategy] for night in self.nights)

    @property
    def sentence(self) -> str:
        """A gain counts if it is over twice what would be left if each difference had gone either way by chance."""
        if self.promotions == 0:
            return "No night promoted a model, so neither strategy gave any warnings."
        if len(self.nights) == 1:
            return "Both strategies ran the same model: it takes a second night for retraining to change anything."
        if self.promotions == 1:
            return "Both strategies ran the same model, because no later challenger was promoted."
        caught = [night.caught[NIGHTLY] - night.caught[FROZEN] for night in self.nights]
        false = [night.false_warnings[NIGHTLY] - night.false_warnings[FROZEN] for night in self.nights]
        gain = sum(caught) - FALSE_WARNING_COST * sum(false)
        noise = math.sqrt(sum(map(abs, caught)) + FALSE_WARNING_COST**2 * sum(map(abs, false)))
        verdict = "made no clear difference" if abs(gain) <= 2 * noise else "paid" if gain > 0 else "did not pay"
        return (
            f"Nightly retraining {verdict}: against the frozen model it caught {_difference(sum(caught), 'event')} "
            f"and gave {_difference(sum(false), 'false warning')}."
        )


def _difference(count: int, noun: str) -> str:
    if count == 0:
        return f"as many {noun}s"
    return counted(abs(count), f"{'more' if count > 0 else 'fewer'} {noun}")
