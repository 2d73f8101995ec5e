"""Reading parts of a long history, with no more than one partition in memory besides what is kept."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from forewarn.data.store.history_sample import RowCounts, StepSpan, is_within
from forewarn.data.store.snapshot import Snapshot
from forewarn.data.store.spans import clip
from forewarn_edge.grid import Ints, SensorFrame


def rows_within(snapshot: Snapshot, machine: str, spans: Sequence[StepSpan], recent_from: int) -> SensorFrame:
    """A machine's rows in some spans, which must be in order, and then all those from the step `recent_from`."""
    counts = RowCounts(snapshot.contents(machine))
    older = clip(spans, (spans[0][0], recent_from - 1))
    frames = [
        _read(snapshot, machine, span, counts.index.every, lambda steps: np.flatnonzero(is_within(steps, older)))
        for span in counts.filled
        if clip(older, span)
    ]
    frames.append(snapshot.rows(machine, recent_from * counts.index.every))
    return joined(frames)


def thinned_rows(snapshot: Snapshot, machine: str, period: StepSpan, stride: int) -> SensorFrame:
    """One in every `stride` of a machine's rows in a period. The last of each partition is among them."""
    counts = RowCounts(snapshot.contents(machine))
    keep = partial(every_nth, stride=stride)
    rows = joined([_read(snapshot, machine, span, counts.index.every, keep) for span in clip(counts.filled, period)])
    return replace(rows, stale_after=max(rows.stale_after, stride))


def every_nth(steps: Ints, stride: int) -> Ints:
    """The positions of evenly spaced rows, ending with the last."""
    return np.arange((len(steps) - 1) % stride, len(steps), stride)


def joined(frames: Iterable[SensorFrame]) -> SensorFrame:
    """Consecutive frames as one. A sensor that is absent from a frame has missing readings there.

    The frames are emptied a sensor at a time, so that the rows are never in memory twice.
    """
    frames, sensors = list(frames), {}
    for name in dict.fromkeys(name for frame in frames for name in frame.sensors):
        parts = [frame.sensors.pop(name, None) for frame in frames]  # type: ignore[attr-defined]
        sensors[name] = np.concatenate(
            [
                np.full(len(frame), np.nan, np.float32) if part is None else part
                for frame, part in zip(frames, parts, strict=True)
            ]
        )
    return replace(frames[0], steps=np.concatenate([frame.steps for frame in frames]), sensors=sensors)


def _read(snapshot: Snapshot, machine: str, span: StepSpan, every: int, keep: Callable[[Ints], Ints]) -> SensorFrame:
    return snapshot.rows(machine, span[0] * every, until=span[1] * every + 1, keep=keep)
