"""What an anomaly model's champion made of the machine's last days."""

import numpy as np

from forewarn.detectors.anomaly.alert import anomaly_alert
from forewarn.detectors.anomaly.normal_rows import NormalRows
from forewarn.detectors.anomaly.periods import merged, overlaps, warning_periods
from forewarn.evaluation.decision import GateResult
from forewarn.evaluation.metrics import WarningEpisode
from forewarn.times import DAY, format_duration
from forewarn_edge.anomaly.bundle import AnomalyBundle, Period, Scores
from forewarn_edge.grid import Floats, Ints

ANOMALY = "anomaly"
"""The topic of the alert, and so the kind of its open item."""
WARNINGS, WARNING_DAYS = 15, 7
"""The last so many warnings, from so many days, are offered for a verdict."""


def judge_last_days(gate_result: GateResult, champion: AnomalyBundle, normal: NormalRows) -> None:
    """List the champion's recent warnings. Those of the last day are an alert until they end and get a verdict.

    If the machine stood still all day, its last day is the last on which it ran.
    """
    events, rows, provenance = normal.events, normal.rows, champion.metadata.provenance
    newest = int(rows.steps[-1]) * rows.every
    # A warning that lasts is followed from its start, which lies no further back than the last learned row.
    since = min(newest - WARNING_DAYS * DAY, provenance.until)
    scores = champion.score(rows, rows.position(since // rows.every))
    times = rows.steps[scores.at] * rows.every
    if not len(times):
        return
    if (is_today := times > newest - DAY).any():
        _add_last_day_figures(gate_result, scores.score[is_today], int(scores.warning[is_today].sum()) * rows.every)
    else:
        newest = int(times[-1])
    own = [each for each in warning_periods(rows, scores) if each[1] > newest - WARNING_DAYS * DAY]
    periods = merged([*own, *(each for each in provenance.set_aside if overlaps(each, own))])
    periods = [part for each in periods for part in _split_after(normal.accepted, each, times)][-WARNINGS:]
    open_warnings = []
    for start, end in periods:
        peak = _peak(scores, times, (start, end))
        explanation = champion.explain(rows, int(scores.at[peak]))
        settled = events.verdicts("false") if end == times[-1] else events.verdicts("false", "real", "acted")
        warning = WarningEpisode(
            start=start,
            end=end,
            score=float(scores.score[peak]),
            sensors=explanation.sensors,
            explanation=str(explanation),
            is_open=end > newest - DAY and not overlaps((start, end), settled),
        )
        gate_result.warnings.append(warning)
        if warning.is_open:
            open_warnings.append((warning, int(scores.at[peak])))
    alert = ""
    if open_warnings:
        alert, gate_result.alert_details[ANOMALY] = anomaly_alert(open_warnings, int(times[-1]), champion, events)
    gate_result.set_alert(ANOMALY, alert)


def _add_last_day_figures(gate_result: GateResult, scores: Floats, in_warning: int) -> None:
    highest = float(scores.max())
    gate_result.last_day_figures = {"hours in warning": in_warning * 24 / DAY, "highest score": highest}
    verdict = f"warned for {format_duration(in_warning)}" if in_warning else "found the machine normal"
    gate_result.notes.append(f"In the last day the champion {verdict}. Its highest score was {highest:.2f}; 1 warns.")


def _split_after(accepted: list[Period], warning: Period, times: Ints) -> list[Period]:
    """A warning, or its two parts if it goes on after what was accepted of it. `times` are those of the scores."""
    covered = max((each[1] for each in accepted if overlaps(each, [warning])), default=warning[1])
    if covered >= warning[1]:
        return [warning]
    after = int(times.searchsorted(covered, "right"))
    rest = int(times[after]), warning[1]
    return [(warning[0], int(times[after - 1])), rest] if after and times[after - 1] >= warning[0] else [rest]


def _peak(scores: Scores, times: Ints, period: Period) -> int:
    """The place among the scores of the highest in a warning's last day. The warning is explained there."""
    return int(np.where((times >= max(period[0], period[1] - DAY)) & (times <= period[1]), scores.score, -1).argmax())
