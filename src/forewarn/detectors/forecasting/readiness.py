"""Explaining why a forecaster has too few events."""

import numpy as np

from forewarn.data.machine_data import MachineData
from forewarn.detectors.forecasting.config import FaultCodes, ForecastSpec
from forewarn.detectors.forecasting.labelling import alarm_intervals, code_counts
from forewarn.labels.dataset import LabelledData
from forewarn.times import DAY, format_duration, to_datetime

_LONGEST_WAIT = 3650 * DAY


def why_too_few_events(model: ForecastSpec, machine_data: MachineData, labelled: LabelledData) -> str:
    """How many events there are and are needed, what became of any others, and what to expect."""
    events = len(labelled.events)
    count = (
        f"There {'is 1 event' if events == 1 else f'are {events} events'}, and {model.detector.min_events} are needed."
    )
    uncounted = [*_outside_the_rows(labelled), *_merged(model, machine_data, labelled)]
    return " ".join([count, *(uncounted or _outlook(model, machine_data, labelled))])


def _outside_the_rows(labelled: LabelledData) -> list[str]:
    others, steps = np.setdiff1d(labelled.onsets, labelled.events), labelled.rows.steps
    older, newer = np.count_nonzero(others <= steps[0]), np.count_nonzero(others > steps[-1])
    counts = {
        "{} older than the first reading": older,
        "{} newer than the last reading": newer,
        "came when it was not running, or after rows that lack a label": len(others) - older - newer,
    }
    return [
        f"Another {count} {cause.format('is' if count == 1 else 'are')}." for cause, count in counts.items() if count
    ]


def _merged(model: ForecastSpec, machine_data: MachineData, labelled: LabelledData) -> list[str]:
    """Says so if most alarms were repeats, or came while another was still on."""
    if not isinstance(model.detector, FaultCodes):
        return []
    alarms = alarm_intervals(model, machine_data)
    merged = len(alarms.starts) - len(labelled.onsets)
    if merged <= len(labelled.onsets):
        return []
    came_during = np.searchsorted(alarms.starts, alarms.ends) - np.arange(len(alarms.starts)) - 1
    if came_during.max() >= merged / 2:
        start = to_datetime(alarms.starts[came_during.argmax()]).astimezone(model.zone)
        return [
            f"Another {came_during.max()} were merged into the alarm of {start:%Y-%m-%d %H:%M}. Check when that ended."
        ]
    within = format_duration(model.merge_within * model.machine.step)
    return [f"Another {merged} were repeats within {within}, the `merge_within`."]


def _outlook(model: ForecastSpec, machine_data: MachineData, labelled: LabelledData) -> list[str]:
    events, rows = len(labelled.events), labelled.rows
    if events == 0 and (seen := code_counts(model, machine_data).most_common(5)):
        return [f"The commonest codes are {', '.join(f'`{code}` ({count})' for code, count in seen)}."]
    if events < 2:
        return []
    first_ns, last_ns = (int(step) * rows.every for step in rows.steps[[0, -1]])
    wait = min((last_ns - first_ns) * (model.detector.min_events - events) // events, _LONGEST_WAIT)
    return [f"At this rate it may be ready by {to_datetime(last_ns + wait).astimezone(model.zone):%Y-%m-%d}."]
