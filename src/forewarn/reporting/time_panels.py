"""Charts against time: a model's scores, and a machine's sensors. Times are in nanoseconds since 1970."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from forewarn.evaluation.evidence import Event
from forewarn.reporting.colours import AMBER, BLUE, GREEN, GREY, INK, RED
from forewarn.reporting.outcomes import Outcomes
from forewarn.reporting.panels import Panel, Trace, bands, plain, rule
from forewarn.reporting.periods import ShownPeriod
from forewarn.reporting.thinning import SLICES, ThinnedLine, merged_spans
from forewarn.times import SECOND
from forewarn_edge.grid import Floats

_OUTLYING = 0.005
"""The share of values, at each end, that an axis may leave out."""


@dataclass(frozen=True)
class TimePanels:
    """Makes charts that share a period. `every` is the length of a step of the machine's grid."""

    period: ShownPeriod
    every: int

    def line(self, longest_silence: int) -> ThinnedLine:
        """An empty line over the period."""
        return ThinnedLine(self.period.start, self.period.end, longest_silence)

    def score(self, title: str, outcomes: Outcomes) -> Panel:
        """A model's score and threshold, with its warnings and the real events."""
        evidence = outcomes.evidence
        line = self.line(outcomes.longest_silence).add(evidence.times, evidence.score)
        traces = self._trace(plain(evidence.score_name), line, BLUE)
        if evidence.threshold is not None:
            ends = self._clock([self.period.start, self.period.end])
            traces.append(rule(f"threshold {evidence.threshold:.3g}", ends, evidence.threshold))
        if evidence.learned_until and evidence.learned_until > self.period.start:
            traces += self._bands("learned from", [(self.period.start, evidence.learned_until)], GREY, 0.15)
        traces += self.backdrop(outcomes) + self.marks(evidence.events)
        levels = [0, *line.values, evidence.threshold or 0]
        low, high = float(np.nanmin(levels)), float(np.nanmax(levels))
        room = (high - low) or 1
        y_axis = {"range": [low - 0.04 * room, high + 0.3 * room]}  # the events' marks go above the line
        note = "" if line.readings else "no scores in this period"
        return Panel(title, self._axis, traces, y_axis, note, has_legend=True, height=190)

    def sensor(self, name: str, line: ThinnedLine, backdrop: list[Trace]) -> Panel:
        """A sensor's readings."""
        traces = self._trace("reading", line, BLUE) + [trace | {"showlegend": False} for trace in backdrop]
        return Panel(name, self._axis, traces, note="" if line.readings else "no readings in this period")

    def compare(self, sensor: Panel, readings: Floats, expected: Floats, outcomes: Outcomes) -> Panel:
        """Add what was expected to a sensor's chart, and return a chart of the difference, which is often slight.

        Both arrays have an entry for each of the evidence's times.
        """
        times, difference = outcomes.evidence.times, readings - expected
        expected_line, line = (self.line(outcomes.longest_silence).add(times, each) for each in (expected, difference))
        sensor.traces += self._trace("expected", expected_line, GREEN)
        sensor.has_legend = True
        self._fit_axis(sensor, [np.where(np.isnan(expected), np.nan, readings), expected], outcomes)
        traces = [*self._trace("difference", line, BLUE), rule("", self._axis["range"], 0, GREEN)]
        panel = Panel(f"{sensor.title} minus expected", self._axis, traces + self.backdrop(outcomes), height=120)
        self._fit_axis(panel, [difference], outcomes)
        return panel

    def _fit_axis(self, panel: Panel, series: list[Floats], outcomes: Outcomes) -> None:
        """Let stops and starts run off the chart if they would flatten the rest. Each warning's own values stay in."""
        times = outcomes.evidence.times
        shown = (times >= self.period.start) & (times <= self.period.end)
        parts = [slice(None), *(episode.rows for episode in outcomes.episodes)]
        values = [each[part][shown[part] & np.isfinite(each[part])] for each in series for part in parts]
        limits = [limit for each in values if len(each) for limit in np.quantile(each, [_OUTLYING, 1 - _OUTLYING])]
        drawn = [y for trace in panel.traces if "yaxis" not in trace for y in trace["y"] if y is not None]
        if limits and 0 < 2 * (room := max(limits) - min(limits)) < max(drawn) - min(drawn):
            panel.y_axis = {"range": [float(min(limits) - 0.15 * room), float(max(limits) + 0.15 * room)]}
            panel.note = "; ".join(filter(None, [panel.note, "some values are off the chart"]))

    def backdrop(self, outcomes: Outcomes) -> list[Trace]:
        """The warnings and the events, to go behind any chart. Events are a strip on top, since they often overlap."""
        warnings = [(episode.start, episode.end + self.every) for episode in outcomes.episodes]
        events = [(event.start, event.end + self.every) for event in outcomes.evidence.events]
        return self._bands("warning", warnings, AMBER, 0.3) + self._bands("event", events, RED, 0.9, bottom=0.95)

    def marks(self, events: Sequence[Event]) -> list[Trace]:
        """A mark at the start of each event, but no more than one of a sort in a slice of the chart."""
        start, length, traces = self.period.start, self.period.length, []
        for is_missed, name, symbol, colour in [
            (False, "event begins", "triangle-down", INK),
            (True, "missed", "x", RED),
        ]:
            shown = {
                (event.start - start) * SLICES // length: event
                for event in events
                if event.is_missed == is_missed and 0 <= event.start - start < length
            }.values()
            trace = {
                "name": name,
                "x": self._clock([event.start for event in shown]),
                "y": [0.88] * len(shown),
                "yaxis": "y2",
                "mode": "markers",
                "marker": {"symbol": symbol, "color": colour, "size": 8},
                "hovertext": [plain(event.name.replace("`", "")) for event in shown],
                "hoverinfo": "x+text",
            }
            traces += [trace] if shown else []
        return traces

    @property
    def _axis(self) -> dict[str, Any]:
        seconds = ":%S.%L" if self.every < SECOND else ":%S" if self.every < 60 * SECOND else ""
        return {
            "type": "date",
            "range": self._clock([self.period.start, self.period.end]),
            "hoverformat": f"%Y-%m-%d %H:%M{seconds}",
        }

    def _clock(self, times: Sequence[int]) -> list[str]:
        """Times as a clock shows them. Plotly knows no zones."""
        local = pd.DatetimeIndex(np.array(times, "datetime64[ns]"), tz="UTC").tz_convert(self.period.axis_zone)
        return np.datetime_as_string(local.tz_localize(None).to_numpy(), "ms" if self.every % SECOND else "s").tolist()

    def _trace(self, name: str, line: ThinnedLine, colour: str) -> list[Trace]:
        """A reading with a gap on both sides has no line, so it gets a dot."""
        values, x = np.array(line.values), self._clock(line.times)
        y = [None if np.isnan(value) else float(f"{value:.8g}") for value in values]
        is_known = np.pad(~np.isnan(values), 1)
        alone = np.flatnonzero(is_known[1:-1] & ~is_known[:-2] & ~is_known[2:])
        dots = {"x": [x[place] for place in alone], "y": [y[place] for place in alone], "showlegend": False}
        return [
            {"name": name, "x": x, "y": y, "mode": "lines", "line": {"color": colour, "width": 1.3, "simplify": False}},
            dots | {"mode": "markers", "marker": {"color": colour, "size": 3}, "hoverinfo": "skip"},
        ]

    def _bands(
        self, name: str, spans: list[tuple[int, int]], colour: str, opacity: float, bottom: float = -1
    ) -> list[Trace]:
        shown = merged_spans(spans, self.period.start, self.period.end)
        clock = self._clock([time for span in shown for time in span])
        ends = list(zip(clock[::2], clock[1::2], strict=True))
        return [bands(name, ends, colour, opacity, bottom)] if shown else []
