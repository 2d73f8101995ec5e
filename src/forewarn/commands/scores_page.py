"""What the page of a model's scores over a period is filled in with."""

from collections.abc import Mapping
from typing import Any

from forewarn.commands import feedback
from forewarn.commands.scored_version import MOST_STEPS, USUAL_STEPS, ScoredVersion
from forewarn.commands.sensor_page import data_period
from forewarn.errors import ForewarnError, UsageError
from forewarn.plant import Plant
from forewarn.reporting.outcomes import Outcomes
from forewarn.reporting.periods import ShownPeriod
from forewarn.reporting.time_panels import TimePanels
from forewarn.stores import history_of
from forewarn.times import DAY, format_duration

LISTED = 100


def scores_page_context(plant: Plant, name: str, start: str = "", end: str = "") -> dict[str, Any]:
    """The champion and the challenger on the same rows, with the warnings and the missed events of each."""
    model, history = plant.config.model(name), history_of(plant, name)
    every, whole = model.machine.step, data_period(plant, model.machine_name)
    period = ShownPeriod.parse(start, end, whole, min(max(3 * DAY, 300 * every), USUAL_STEPS * every))
    if period.length > MOST_STEPS * every:
        raise UsageError(
            f"The scores of {name} are shown for at most {format_duration(MOST_STEPS * every)} at a time, and that "
            f"period has {format_duration(period.length)}. Choose a shorter one, or use `forewarn score`."
        )
    roles = {history.champion: "champion"}
    roles.setdefault(history.challenger, "challenger")
    versions = [_scored(ScoredVersion(plant, name, number), role, period) for number, role in roles.items() if number]
    return {
        "model": model,
        "period": period,
        "whole": whole,
        "neighbours": period.neighbours(whole, MOST_STEPS * every),
        "versions": versions,
        **_totals({each["role"]: each["outcomes"] for each in versions if not each["problem"]}, period),
    }


def _scored(version: ScoredVersion, role: str, period: ShownPeriod) -> dict[str, Any]:
    """One version's part of the page. If it cannot be scored, the other is still shown."""
    part = {"number": version.number, "role": role}
    try:
        judged = version.judge(period)
    except ForewarnError as error:
        return part | {"problem": str(error)}
    if judged is None:
        return part | {"problem": "The machine has no rows in this period."}
    data, outcomes = judged
    evidence = outcomes.evidence
    episodes = [each for each in outcomes.episodes if each.end >= period.start and each.start < period.end]
    missed = [each for each in evidence.events if each.is_missed and period.start <= each.start < period.end]
    listed = episodes[::-1][:LISTED]
    verdicts = feedback.verdicts_on(version.plant, version.model, [each.start for each in listed])
    return part | {
        "problem": None,
        "outcomes": outcomes,
        "panel": TimePanels(period, data.rows.every).score(f"Version {version.number}, the {role}", outcomes),
        "warnings": [
            (each.start, *outcomes.of_warning(each), outcomes.commonest_class(each), verdict)
            for each, verdict in zip(listed, verdicts, strict=True)
        ],
        "missed": [(each.start, outcomes.of_event(each)) for each in missed[::-1][:LISTED]],
        "is_cut_short": max(len(episodes), len(missed)) > LISTED,
    }


def _totals(roles: Mapping[str, Outcomes], period: ShownPeriod) -> dict[str, Any]:
    """Counts on the rows that no version learned from, since the others would favour the newer version."""
    learned_until = max((each.evidence.learned_until or 0 for each in roles.values()), default=0)
    start = max(period.start, learned_until + 1)
    totals = {role: each.totals(start, period.end) for role, each in roles.items() if start < period.end - 1}
    return {"totals": totals, "counted_after": learned_until if learned_until >= period.start else None}
