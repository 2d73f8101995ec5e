"""Whether a challenger has earned the champion's place. Keeping the champion is the normal result."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from forewarn.evaluation.decision import LOST_SKILL, GateResult
from forewarn.evaluation.events import count_events
from forewarn.evaluation.forecasts import forecast_metrics
from forewarn.evaluation.metrics import ForecastMetrics
from forewarn.evaluation.ranking import average_precision_of, counts_by_level
from forewarn.evaluation.skill import ALPHA, SOUND_SHARE, Skill, is_clearly_over_budget, is_clearly_unskilled, is_useful
from forewarn.labels.dataset import LabelledData
from forewarn_edge.forecasting.bundle import Scores
from forewarn_edge.forecasting.trade_off import WarningBudget
from forewarn_edge.grid import Floats

RANKING_MARGIN, WARNING_MARGIN = 0.03, 0.1
"""Of average precision, and of events caught per event. A smaller gain is not worth a change for the operators."""
_RESAMPLES = 400


def first_champion(skill: Skill, unseen: ForecastMetrics, test: ForecastMetrics) -> GateResult:
    """Judge a challenger that has no champion to beat, on all its `unseen` rows, of which `test` are the newest."""
    result = f"On rows it had never seen, the challenger {unseen}."
    if skill is Skill.NONE:
        return GateResult(decision="no_skill", reason=f"{result} No threshold was clearly better than chance.")
    if skill is Skill.USEFUL and not is_clearly_unskilled(test, unseen.caught / unseen.events):
        return GateResult(decision="promoted", reason=result)
    if is_useful(test):  # the machine has changed, and the challenger suits it as it is now
        return GateResult(decision="promoted", reason=f"{result} On the newest of them it {test}.")
    if skill is Skill.USEFUL:
        doubt = f"But on the newest of them it {test}"
    else:
        doubt = "It is clearly better than chance, but catches few events within the budget"
    return GateResult(decision="awaiting_approval", reason=f"{result} {doubt}, so a person must decide.")


def compare_with_champion(
    labelled: LabelledData,
    challenger: Scores,
    champion: Scores,
    budget: WarningBudget,
    *,
    is_eligible: bool,
    champion_share: float = SOUND_SHARE,
) -> GateResult:
    """A paired comparison on rows that neither model learned from.

    `is_eligible` says whether the challenger would be promoted if there were no champion.
    `champion_share` is the share of events that the champion caught when its threshold was chosen.
    """
    new, old = (forecast_metrics(labelled, scores.probability, scores.warning) for scores in (challenger, champion))
    new_caught, old_caught = (count_events(labelled, scores.warning).caught for scores in (challenger, champion))
    onsets_ns = labelled.events * labelled.rows.every
    gate_result = GateResult(
        decision="kept",
        reason=f"The challenger was not clearly better: it {new}. The champion {old}.",
        metrics={"challenger": new, "champion": old},
        gained=onsets_ns[new_caught & ~old_caught].tolist(),
        lost=onsets_ns[old_caught & ~new_caught].tolist(),
    )
    is_stale = is_clearly_over_budget(old, budget) or is_clearly_unskilled(old, champion_share)
    if is_stale:
        is_better = is_useful(new) or (
            is_clearly_over_budget(old, budget) and not is_clearly_unskilled(new, SOUND_SHARE)
        )
    else:
        is_better = _is_clearly_better(labelled, challenger, champion)
    if is_better and is_eligible:
        gate_result.decision = "promoted"
        gate_result.reason = f"On rows that neither had seen, the challenger {new}. The champion {old}."
    elif is_better:
        gate_result.reason = f"The challenger {new}, but has not shown enough skill. The champion {old}."
    if is_stale:
        gate_result.open_alert(LOST_SKILL, f"The champion has lost its skill, and has no successor: it {old}.")
    else:
        gate_result.close_alert(LOST_SKILL)
    return gate_result


@dataclass(frozen=True)
class _Gain:
    """The challenger's lead as observed, and over resamples of the events."""

    observed: float
    resampled: Floats
    events: int

    def is_beyond(self, margin: float) -> bool:
        uncertainty = stats.t.ppf(1 - ALPHA, self.events - 1) * self.resampled.std()
        return bool(self.observed >= margin and self.observed > uncertainty)


def _is_clearly_better(labelled: LabelledData, challenger: Scores, champion: Scores) -> bool:
    """Better at ranking rows or better at warning, beyond doubt, and no worse at the other.

    Rows near one event rise and fall together, so whole events are resampled, each with the rows nearest to it.
    """
    count, outside = len(labelled.events), labelled.outside_event
    borders = (labelled.events[1:] + labelled.events[:-1]) // 2
    groups = np.searchsorted(borders, labelled.rows.steps[outside])
    resamples = np.random.default_rng(0).multinomial(count, [1 / count] * count, _RESAMPLES)
    weights = np.vstack([np.ones(count), resamples])

    def average_precision(scores: Scores) -> Floats:
        probability = np.nan_to_num(scores.probability[outside])
        positives, rows = counts_by_level(labelled.y[outside] == 1, probability, groups, count)
        return average_precision_of(weights @ positives, weights @ rows)

    def net_share_caught(scores: Scores) -> Floats:
        """A false warning costs half an event."""
        counts = count_events(labelled, scores.warning)
        false_warnings = np.bincount(np.searchsorted(borders, counts.false_warnings), minlength=count)
        return weights @ (counts.caught - false_warnings / 2) / count

    gains = [measure(challenger) - measure(champion) for measure in (average_precision, net_share_caught)]
    ranking, warning = (_Gain(gain[0], gain[1:], count) for gain in gains)
    if ranking.is_beyond(RANKING_MARGIN):
        return warning.observed >= 0
    return warning.is_beyond(WARNING_MARGIN) and ranking.observed >= 0
