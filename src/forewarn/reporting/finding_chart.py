"""The chart of a drift finding: the readings against time around its start, beside what is normal."""

from datetime import tzinfo
from typing import Any

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from forewarn.drift.results import Finding, Trace
from forewarn.reporting.charts import chart, dates
from forewarn.reporting.colours import BLUE, GREY, RED

_GREEN = "#d5f0dc"
_TICKS = ["%Y", "%b %Y", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"]
_ROUND_TICKS = ["%Y", "%b %Y", "%d %b", "%d %b", "%H:%M", "%H:%M"]
"""Formats for ticks that are years, months, days, hours, minutes or seconds apart. Midnight shows its date."""
_LABELS = {
    "dead": "no readings",
    "stuck": "stuck",
    "rescaled": "other scale",
    "out_of_step": "out of step",
    "shifted": "moved",
    "creeping": "creeping",
}


@chart
def finding_chart(finding: Finding, trace: Trace, zone: tzinfo) -> Figure:
    """A finding's chart."""
    figure, plot = item_axes()
    times = dates(np.linspace(trace.start, trace.end, 2 * len(trace.low) + 1)[1::2].astype(np.int64).tolist())
    start, end, began = dates([trace.start, trace.end, max(trace.start, finding.start)])
    low, high = np.array(trace.low, float), np.array(trace.high, float)
    if trace.normal:
        plot.axhspan(*trace.normal, color=_GREEN, label="normal range", zorder=0.6)
    plot.vlines(times, low, high, color="#8fb0d6", lw=2)
    plot.plot(times, (low + high) / 2, ".-", color=BLUE, lw=1, ms=2.5, label="readings")
    if trace.expected:
        plot.plot(times, np.array(trace.expected, float), color="#1d2730", lw=0.8, label="expected")
    plot.axvspan(began, end, facecolor=RED, alpha=0.12, lw=0, zorder=0.5, label=_LABELS[finding.symptom])
    plot.axvline(began, color=RED, lw=1)
    plot.set_xlim(start - (end - start) / 50, end + (end - start) / 50)
    return finish_item_chart(figure, plot, zone)


def item_axes() -> tuple[Figure, Any]:
    """A figure that fits an open item, with one plot."""
    figure = Figure((4.6, 2.2), layout=ConstrainedLayoutEngine(rect=(0, 0.05, 1, 0.95)))  # a stamp may go below
    return figure, figure.add_subplot()


def finish_item_chart(figure: Figure, plot: Any, zone: tzinfo) -> Figure:
    """Add ticks and a legend, with lettering that is large enough to be read on a phone."""
    plot.locator_params(axis="y", nbins=4)
    plot.ticklabel_format(axis="y", useOffset=False)
    plot.tick_params(labelsize=9.5, color=GREY)
    plot.xaxis.set_major_locator(locator := AutoDateLocator(zone, minticks=2, maxticks=6))
    plot.xaxis.set_major_formatter(
        ConciseDateFormatter(locator, zone, _TICKS, zero_formats=_ROUND_TICKS, show_offset=False)
    )
    figure.legend(loc="outside upper left", ncols=4, fontsize=9.5, handlelength=1, handletextpad=0.4, columnspacing=1)
    return figure
