"""Cutting a signal into machine cycles of one length."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import BaseModel

from forewarn_edge.grid import Floats, Ints, Mask, SensorFrame

POINTS = 400
"""Every cycle is resampled to this many points, the cylinder paper's input."""
ATMOSPHERE = 101_325.0
_MIN_CORRELATION = 0.5
Signal = Literal["flow", "pressure", "exergy"]


class UnitConversion(BaseModel):
    """The upstream sensors, and how to turn their readings into standard m³/s and absolute Pa."""

    flow: str | None = None
    pressure: str | None = None
    flow_scale: float = 1 / 60_000
    pressure_scale: float = 100_000
    pressure_offset: float = ATMOSPHERE

    def sensors(self, signal: Signal) -> list[str]:
        """The sensors that a signal is computed from."""
        names = {"flow": [self.flow], "pressure": [self.pressure], "exergy": [self.flow, self.pressure]}[signal]
        return [name for name in names if name]

    def exergy(self, flow: Floats, pressure: Floats) -> Floats:
        """The exergy flow in kW: mass flow x T0 x Rg x ln(p / p0). For standard volume, mass x T0 x Rg is V x p0."""
        absolute = np.maximum(pressure * self.pressure_scale + self.pressure_offset, 1)
        return flow * self.flow_scale * ATMOSPHERE * np.log(absolute / ATMOSPHERE) / 1000


@dataclass(frozen=True)
class Cycles:
    """Some whole cycles of a machine, and the count of those that were rejected as broken."""

    first: Ints
    last: Ints
    """The steps that each cycle begins and ends on."""
    curves: dict[str, Floats]
    """By sensor: cycles by POINTS."""
    rejected: int

    def __getitem__(self, some: Ints | Mask) -> "Cycles":
        curves = {name: curves[some] for name, curves in self.curves.items()}
        return Cycles(self.first[some], self.last[some], curves, self.rejected)

    def signal(self, signal: Signal, units: UnitConversion) -> Floats:
        """One signal of every cycle, of shape (cycles, POINTS)."""
        curves = [self.curves[sensor] for sensor in units.sensors(signal)]
        return (units.exergy(*curves) if signal == "exergy" else curves[0]).astype(np.float32)


