"""The plant page's charts, as the JSON that Plotly draws. Charts on one page share an axis, one above the other."""

from dataclasses import dataclass, field
from html import escape
from typing import Any

from forewarn.reporting.colours import GREY, INK

Trace = dict[str, Any]


@dataclass
class Panel:
    """One chart. Its `title` and `note` are set as HTML, where they can wrap."""

    title: str
    x_axis: dict[str, Any]
    traces: list[Trace] = field(default_factory=list)
    y_axis: dict[str, Any] = field(default_factory=dict)
    note: str = ""
    has_legend: bool = False
    height: int = 150

    @property
    def figure(self) -> dict[str, Any]:
        """Traces on the axis `y2` are placed by their share of the height. Margins are fixed, so that charts align."""
        grid = {"gridcolor": "#e8ecf0", "zeroline": False, "automargin": False}
        layout = {
            "height": self.height + 30 * self.has_legend,
            "margin": {"l": 46, "r": 14, "t": 6, "b": 36},
            "font": {"family": "system-ui, sans-serif", "size": 11, "color": INK},
            "showlegend": self.has_legend,
            "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"},
            "hovermode": "x unified",
            "barmode": "stack",
            "xaxis": grid | {"tickangle": 0, "showline": True, "linecolor": GREY} | self.x_axis,
            "yaxis": grid | {"fixedrange": True, "nticks": 5, "overlaying": "y2"} | self.y_axis,
            "yaxis2": {"range": [0, 1], "visible": False, "fixedrange": True},
        }
        return {"data": self.traces, "layout": layout}


def plain(text: str) -> str:
    """Text for a label. Plotly would act on tags in it."""
    return escape(text, quote=False)


def rule(name: str, ends: list[Any], level: float, colour: str = INK) -> Trace:
    """A dashed line across a chart."""
    line = {"color": colour, "width": 1, "dash": "dash"}
    return {"name": name, "x": ends, "y": [level, level], "mode": "lines", "line": line, "hoverinfo": "skip"}


def bands(name: str, spans: list[tuple[Any, Any]], colour: str, opacity: float, bottom: float = -1) -> Trace:
    """Spans of the x axis, shaded from a share of the height to the top. Their outline keeps the narrowest in sight."""
    return {
        "name": name,
        "x": [x for first, last in spans for x in (first, first, last, last, first, None)],
        "y": [bottom, 2, 2, bottom, bottom, None] * len(spans),
        "yaxis": "y2",
        "mode": "lines",
        "fill": "toself",
        "fillcolor": colour,
        "opacity": opacity,
        "line": {"color": colour, "width": 1.5},
        "hoverinfo": "skip",
    }
