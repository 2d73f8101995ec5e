"""Charts, as PNG."""

import io
from collections.abc import Callable, Sequence
from datetime import tzinfo
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

P = ParamSpec("P")
BLUE, RED, GREY = "#1f5fa8", "#c0392b", "#8a939c"
_STYLE: Any = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "font.size": 8.5,
    "legend.frameon": False,
    "text.parse_math": False,  # a sensor may be called $x$
}


def chart(draw: Callable[P, Figure]) -> Callable[..., bytes]:
    """Make a function that draws a figure return it as PNG, stamped if the data is `simulated`."""

    @wraps(draw)
    def png(*args: Any, simulated: bool = False) -> bytes:
        with matplotlib.rc_context(_STYLE), io.BytesIO() as content:
            figure = draw(*args)  # type: ignore[call-arg]
            if simulated:
                figure.text(0.995, 0.005, "simulated data", ha="right", va="bottom", color=GREY, size=7)
            figure.savefig(content, format="png", dpi=130)
            return content.getvalue()

    return png


def axes(title: str, x: str = "", y: str = "", size: tuple[float, float] = (4.4, 3)) -> tuple[Figure, Any]:
    figure = Figure(size, layout="tight")
    return figure, figure.add_subplot(title=title, xlabel=x, ylabel=y)


@chart
def trend(medians: Sequence[float | None]) -> Figure:
    """A sensor's daily median, small enough for an email."""
    figure = Figure((2.8, 0.8), layout="tight")
    plot, days = figure.add_subplot(), np.arange(1 - len(medians), 1)
    plot.plot(days, np.array(medians, float), color=BLUE, lw=1.2)
    plot.plot(0, np.array(medians[-1], float), "o", color=RED, ms=4)
    plot.set_xticks([days[0], 0], [f"{len(medians) - 1} days ago", "now"])
    plot.tick_params(labelsize=6.5)
    plot.locator_params(axis="y", nbins=2)
    return figure


def _date_axis(plot: Any, zone: tzinfo) -> None:
    plot.xaxis.set_major_locator(locator := AutoDateLocator(zone, minticks=3, maxticks=8))
    plot.xaxis.set_major_formatter(ConciseDateFormatter(locator, zone))


def _dates(times: Sequence[int]) -> Any:
    return np.array(times, "datetime64[ns]")
