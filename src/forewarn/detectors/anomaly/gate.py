"""Whether an anomaly model should be released. There are no labels, so it never speaks of accuracy."""

from scipy.special import pdtrc

from forewarn.detectors.anomaly.trial import TrialResult
from forewarn.evaluation.decision import GateResult

ALPHA = 0.005
"""A model is over its budget if one with twice that budget would warn as much less often than this."""
FEW_WARNINGS = 2
"""So many can be real, whatever the budget."""
TIE = 0.1
"""Shares of planted faults that differ by no more than this count as equal."""


def judge_alone(result: TrialResult, per_week: float, subject: str) -> GateResult:
    """The decision on a model with no champion to beat. `subject` says which model was tried."""
    evidence = f"{subject} {result}."
    if is_over_budget(result, per_week):
        advice = "Set `running_when`, or `healthy` periods, or raise `false_warnings_per_week`."
        return GateResult(decision="no_skill", reason=f"It warns too often. {evidence} {advice}")
    if result.tried and not result.found:
        advice = "Check `every` and `running_when`, and `ignore` the columns that are not measurements."
        return GateResult(decision="no_skill", reason=f"It would miss even large faults. {evidence} {advice}")
    return GateResult(decision="promoted", reason=evidence)


def compare(challenger: TrialResult, champion: TrialResult, gain: str | None) -> GateResult:
    """The decision between two models on the same rows. `gain` is what only the challenger has learned, if much."""
    evidence = f"The challenger {challenger}. The champion {champion}."
    tie = TIE * max(challenger.tried, champion.tried)
    if challenger.failures_found < champion.failures_found:
        return GateResult(decision="kept", reason=f"The challenger misses more logged failures. {evidence}")
    if challenger.warnings > champion.warnings:
        return GateResult(decision="kept", reason=f"The challenger warns more often. {evidence}")
    if challenger.failures_found > champion.failures_found:
        return GateResult(decision="promoted", reason=f"It finds more logged failures. {evidence}")
    if challenger.warnings < champion.warnings:
        return GateResult(decision="promoted", reason=f"It warns less often. {evidence}")
    if challenger.found < champion.found - tie:
        return GateResult(decision="kept", reason=f"The challenger is less sensitive. {evidence}")
    if challenger.found > champion.found + tie:
        return GateResult(decision="promoted", reason=f"It is more sensitive. {evidence}")
    if gain:
        return GateResult(decision="promoted", reason=f"It does as well, and {gain}. {evidence}")
    return GateResult(decision="kept", reason=f"The challenger is no better. {evidence}")


def is_over_budget(result: TrialResult, per_week: float) -> bool:
    """Whether it clearly warns more often than is allowed."""
    expected = 2 * per_week * max(result.running_days, 1) / 7
    return result.warnings > FEW_WARNINGS and pdtrc(result.warnings - 1, expected) < ALPHA
