"""What an anomaly model's champion made of the machine's last days."""

import shlex

import numpy as np

from forewarn.detectors.anomaly.known_events import KnownEvents
from forewarn.detectors.anomaly.periods import merged, overlaps, warning_periods
from forewarn.evaluation.decision import GateResult
from forewarn.evaluation.metrics import WarningEpisode
from forewarn.times import DAY, format_duration, format_time
from forewarn_edge.anomaly.bundle import AnomalyBundle, Period, Scores

ANOMALY = "anomaly"
"""The topic of the alert, and so the kind of its open item."""
WARNINGS, WARNING_DAYS = 15, 7
"""The last so many warnings, from so many days, are offered for a verdict."""


def judge_last_days(gate_result: GateResult, champion: AnomalyBundle, events: KnownEvents) -> None:
    """List the champion's recent warnings. Those of the last day are an alert until they end and get a verdict."""
    rows, provenance = events.data.rows, champion.metadata.provenance
    newest = int(rows.steps[-1]) * rows.every
    # A warning that lasts is followed from its start, which lies no further back than the last learned row.
    since = min(newest - WARNING_DAYS * DAY, provenance.until)
    scores = champion.score(rows, rows.position(since // rows.every))
    times = rows.steps[scores.at] * rows.every
    if not (is_today := times > newest - DAY).any():
        return
    own = [each for each in warning_periods(rows, scores) if each[1] > newest - WARNING_DAYS * DAY]
    periods = merged([*own, *(each for each in provenance.set_aside if overlaps(each, own))])[-WARNINGS:]
    gate_result.warnings = [_episode(champion, events, scores, period) for period in periods]
    for warning in gate_result.warnings:
        settled = events.verdicts("false") if warning.end == times[-1] else events.verdicts("false", "real", "acted")
        warning.is_open = warning.end > newest - DAY and not overlaps((warning.start, warning.end), settled)
    in_warning = int(np.count_nonzero(scores.warning[is_today])) * rows.every
    highest = float(scores.score[is_today].max())
    gate_result.last_day_figures = {"hours in warning": in_warning * 24 / DAY, "highest score": highest}
    verdict = f"warned for {format_duration(in_warning)}" if in_warning else "found the machine normal"
    gate_result.notes.append(f"In the last day the champion {verdict}. Its highest score was {highest:.2f}; 1 warns.")
    gate_result.set_alert(ANOMALY, _alert([each for each in gate_result.warnings if each.is_open], times[-1], events))


def _episode(champion: AnomalyBundle, events: KnownEvents, scores: Scores, period: Period) -> WarningEpisode:
    """A warning is explained at the highest score of its last day."""
    rows = events.data.rows
    times = rows.steps[scores.at] * rows.every
    peak = np.where((times >= max(period[0], period[1] - DAY)) & (times <= period[1]), scores.score, -1).argmax()
    explanation = champion.explain(rows, int(scores.at[peak]))
    return WarningEpisode(
        start=period[0],
        end=period[1],
        score=float(scores.score[peak]),
        sensors=explanation.sensors,
        explanation=str(explanation),
    )


def _alert(warnings: list[WarningEpisode], last_row: int, events: KnownEvents) -> str:
    if not warnings:
        return ""
    model = events.model
    worst = max(warnings, key=lambda warning: (warning.end == last_row, warning.score))
    start, lasted = format_time(worst.start, model.zone), worst.end - worst.start + events.data.rows.every
    when = f"has not run normally since {start}"
    if worst.end != last_row:
        when = f"did not run normally for {format_duration(lasted)} from {start}"
    others = f" It warned {len(warnings)} times in the last day." if len(warnings) > 1 else ""
    accept = f"If this is normal, run `forewarn accept {shlex.quote(model.machine_name)}`."
    return f"The machine {when}: {worst.explanation}{others} {accept}"