class CycleSegmenter(BaseModel):
    """Cuts where a column changes, or else wherever the first sensor looks like the template."""

    length: int
    """Of a usual cycle, in steps."""
    spans: dict[str, float]
    """Each sensor's usual range. A lone sample that jumps further is an outlier."""
    column: str | None = None
    template: list[float] = []

    def cut(self, rows: SensorFrame, after: int | None = None) -> Cycles:
        """The whole cycles in some rows. A stream passes the step on which its last cycle began."""
        starts = np.unique(rows.stretch_start).tolist()
        pieces = [
            self._cut_stretch(rows[start:stop], after) for start, stop in zip(starts, [*starts[1:], None], strict=False)
        ]
        empty = np.empty((0, POINTS), np.float32)
        return Cycles(
            np.concatenate([np.empty(0, np.int64), *(piece.first for piece in pieces)]),
            np.concatenate([np.empty(0, np.int64), *(piece.last for piece in pieces)]),
            {name: np.concatenate([empty, *(piece.curves[name] for piece in pieces)]) for name in self.spans},
            sum(piece.rejected for piece in pieces),
        )

    def _cut_stretch(self, rows: SensorFrame, after: int | None) -> Cycles:
        places = rows.steps - rows.steps[0]
        signals, known = {}, np.ones(places[-1] + 1, bool)
        for name, span in self.spans.items():
            signals[name], usable = interpolate_outliers(places, rows.sensors[name], span)
            known &= usable
        earliest = 0 if after is None else after - int(rows.steps[0]) + int(0.85 * self.length)
        if self.column:
            starts, lengths = self._by_column(places, rows.held(self.column))
            rejected = 0
        else:
            starts, rejected = self._by_template(next(iter(signals.values())), earliest)
            lengths = np.full(len(starts), self.length)
        count = np.append(0, np.cumsum(known))
        whole = (lengths >= 0.8 * self.length) & (count[starts + lengths] - count[starts] >= 0.9 * lengths)
        rejected += int(np.count_nonzero(~whole))
        starts, lengths = starts[whole & (starts >= earliest)], lengths[whole & (starts >= earliest)]
        points = starts[:, None] + (lengths[:, None] - 1) * np.linspace(0, 1, POINTS)
        curves = {
            name: np.interp(points, np.arange(len(known)), values).astype(np.float32)
            for name, values in signals.items()
        }
        return Cycles(rows.steps[0] + starts, rows.steps[0] + starts + lengths - 1, curves, rejected)

    def _by_column(self, places: Ints, numbers: Floats) -> tuple[Ints, Ints]:
        """A cycle that lasts much longer than usual ends in a pause, which is left off."""
        begins = np.diff(np.nan_to_num(numbers, nan=-1), prepend=np.inf) != 0
        lengths = np.diff(places[begins], append=places[-1] + 1)
        lengths = np.where(lengths > 1.2 * self.length, self.length, lengths)
        for end in (0, -1):  # a recording starts and stops where it will, so these must be seen to be whole
            lengths[end] *= lengths[end] >= 0.98 * self.length
        numbered = ~np.isnan(numbers[begins])
        return places[begins][numbered], lengths[numbered]

    def _by_template(self, signal: Floats, earliest: int) -> tuple[Ints, int]:
        """The starts, and how many cycles' worth of activity between them matched nothing."""
        starts = find_template_matches(signal, np.array(self.template), earliest)[0]
        between = zip([0, *(starts + self.length)], [*starts, len(signal)], strict=True)
        unmatched = [
            signal[at : min(at + self.length, last)]
            for first, last in between
            for at in range(first, last - self.length // 2, self.length)
        ]
        return starts, sum(bool(part.std() > np.std(self.template) / 2) for part in unmatched)


def interpolate_outliers(places: Ints, values: Floats, span: float) -> tuple[Floats, Mask]:
    """A value at every place, and whether it was read. Missing and outlying samples are bridged."""
    places, line = places[~np.isnan(values)], np.arange(places[-1] + 1)
    values = values[~np.isnan(values)]
    if len(values) >= 5:
        suspects = np.flatnonzero(np.abs(np.diff(values)) > span)
        suspects = np.union1d(suspects, suspects + 1)
        around = sliding_window_view(np.pad(values, 2, "reflect"), 5)[suspects]
        outliers = suspects[np.abs(values[suspects] - np.median(around, axis=1)) > span]
        places, values = np.delete(places, outliers), np.delete(values, outliers)
    known = np.zeros(len(line), bool)
    known[places] = True
    return np.interp(line, places, values) if len(values) else np.zeros(len(line)), known


def find_template_matches(signal: Floats, template: Floats, earliest: int = 0) -> tuple[Ints, Floats]:
    """Where the signal looks most like the template, about a template's length apart, and how alike it is there.

    A stroke out resembles a stroke back, so a peak counts only if nothing near it is clearly better.
    """
    length = len(template)
    correlation = _correlation(signal, template)
    padded = np.pad(correlation, 1, constant_values=-1)
    peaks = np.flatnonzero(
        (correlation >= _MIN_CORRELATION) & (correlation >= padded[:-2]) & (correlation > padded[2:])
    )
    starts: list[int] = []
    for peak in peaks.tolist():
        if peak >= earliest:
            near, close = (
                correlation[max(0, peak - reach) : peak + reach + 1].max() for reach in (length * 6 // 10, length // 10)
            )
            if correlation[peak] == close and 1 - correlation[peak] <= 1.5 * (1 - near) + 0.02:
                starts.append(peak)
                earliest = peak + int(0.85 * length)
    return np.array(starts, np.int64), correlation[starts]


def _correlation(signal: Floats, template: Floats) -> Floats:
    """Pearson's, of the template with the signal from each place on. A flat signal is like nothing."""
    length = len(template)
    if len(signal) < length:
        return np.empty(0)
    signal, template = signal - signal.mean(), template - template.mean()
    size = 1 << len(signal).bit_length()
    products = np.fft.irfft(np.fft.rfft(signal, size) * np.fft.rfft(template, size).conj(), size)[
        : len(signal) - length + 1
    ]
    sums, squares = (total[length:] - total[:-length] for total in (np.cumsum(np.append(0, signal**k)) for k in (1, 2)))
    energy = template @ template
    return products / np.sqrt(np.maximum(squares - sums**2 / length, energy / 25) * energy + 1e-30)
