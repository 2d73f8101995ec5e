"""Whether a challenger has earned the champion's place. Keeping the champion is the normal result."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from forewarn.evaluation.decision import GateResult
from forewarn.evaluation.events import count_events
from forewarn.evaluation.forecasts import forecast_metrics
from forewarn.evaluation.metrics import ForecastMetrics
from forewarn.evaluation.ranking import counts_by_level, precision_of
from forewarn.labels.dataset import LabelledData
from forewarn_edge.forecasting.bundle import Scores
from forewarn_edge.grid import Floats

USEFUL_SHARE = 1 / 3
ALPHA = 0.002
"""How often noise may pass a test. The gate is asked every night, so one in twenty would be monthly."""
MARGIN = 0.03
"""Of average precision. A smaller gain is not worth a change that operators have to get used to."""
_RESAMPLES = 400


def lacks_skill(metrics: ForecastMetrics, naive: ForecastMetrics, budget: float) -> str | None:
    """Why a model is not fit to run at a machine, if it is not."""
    if metrics.events < 2:
        return f"had only {metrics.events} event{'s' * (metrics.events != 1)} to prove itself on"
    if metrics.caught < max(2, USEFUL_SHARE * metrics.events):
        return f"caught {f'only {metrics.caught}' if metrics.caught else 'none'} of {metrics.events} events"
    if stats.binom.sf(metrics.caught - 1, metrics.events, metrics.chance) > 5 * ALPHA:
        return f"caught {metrics.caught} of {metrics.events} events, which as many random warnings might have"
    if metrics.caught <= naive.caught or metrics.average_precision <= naive.average_precision:
        return 'did no better than "as it is now"'
    if metrics.false_warnings > stats.poisson.ppf(0.95, budget * metrics.running_days):
        return f"gave {metrics.false_per_day:.1f} false warnings a day, over the budget of {budget:g}"
    return None


def first_champion(metrics: ForecastMetrics, naive: ForecastMetrics, budget: float) -> GateResult:
    if fault := lacks_skill(metrics, naive, budget):
        return GateResult(decision="no_skill", reason=f"On rows it had never seen, the challenger {fault}.")
    return GateResult(decision="promoted", reason=f"On rows it had never seen, the challenger {metrics}.")


def compare_with_champion(
    labelled: LabelledData, challenger: Scores, champion: Scores, naive: ForecastMetrics, budget: float
) -> GateResult:
    """A paired comparison on rows that neither model learned from."""
    new, old = (forecast_metrics(labelled, scores.probability, scores.warning) for scores in (challenger, champion))
    new_caught, old_caught = (count_events(labelled, scores.warning).caught for scores in (challenger, champion))
    onsets = labelled.events * labelled.rows.every
    gate_result = GateResult(
        decision="kept",
        reason="",
        metrics={"challenger": new, "champion": old},
        gained=onsets[new_caught & ~old_caught].tolist(),
        lost=onsets[old_caught & ~new_caught].tolist(),
    )
    new_fault, old_fault = lacks_skill(new, naive, budget), lacks_skill(old, naive, budget)
    stale = old_fault is not None and _clearly_unfit(old, budget)
    if new_fault:
        gate_result.reason = f"The challenger {new_fault}. The champion {old}."
    elif stale or _clearly_better(labelled, challenger, champion):
        gate_result.decision = "promoted"
        gate_result.reason = f"On rows that neither had seen, the challenger {new}. The champion {old}."
    else:
        gate_result.reason = f"The challenger was not clearly better: it {new}. The champion {old}."
    if stale and new_fault:
        gate_result.alerts.append(f"The champion has lost its skill, and has no successor: it {old_fault}.")
    return gate_result


def _clearly_unfit(metrics: ForecastMetrics, budget: float) -> bool:
    """A bad run is not enough: a model that catches two events in three would not miss so many."""
    blind = (
        metrics.caught < USEFUL_SHARE * metrics.events and stats.binom.cdf(metrics.caught, metrics.events, 2 / 3) < 0.02
    )
    return bool(blind or stats.poisson.sf(metrics.false_warnings - 1, 2 * budget * metrics.running_days) < ALPHA)


@dataclass(frozen=True)
class _Gain:
    """The challenger's lead as observed, and over resamples of the events."""

    observed: float
    resampled: Floats
    events: int

    def beyond(self, margin: float) -> bool:
        doubt = stats.t.ppf(1 - ALPHA, self.events - 1) * self.resampled.std()
        return bool(self.observed >= margin and self.observed > doubt)


def _clearly_better(labelled: LabelledData, challenger: Scores, champion: Scores) -> bool:
    """Better at ranking rows or better at warning, beyond doubt, and no worse at the other.

    Rows near one event rise and fall together, so whole events are resampled, each with its share of calm.
    """
    count = len(labelled.events)
    borders = (labelled.events[1:] + labelled.events[:-1]) // 2
    groups = np.searchsorted(borders, labelled.rows.steps[labelled.outside_event])
    weights = np.vstack([np.ones(count), np.random.default_rng(0).multinomial(count, [1 / count] * count, _RESAMPLES)])

    def precision(scores: Scores) -> Floats:
        counts = counts_by_level(
            labelled.y[labelled.outside_event] == 1,
            np.nan_to_num(scores.probability[labelled.outside_event]),
            groups,
            count,
        )
        return precision_of(*(weights @ each for each in counts))

    def worth(scores: Scores) -> Floats:
        """Events caught, less half a point for each false warning, per event."""
        counts = count_events(labelled, scores.warning)
        return (
            weights @ (counts.caught - np.bincount(np.searchsorted(borders, counts.false), minlength=count) / 2) / count
        )

    ranking, warning = (
        _Gain(gain[0], gain[1:], count)
        for gain in (measure(challenger) - measure(champion) for measure in (precision, worth))
    )
    return (ranking.beyond(MARGIN) and warning.observed >= 0) or (warning.beyond(0.1) and ranking.observed >= 0)
