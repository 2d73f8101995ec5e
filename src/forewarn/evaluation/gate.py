"""Whether a challenger has earned the champion's place. Keeping the champion is the normal result."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from forewarn.evaluation.assessment import assess
from forewarn.evaluation.events import tally
from forewarn.evaluation.ranking import counts_by_level, precision_of
from forewarn.outcomes import Record, Ruling
from forewarn.truth import Truth
from forewarn_edge.bundle import Scores
from forewarn_edge.grid import Floats

USEFUL_SHARE = 1 / 3
LUCK = 0.002
"""How often noise may pass a test. The gate is asked every night, so one in twenty would be monthly."""
MARGIN = 0.03
"""Of average precision. A smaller gain is not worth a change that operators have to get used to."""
_RESAMPLES = 400


def lacks_skill(record: Record, naive: Record, budget: float) -> str | None:
    """Why a model is not fit to run at a machine, if it is not."""
    if record.events < 2:
        return f"had only {record.events} event{'s' * (record.events != 1)} to prove itself on"
    if record.caught < max(2, USEFUL_SHARE * record.events):
        return f"caught {f'only {record.caught}' if record.caught else 'none'} of {record.events} events"
    if stats.binom.sf(record.caught - 1, record.events, record.chance) > 5 * LUCK:
        return f"caught {record.caught} of {record.events} events, which as many random warnings might have"
    if record.caught <= naive.caught or record.average_precision <= naive.average_precision:
        return 'did no better than "as it is now"'
    if record.false_warnings > stats.poisson.ppf(0.95, budget * record.running_days):
        return f"gave {record.false_per_day:.1f} false warnings a day, over the budget of {budget:g}"
    return None


def first_champion(record: Record, naive: Record, budget: float) -> Ruling:
    if fault := lacks_skill(record, naive, budget):
        return Ruling(decision="no_skill", reason=f"On rows it had never seen, the challenger {fault}.")
    return Ruling(decision="promoted", reason=f"On rows it had never seen, the challenger {record}.")


def contest(truth: Truth, challenger: Scores, champion: Scores, naive: Record, budget: float) -> Ruling:
    """A paired comparison on rows that neither model learned from."""
    new, old = (assess(truth, scores.probability, scores.warning) for scores in (challenger, champion))
    new_caught, old_caught = (tally(truth, scores.warning).caught for scores in (challenger, champion))
    onsets = truth.events * truth.rows.every
    ruling = Ruling(
        decision="kept",
        reason="",
        records={"challenger": new, "champion": old},
        gained=onsets[new_caught & ~old_caught].tolist(),
        lost=onsets[old_caught & ~new_caught].tolist(),
    )
    new_fault, old_fault = lacks_skill(new, naive, budget), lacks_skill(old, naive, budget)
    stale = old_fault is not None and _clearly_unfit(old, budget)
    if new_fault:
        ruling.reason = f"The challenger {new_fault}. The champion {old}."
    elif stale or _clearly_better(truth, challenger, champion):
        ruling.decision = "promoted"
        ruling.reason = f"On rows that neither had seen, the challenger {new}. The champion {old}."
    else:
        ruling.reason = f"The challenger was not clearly better: it {new}. The champion {old}."
    if stale and new_fault:
        ruling.alerts.append(f"The champion has lost its skill, and has no successor: it {old_fault}.")
    return ruling


def _clearly_unfit(record: Record, budget: float) -> bool:
    """A bad run is not enough: a model that catches two events in three would not miss so many."""
    blind = record.caught < USEFUL_SHARE * record.events and stats.binom.cdf(record.caught, record.events, 2 / 3) < 0.02
    return bool(blind or stats.poisson.sf(record.false_warnings - 1, 2 * budget * record.running_days) < LUCK)


@dataclass(frozen=True)
class _Gain:
    """The challenger's lead as observed, and over resamples of the events."""

    observed: float
    resampled: Floats
    events: int

    def beyond(self, margin: float) -> bool:
        doubt = stats.t.ppf(1 - LUCK, self.events - 1) * self.resampled.std()
        return bool(self.observed >= margin and self.observed > doubt)


def _clearly_better(truth: Truth, challenger: Scores, champion: Scores) -> bool:
    """Better at ranking rows or better at warning, beyond doubt, and no worse at the other.

    Rows near one event rise and fall together, so whole events are resampled, each with its share of calm.
    """
    count = len(truth.events)
    borders = (truth.events[1:] + truth.events[:-1]) // 2
    groups = np.searchsorted(borders, truth.rows.steps[truth.calm])
    weights = np.vstack([np.ones(count), np.random.default_rng(0).multinomial(count, [1 / count] * count, _RESAMPLES)])

    def precision(scores: Scores) -> Floats:
        counts = counts_by_level(truth.y[truth.calm] == 1, np.nan_to_num(scores.probability[truth.calm]), groups, count)
        return precision_of(*(weights @ each for each in counts))

    def worth(scores: Scores) -> Floats:
        """Events caught, less half a point for each false warning, per event."""
        counts = tally(truth, scores.warning)
        return (
            weights @ (counts.caught - np.bincount(np.searchsorted(borders, counts.false), minlength=count) / 2) / count
        )

    ranking, warning = (
        _Gain(gain[0], gain[1:], count)
        for gain in (measure(challenger) - measure(champion) for measure in (precision, worth))
    )
    return (ranking.beyond(MARGIN) and warning.observed >= 0) or (warning.beyond(0.1) and ranking.observed >= 0)
