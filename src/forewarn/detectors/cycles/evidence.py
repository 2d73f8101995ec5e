"""A cycle classifier's classes, as the score that makes a device warn, beside the periods that were labelled."""

import numpy as np
import pyarrow as pa

from forewarn.data.store.resampling import times_of
from forewarn.evaluation.evidence import Event, Evidence
from forewarn.labels.cycle_classes import UNLABELLED, ClassTimeline
from forewarn_edge.cycles.bundle import CycleBundle
from forewarn_edge.cycles.scorer import REPEATS
from forewarn_edge.grid import FAR_FUTURE, latest

MARGIN_CYCLES = 20


def cycle_evidence(bundle: CycleBundle, scores: pa.Table, labelled: ClassTimeline, logged: list[Event]) -> Evidence:
    """As on a device, a warning begins when the last few cycles are all abnormal, and ends when all are normal."""
    metadata, times, classes = bundle.metadata, times_of(scores), scores["class"].to_pylist()
    every = metadata.input_schema.every
    so_far = np.cumsum([0] * REPEATS + [name != metadata.normal for name in classes])
    abnormal = so_far[REPEATS:] - so_far[:-REPEATS]
    warning = latest(abnormal == REPEATS) > latest(abnormal == 0)
    events, ends = list(logged), [*(labelled.since[1:] * every).tolist(), FAR_FUTURE]
    for step, end, name in zip(labelled.since.tolist(), ends, labelled.names.tolist(), strict=True):
        if name not in (UNLABELLED, metadata.normal):
            start = max(step * every, -FAR_FUTURE)
            first, after = times.searchsorted([start, end])
            if after > first:  # a label holds until the next, but says nothing of the time after its last cycle
                last = min(end, int(times[after - 1]) + metadata.segmenter.length * every)
                is_missed = bool(after - first > REPEATS and not warning[first:after].any())
                events.append(Event(start, last, f"a period labelled `{name}`", is_missed))
    return Evidence(
        times=times,
        score=abnormal.astype(float),
        warning=warning,
        score_name=f"abnormal cycles among the last {REPEATS}",
        threshold=REPEATS,
        events=sorted(events, key=lambda event: event.start),
        follow_up=2 * REPEATS * metadata.segmenter.length * every,
        classes=classes,
        learned_until=max(metadata.learned_until_step.values(), default=0) * every,
        lasts_through_stops=False,
    )
