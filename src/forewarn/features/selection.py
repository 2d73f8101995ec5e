"""Which sensors a model reads, and why the others were left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from forewarn.times import DAY
from forewarn_edge.grid import Floats, Ints, Mask, SensorFrame

SILENT_DAYS = 3
"""A sensor without a reading for so many running days has stopped reporting."""
_SAMPLE = 50_000


@dataclass(frozen=True)
class Selection:
    """The sensors that a model reads, and those that it does not."""

    kept: list[str]
    dropped: dict[str, str]
    """The reason, by sensor."""
    correlation: Floats
    """Among the kept sensors."""
    typical: dict[str, float]
    """Their medians."""


def select_sensors(
    rows: SensorFrame, at: Ints, threshold: float, keep: Sequence[str] = (), broken: Mapping[str, str] | None = None
) -> Selection:
    """Drop the empty, the constant and the counters, then all but the first of each correlated group.

    Only the rows at `at` are looked at. Sensors in `keep` always stay, and come first.
    Any other that is `broken` is dropped, for the reason given there.
    """
    sample = at[:: 1 + len(at) // _SAMPLE]
    dropped, columns = {}, {}
    for name in dict.fromkeys([*keep, *rows.sensors]):
        values = rows.held(name)
        reason = (broken or {}).get(name) or unusable_reason(values[at])
        if reason and name not in keep:
            dropped[name] = reason
        else:
            columns[name] = values[sample]
    names, correlation = list(columns), _pearson(list(columns.values()))
    kept: list[int] = []
    for place, name in enumerate(names):
        twin = max(kept, key=lambda other: abs(correlation[place, other]), default=None)
        if name in keep or twin is None or abs(correlation[place, twin]) < threshold:
            kept.append(place)
        else:
            dropped[name] = f"follows {names[twin]} (r = {correlation[place, twin]:.3f})"
    typical = {names[place]: float(np.ma.median(np.ma.masked_invalid(columns[names[place]])) or 0) for place in kept}
    return Selection(list(typical), dropped, correlation[np.ix_(kept, kept)], typical)


def silent_sensors(rows: SensorFrame, running: Mask) -> list[str]:
    """The sensors without any reading in the last `SILENT_DAYS` of running, or in the last fifth if that is less."""
    positions = np.flatnonzero(running)
    count = max(1, min(SILENT_DAYS * DAY // rows.every, len(positions) // 5))
    return [name for name, values in rows.sensors.items() if np.isnan(values[positions[-count:]]).all()]


def unusable_reason(values: Floats, may_be_constant: bool = False) -> str | None:
    """Why nothing can be learned from a sensor, if so."""
    known = values[~np.isnan(values)]
    if len(known) < len(values) / 4:
        return f"has a reading in only {len(known) / len(values):.0%} of rows"
    if not np.diff(known).any():
        return None if may_be_constant else "is constant"
    # A model would learn the date from a counter.
    return "only ever rises, like a counter" if is_counter(known) else None


def is_counter(values: Floats) -> bool:
    """Whether a sensor only ever rises, apart from a rare reset. Missing readings are ignored."""
    changes = np.diff(values[~np.isnan(values)])
    rises, falls = np.count_nonzero(changes > 0), np.count_nonzero(changes < 0)
    return bool(rises >= 10 and falls <= rises / 1000)


def _pearson(columns: list[Floats]) -> Floats:
    """Equation 4 of the compressor paper, with a missing reading at its sensor's mean."""
    centred = np.ma.masked_invalid(np.array(columns, np.float64).reshape(len(columns), -1 if columns else 0))
    centred = (centred - centred.mean(axis=1, keepdims=True)).filled(0)
    lengths = np.linalg.norm(centred, axis=1, keepdims=True)
    unit = centred / np.where(lengths > 0, lengths, 1)
    return unit @ unit.T
