"""Learning how to cut a machine's cycles."""

from collections.abc import Sequence

import numpy as np
from scipy.signal import correlate, find_peaks

from forewarn.errors import ForewarnError
from forewarn_edge.cycles.segmentation import CycleSegmenter, find_template_matches, interpolate_outliers
from forewarn_edge.grid import Floats, SensorFrame, latest

_CYCLES = 150
"""This many are enough to learn their shape from."""
_FAINT, _PLAIN = 0.25, 0.7
"""The autocorrelation, a period on, that a long recording needs to count as repeating, and that any does."""


def learn_segmenter(
    rows: SensorFrame, sensors: Sequence[str], column: str | None, period: int | None
) -> CycleSegmenter:
    """Learn to cut by a column of cycle numbers or, without one, by the first sensor and a rough period in steps."""
    spans = {name: _span(rows.sensors[name]) for name in sensors}
    if column:
        numbers = rows.held(column)
        lengths = np.diff(rows.steps[np.diff(numbers, prepend=-1, append=-1)[:-1] != 0], append=rows.steps[-1] + 1)
        if (length := int(np.median(lengths))) < 10:
            raise ForewarnError(
                f"`{column}` changes every {length} steps, too often for a cycle. Check it and `every`."
            )
        return CycleSegmenter(length=length, spans=spans, column=column)
    assert period is not None
    signal = _busiest(rows, sensors[0], spans[sensors[0]], period)
    template = _template(signal, _true_period(signal, period))
    return CycleSegmenter(length=len(template), spans=spans, template=template.tolist())


def has_cycles(rows: SensorFrame, segmenter: CycleSegmenter) -> bool:
    """Whether the rows that a segmenter was learned from really repeat. Even noise matches a template here and there.

    A machine that waits for uneven times has little autocorrelation. Its cycles must then differ half as much from
    their template as those that are found in noise with the same spectrum and values.
    """
    if segmenter.column:
        return True
    (sensor, span), period = next(iter(segmenter.spans.items())), segmenter.length
    signal = _busiest(rows, sensor, span, period, needed=0)
    if np.ptp(signal) == 0:
        return False
    if _repeats_evenly(signal, period):
        return True
    mismatch, noises = _mismatch(signal, np.array(segmenter.template)), (_noise_like(signal, seed) for seed in range(3))
    return all(mismatch < _mismatch(noise, _template(noise, period + 1)) / 2 for noise in noises)


def _noise_like(signal: Floats, seed: int) -> Floats:
    """Its values in another order, with about its spectrum."""
    spectrum = np.fft.rfft(signal - signal.mean())
    phases = np.exp(2j * np.pi * np.random.default_rng(seed).random(len(spectrum)))
    return np.sort(signal)[np.fft.irfft(spectrum * phases, len(signal)).argsort().argsort()]


def _repeats_evenly(signal: Floats, period: int) -> bool:
    """Whether its autocorrelation turns negative, and then comes back further than chance explains (Bartlett)."""
    lags = _autocorrelation(signal)
    lags /= lags[0]
    error = np.sqrt(2 * np.sum(lags[: period // 2] ** 2) / len(signal))
    return bool(
        lags[:period].min() < 0 and lags[period : period * 11 // 10 + 2].max() > np.clip(5 * error, _FAINT, _PLAIN)
    )


def _mismatch(signal: Floats, template: Floats) -> float:
    """One less the correlation that a third of the cycles that there is room for reach."""
    correlation, place = np.sort(find_template_matches(signal, template)[1])[::-1], len(signal) // len(template) // 3
    return 1 - float(correlation[place]) + 0.01 if place < len(correlation) else 0.5


def _span(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(np.ptp(np.quantile(known, [0.002, 0.998]))) if len(known) else 0


def _busiest(rows: SensorFrame, sensor: str, span: float, period: int, needed: int = 4) -> Floats:
    """The start of the longest stretch, from where the machine first moves."""
    starts, lengths = np.unique(rows.stretch_start, return_counts=True)
    stretch = rows[starts[lengths.argmax()] :][: lengths.max()]
    signal, known = interpolate_outliers(stretch.steps - stretch.steps[0], stretch.sensors[sensor], span)
    signal = signal[np.arange(len(signal)) - latest(known) <= period]  # the line across a long hole is no cycle
    if len(signal) < needed * period:
        raise ForewarnError("No recording lasts four of its `period`, so its cycles cannot be found.")
    activity = signal[: len(signal) // period * period].reshape(-1, period).std(axis=1)
    first = min(int(np.argmax(activity >= activity.max() / 3)), max(len(activity) - 4, 0))
    return signal[first * period :][: _CYCLES * period]


def _true_period(signal: Floats, rough: int) -> int:
    low = int(0.7 * rough)
    return low + int(_autocorrelation(signal)[low : int(1.35 * rough)].argmax())


def _autocorrelation(signal: Floats) -> Floats:
    centred = signal - signal.mean()
    return correlate(centred, centred, method="fft")[len(signal) - 1 :]


def _template(signal: Floats, period: int) -> Floats:
    """The mean cycle, starting where cycles really start.

    Waits and pauses come between cycles, so the right start is the one after which cycles agree best.
    Each of the sharpest edges in a typical period is tried. The template is a little short of a
    period, which includes the wait.
    """
    length = int(0.98 * period)
    trials = np.linspace(0, len(signal) - 3 * period, 7).astype(int)
    typical = max(trials, key=lambda start: _agreement(signal, signal[start : start + length]))
    reach, around = max(1, period // 200), signal[typical : typical + period * 5 // 4]
    edges = np.abs(around[reach:] - around[:-reach])
    peaks = find_peaks(edges, distance=max(1, period // 50))[0]
    starts = np.maximum(typical + peaks[np.argsort(-edges[peaks])[:20]] - reach, 0)
    templates = [_averaged(signal, signal[start : start + length]) for start in [*starts, typical]]
    best = max(templates, key=lambda template: _agreement(signal, template))
    moves = np.abs(np.diff(best))
    still = int(np.argmax(moves >= moves.max() / 4))  # the wait belongs to the cycle before
    return _averaged(signal, np.append(best[still:], np.full(still, best[-1])))


def _averaged(signal: Floats, template: Floats) -> Floats:
    starts = find_template_matches(signal, template)[0]
    return np.median(signal[starts[:, None] + np.arange(len(template))], axis=0) if len(starts) else template


def _agreement(signal: Floats, template: Floats) -> float:
    """How closely the cycles that the signal has room for match the template; an absent one counts as poor."""
    room = len(signal) // len(template)
    correlation = np.sort(find_template_matches(signal, template)[1])[::-1][:room]
    return -float(np.log(np.pad(1 - correlation, (0, room - len(correlation)), constant_values=0.5) + 1e-6).mean())
