"""Charts of a model's record, night by night, with every change of champion marked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

from forewarn.registry.decision_log import LogEntry
from forewarn.reporting.colours import AMBER, BLUE, GREEN, GREY, RED
from forewarn.reporting.panels import Panel, Trace, plain, rule

ENTRIES = 400
"""The newest entries of a history that are drawn: about a year."""
_TICKS = 3


@dataclass(frozen=True)
class RecordPanels:
    """Each night has one place on the axis, however far apart they ran. People's decisions go between them."""

    entries: Sequence[LogEntry]
    zone: tzinfo
    false_warning_budget: float | None = None

    def all(self) -> list[Panel]:
        """The charts that the history has figures for."""
        if not self._nights:
            return []
        names = dict.fromkeys(name for night in self._nights.values() for name in night.gate_result.last_day_figures)
        panels = [self._champions(), *self._last_days(), *map(self._figure, names), *self._comparison()]
        promotions = [x for x, entry in self._changes if entry.outcome == "promoted"]
        for panel in panels:
            x, y = [at for each in promotions for at in (each, each, None)], [0, 1, None] * len(promotions)
            line = {"mode": "lines", "line": {"color": GREEN, "width": 1.5, "dash": "dot"}, "hoverinfo": "skip"}
            panel.traces.append({"x": x, "y": y, "yaxis": "y2", "showlegend": False, **line})
        return panels

    @cached_property
    def _places(self) -> list[float]:
        """A promotion follows the day that its night reports on, so it is drawn just after that night."""
        nights = accumulate(_is_night(entry) for entry in self.entries)
        return [count + 0.5 * (not _is_night(entry)) for count, entry in zip(nights, self.entries, strict=True)]

    @cached_property
    def _nights(self) -> dict[float, LogEntry]:
        return {x: entry for x, entry in zip(self._places, self.entries, strict=True) if _is_night(entry)}

    @cached_property
    def _changes(self) -> list[tuple[float, LogEntry]]:
        return [
            (x + 0.45 * _is_night(entry), entry)
            for x, entry in zip(self._places, self.entries, strict=True)
            if entry.action != "night" or entry.outcome == "promoted"
        ]

    @cached_property
    def _axis(self) -> dict[str, Any]:
        """Every night has a label, which hovering shows, but only a few have a tick."""
        labels = {f"{x:g}": f"{entry.time.astimezone(self.zone):%Y-%m-%d}" for x, entry in self._nights.items()}
        count, stride = len(labels), -(-len(labels) // _TICKS)
        return {
            "range": [0.4, max(count, 3) + 0.9],
            "tickvals": list(self._nights)[(stride - 1) // 2 :: stride],
            "tickformat": "d",
            "hoverformat": ".0f",
            "labelalias": labels,
            "showgrid": False,
        }

    def _champions(self) -> Panel:
        steps = [(0.4, self.entries[0].gate_result.against), *((x, entry.champion) for x, entry in self._changes)]
        x, y = zip(*steps, (len(self._nights) + 0.9, steps[-1][1]), strict=True)
        # Each stretch is a line of its own, so that the time without a champion stays empty.
        line = {
            "x": [at for ends in pairwise(x) for at in (*ends, None)],
            "y": [level for version in y[:-1] for level in (version, version, None)],
        }
        traces: list[Trace] = [
            {"name": "champion", **line, "mode": "lines", "line": {"color": BLUE}, "hoverinfo": "skip"}
        ]
        refused = [(x, entry) for x, entry in self._nights.items() if entry.outcome != "promoted"]
        promoted = [(x, entry) for x, entry in self._changes if entry.outcome in ("promoted", "restored")]
        undone = [(x, entry) for x, entry in self._changes if entry.outcome not in ("promoted", "restored")]
        traces += self._decisions("challenger", refused, "circle-open", GREY)
        traces += self._decisions("promoted", promoted, "triangle-up", GREEN)
        traces += self._decisions("rolled back or withdrawn", undone, "triangle-down", AMBER)
        highest = max(entry.gate_result.challenger or entry.champion or 1 for entry in self.entries)
        return Panel("Versions", self._axis, traces, _counts(highest), has_legend=True)

    def _decisions(self, name: str, entries: list[tuple[float, LogEntry]], symbol: str, colour: str) -> list[Trace]:
        versions = [
            (x, entry, number)
            for x, entry in entries
            if (number := entry.gate_result.challenger or (entry.action != "night" and entry.gate_result.against))
        ]
        trace = {
            "name": name,
            "x": [x for x, _, _ in versions],
            "y": [number for _, _, number in versions],
            "mode": "markers",
            "marker": {"symbol": symbol, "color": colour, "size": 5 if colour == GREY else 11},
            "hovertext": [
                plain(f"version {number}: {entry.outcome.replace('_', ' ')}, by {entry.actor}")
                for _, entry, number in versions
            ],
            "hoverinfo": "x+text",
        }
        return [trace] if versions else []

    def _last_days(self) -> list[Panel]:
        days = {x: day for x, night in self._nights.items() if (day := night.gate_result.last_day)}
        if not days:
            return []
        caught = _bars("caught", {x: day.events - len(day.missed) for x, day in days.items()}, BLUE)
        missed = _bars("missed", {x: len(day.missed) for x, day in days.items()}, RED)
        false = [_bars("false warnings", {x: day.false_warnings for x, day in days.items()}, AMBER)]
        if self.false_warning_budget:
            false.append(rule("budget", self._axis["range"], self.false_warning_budget))
        most_events = max(day.events for day in days.values())
        most_false = max(self.false_warning_budget or 0, *(day.false_warnings for day in days.values()))
        return [
            Panel(
                "Events in the champion's last day", self._axis, [caught, missed], _counts(most_events), has_legend=True
            ),
            Panel("False warnings in that day", self._axis, false, _counts(most_false), has_legend=True),
        ]

    def _figure(self, name: str) -> Panel:
        figures = {x: night.gate_result.last_day_figures for x, night in self._nights.items()}
        bars = _bars(plain(name), {x: each[name] for x, each in figures.items() if name in each}, BLUE)
        return Panel(f"The champion's last day: {name}", self._axis, [bars], {"rangemode": "tozero"})

    def _comparison(self) -> list[Panel]:
        metrics = {x: night.gate_result.metrics for x, night in self._nights.items()}
        compared = {x: each for x, each in metrics.items() if "champion" in each and each["champion"].events}
        traces = [
            {
                "name": role,
                "x": list(compared),
                "y": [each[role].caught / each[role].events for each in compared.values()],
                "mode": "markers",
                "marker": {"symbol": symbol, "color": colour, "size": size},
            }
            for role, symbol, colour, size in [("champion", "circle", BLUE, 5), ("challenger", "circle-open", RED, 9)]
        ]
        title, y_axis = "Events caught on rows that neither had seen", {"range": [-0.08, 1.08], "tickformat": ".0%"}
        return [Panel(title, self._axis, traces, y_axis, has_legend=True)] if compared else []


def _is_night(entry: LogEntry) -> bool:
    """A champion that only got new settings has an entry beside its night's, with no hash of inputs."""
    return entry.action == "night" and (entry.outcome != "promoted" or bool(entry.gate_result.inputs_hash))


def _bars(name: str, heights: Mapping[float, float], colour: str) -> Trace:
    x, y = list(heights), list(heights.values())
    return {"name": name, "type": "bar", "x": x, "y": y, "width": 0.7, "marker": {"color": colour}}


def _counts(highest: float) -> dict[str, Any]:
    """An axis of whole numbers."""
    return {"range": [0, 1.15 * max(highest, 1)], **({"dtick": 1} if highest < 5 else {})}
