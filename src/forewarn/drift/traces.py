"""When a change began, and the readings around that time. Times are in nanoseconds since 1970."""

import numpy as np

from forewarn.drift.results import Trace
from forewarn.times import DAY
from forewarn_edge.grid import Floats, Ints

SLICES = 150


def change_point(times: Ints, values: Floats) -> int:
    """The time at which a series is best cut into two levels, by least squares. Missing values are skipped."""
    known = ~np.isnan(values)
    if np.count_nonzero(known) < 2:
        return int(times[-1])
    times, values = times[known], values[known]
    before = np.arange(1, len(values))
    gain = np.cumsum(values - values.mean())[:-1] ** 2 / (before * (len(values) - before))
    return int(times[gain.argmax() + 1])


def ramp_start(times: Ints, values: Floats) -> int:
    """The time from which a series is best fitted by a straight slope after a level stretch, to within a day."""
    known = ~np.isnan(values)
    times, centred = times[known], values[known] - values[known].mean()

    def fit(start: int) -> float:
        ramp = np.maximum(times - start, 0) / DAY
        return abs(float(centred @ ramp)) / max(float(ramp.std()), 1e-9)

    candidates = times[np.searchsorted(times, np.arange(times[0], times[-1], DAY))].tolist()
    return max(candidates or [int(times[0])], key=fit)


def is_gradual(times: Ints, values: Floats, step_at: int) -> bool:
    """Whether a slope explains a series clearly better than a step at a given time does."""
    known = ~np.isnan(values)
    ramp = np.maximum(times[known] - ramp_start(times, values), 0) / DAY
    step = (times[known] >= step_at).astype(float)
    if ramp.std() == 0 or step.std() == 0 or values[known].std() == 0:
        return False
    by_ramp, by_step = (np.corrcoef(shape, values[known])[0, 1] ** 2 for shape in (ramp, step))
    return bool(by_ramp > 1.5 * by_step)


def trace_of(times: Ints, values: Floats, since: int, normal: Floats, expected: Floats | None = None) -> Trace:
    """The readings from well before `since` to the last of `times`. `normal` are readings from before it began."""
    end = int(times[-1])
    lead = max(DAY, (end - since) // 2)
    shown = slice(min(int(np.searchsorted(times, since - lead)), max(int(np.searchsorted(times, since)) - 1, 0)), None)
    times = times[shown]
    start = int(times[0])
    slices = np.minimum(((times - start) / max(end - start, 1) * SLICES).astype(int), SLICES - 1)
    trace = Trace(
        start=start,
        end=end,
        low=_rounded(_by_slice(np.fmin, slices, values[shown])),
        high=_rounded(_by_slice(np.fmax, slices, values[shown])),
    )
    if expected is not None:
        low, high = (_by_slice(pick, slices, expected[shown]) for pick in (np.fmin, np.fmax))
        trace.expected = _rounded((low + high) / 2)
    if not np.isnan(normal).all():
        low_end, high_end = np.nanquantile(normal, [0.01, 0.99])
        trace.normal = float(low_end), float(high_end)
    return trace


def _by_slice(pick: np.ufunc, slices: Ints, values: Floats) -> Floats:
    picked = np.full(SLICES, np.nan)
    firsts = np.flatnonzero(np.diff(slices, prepend=-1))
    picked[slices[firsts]] = pick.reduceat(values, firsts)
    return picked


def _rounded(values: Floats) -> list[float | None]:
    return [float(f"{value:.6g}") if np.isfinite(value) else None for value in values]
