"""The chart of a model's alert, such as the growth of a leak."""

from datetime import tzinfo

import numpy as np
from matplotlib.figure import Figure

from forewarn.evaluation.alert_details import Trend
from forewarn.reporting.charts import chart, dates
from forewarn.reporting.colours import BLUE, RED
from forewarn.reporting.finding_chart import finish_item_chart, item_axes

_GAP = 10
"""The line breaks where two points are so many times further apart than usual, as over a stop of the machine."""


@chart
def trend_chart(trend: Trend, since: int, zone: tzinfo) -> Figure:
    """A quantity and its band, with a line where the alert's cause began."""
    figure, plot = item_axes()
    steps = np.diff(trend.times)
    gaps = 1 + np.flatnonzero(steps > _GAP * np.median(steps)) if len(steps) else np.empty(0, int)
    times = dates(np.insert(trend.times, gaps, np.take(trend.times, gaps)).tolist())
    values, lows, highs = (
        np.insert(np.array(each, float), gaps, np.nan) for each in (trend.values, trend.low, trend.high)
    )
    plot.plot(times, values, ".-", color=BLUE, lw=1.2, ms=3.5, label=trend.label)
    if trend.low != trend.high:
        plot.fill_between(times, lows, highs, color="#8fb0d6", alpha=0.6, lw=0, label=trend.band)
    plot.axvline(dates([since])[0], color=RED, lw=1, label="start")
    low, high = min(0, *trend.low, *trend.values), max(*trend.high, *trend.values)
    plot.set_ylim(low - 0.04 * (high - low), high + 0.1 * (high - low))
    return finish_item_chart(figure, plot, zone)
