"""What all charts share: their style, their axes, and turning them into PNG."""

import io
from collections.abc import Callable, Sequence
from datetime import tzinfo
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from forewarn.reporting.colours import GREY

P = ParamSpec("P")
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
    """A figure of `size` inches with one plot, whose axes are labelled `x` and `y`."""
    figure = Figure(size, layout="tight")
    return figure, figure.add_subplot(title=title, xlabel=x, ylabel=y)


def date_axis(plot: Any, zone: tzinfo) -> None:
    """Label a plot's x axis with dates and times in a zone."""
    plot.xaxis.set_major_locator(locator := AutoDateLocator(zone, minticks=3, maxticks=8))
    plot.xaxis.set_major_formatter(ConciseDateFormatter(locator, zone))


def dates(times: Sequence[int]) -> Any:
    """Nanoseconds since 1970, as Matplotlib plots them."""
    return np.array(times, "datetime64[ns]")
