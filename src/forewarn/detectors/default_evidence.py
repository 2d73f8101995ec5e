"""The evidence that any kind of detector can give: from its scores, its labels and the machine's logs."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forewarn.data.machine_data import MachineData
from forewarn.data.readings import LOG, MAINTENANCE
from forewarn.data.store.resampling import times_of
from forewarn.evaluation.evidence import Event, Evidence
from forewarn_edge.grid import Ints


def evidence_from_scores(
    scores: pa.Table, labels: pa.Array, data: MachineData, threshold: float | None, follow_up: int
) -> Evidence:
    """The score is the first column of decimal numbers. Without a `warning` column, nothing counts as a warning."""
    times = times_of(scores)
    numeric = (each.name for each in scores.schema if pa.types.is_floating(each.type))
    name = next(numeric, "warning")
    score, warning = (
        scores[column].cast(pa.float64()).to_numpy() if column in scores.column_names else np.zeros(len(times))
        for column in (name, "warning")
    )
    events = [*_labelled_events(labels, data, times, times[warning > 0]), *logged_events(data.label_records)]
    return Evidence(times, score, warning > 0, name, threshold, sorted(events, key=lambda each: each.start), follow_up)


def logged_events(label_records: pa.Table) -> list[Event]:
    """The faults in the maintenance log, and the alarms in the alarm log. A model is not blamed for missing them."""
    column = pc.field("column")
    entries = label_records.filter((column == LOG) | ((column == MAINTENANCE) & (pc.field("value") == "fault")))
    return [
        Event(
            start=each["time"],
            end=each["end"] or each["time"],
            name=f"code {each['value']}" if each["column"] == LOG else "a logged fault",
        )
        for each in entries.sort_by("time").to_pylist()
    ]


def _labelled_events(labels: pa.Array, data: MachineData, scored: Ints, warned: Ints) -> list[Event]:
    """Each run of rows with the label 1. It is missed if it was scored, and no warning was on during it."""
    if not (pa.types.is_integer(labels.type) or pa.types.is_boolean(labels.type)):
        return []
    is_positive = labels.cast(pa.int64()).fill_null(0).to_numpy() == 1
    edges = np.flatnonzero(np.diff(is_positive, prepend=False, append=False)).reshape(-1, 2)
    starts, ends = (data.rows.steps[rows] * data.rows.every for rows in (edges[:, 0], edges[:, 1] - 1))
    was_scored, was_warned = (
        times.searchsorted(starts) < times.searchsorted(ends, "right") for times in (scored, warned)
    )
    return [
        Event(int(start), int(end), "a labelled event", bool(is_missed))
        for start, end, is_missed in zip(starts, ends, was_scored & ~was_warned, strict=True)
    ]
