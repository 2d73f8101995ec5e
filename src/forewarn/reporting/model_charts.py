"""Charts of a model: its training, its test period and its backtest."""

from collections.abc import Mapping, Sequence
from datetime import tzinfo
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, MaxNLocator

from forewarn.evaluation.decision import ReplayedNight
from forewarn.reporting.charts import axes, chart, date_axis, dates
from forewarn.reporting.colours import AMBER, BLUE, GREEN, GREY, RED
from forewarn.reporting.model_card import Timeline
from forewarn.times import to_datetime
from forewarn_edge.forecasting.trade_off import TradeOff
from forewarn_edge.grid import Floats, Ints


@chart
def precision_recall(recall: Floats, precision: Floats, base_rate: float) -> Figure:
    """A precision-recall curve, above the precision of chance."""
    figure, plot = axes("Test rows outside events", "recall", "precision")
    plot.step(recall, precision, where="pre", color=BLUE, label="model")
    plot.axhline(base_rate, color=GREY, linestyle="--", label="chance")
    plot.set(xlim=(0, 1), ylim=(0, 1.02))
    plot.legend()
    return figure


@chart
def trade_off(curves: Mapping[str, TradeOff], challenger: str, chosen: int, budget: float) -> Figure:
    """Events caught against false warnings for each candidate. `chosen` is a place on the challenger's curve."""
    figure, plot = axes("The trade-off, on validation rows", "false warnings a day", "events caught")
    styles, widest = cycle([":", "--", "-."]), 0.0
    for name, curve in curves.items():
        caught = np.array(curve.caught) / curve.events
        # Where warnings merge, their count falls again. No budget can buy those thresholds, so it is held up.
        per_day = np.maximum.accumulate(np.array(curve.false_warnings)[::-1])[::-1] / curve.running_days
        if name == challenger:
            plot.plot(per_day, caught, color=BLUE, lw=1.8, label=f"challenger: {name}", zorder=3)
            label = f"chosen: {caught[chosen]:.0%} at {per_day[chosen]:.2f}"
            plot.plot(per_day[chosen], caught[chosen], "o", color=RED, label=label, zorder=4, clip_on=False)
            widest = min(3 * budget, 1.05 * per_day.max())
        else:
            plot.plot(per_day, caught, next(styles), color=GREY, lw=1, label=f"candidate {name}")
    if budget <= widest:
        plot.axvline(budget, color=RED, lw=0.8, label="budget")
    plot.set(xlim=(0, widest or budget), ylim=(0, 1.03))
    plot.yaxis.set_major_formatter("{x:.0%}")
    plot.legend(loc="best")
    return figure


@chart
def losses(curves: Mapping[str, Sequence[float]]) -> Figure:
    """Loss curves by name, each stretched over the whole of training."""
    figure, plot = axes("Loss", "share of training")
    for name, curve in curves.items():
        plot.semilogy(np.linspace(0, 1, len(curve)), curve, label=name)
    plot.yaxis.set_major_formatter("{x:g}")
    plot.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(1, 0.4)))
    plot.legend()
    return figure


@chart
def uncertainty(groups: Sequence[tuple[float, float]]) -> Figure:
    """The mean error of groups of rows against their mean uncertainty."""
    figure, plot = axes("Does uncertainty track error?", "mean uncertainty of a group of test rows", "mean error")
    plot.plot(*zip(*groups, strict=True), "o-", color=BLUE)
    return figure


@chart
def importance(shares: Mapping[str, float]) -> Figure:
    """The most important sensors."""
    figure, plot = axes("Random-forest importance (MDI)")
    top = sorted(shares, key=shares.__getitem__)[-12:]
    plot.barh(range(len(top)), [shares[name] for name in top], tick_label=[name[:26] for name in top], color=BLUE)
    return figure


@chart
def matrix(title: str, names: Sequence[str], values: Floats) -> Figure:
    """Correlations, or counts, which are also written out."""
    figure, plot = axes(title, size=(5.2, 4.6))
    counts = values.dtype.kind == "i"
    image = plot.imshow(values, cmap="Blues") if counts else plot.imshow(values, cmap="RdBu_r", vmin=-1, vmax=1)
    if len(names) <= 40:
        plot.set_xticks(range(len(names)), [name[:22] for name in names], rotation=90, size=6.5)
        plot.set_yticks(range(len(names)), [name[:22] for name in names], size=6.5)
    if counts:
        for row, column in np.argwhere(values):
            shade = "white" if values[row, column] > values.max() / 2 else "black"
            plot.text(column, row, values[row, column], ha="center", va="center", color=shade)
    else:
        figure.colorbar(image, shrink=0.7)
    return figure


@chart
def reconstruction(signal: str, curves: Floats, rebuilt: Floats) -> Figure:
    """Some cycles, and what the auto-encoder rebuilds of them."""
    figure, plot = axes("Two test cycles, and their reconstructions", "point", signal)
    measured, restored = plot.plot(curves.ravel(), GREY, rebuilt.ravel(), BLUE, lw=0.9)
    plot.legend([measured, restored], ["measured", "from ten features"], ncols=2, loc="upper center")
    plot.margins(y=0.2)
    return figure


@chart
def anomaly_scores(times: Ints, scores: Floats, threshold: float, zone: tzinfo) -> Figure:
    """The highest score in each slice of the test rows."""
    figure, plot = axes("Scores on the test rows", "", "score")
    starts = np.arange(0, len(times), 1 + len(times) // 600)
    plot.plot(dates(times[starts].tolist()), np.maximum.reduceat(scores, starts), ".", color=BLUE, ms=2)
    plot.axhline(threshold, color=RED, linestyle="--", lw=0.8, label="a warning begins")
    plot.set_ylim(0, 1.25 * max(threshold, scores.max()))
    plot.legend(loc="upper left")
    date_axis(plot, zone)
    return figure


@chart
def timelines(models: Mapping[str, Timeline], zone: tzinfo) -> Figure:
    """Each model's probability against its real events, on one time axis."""
    figure = Figure((9, 0.75 + 0.85 * len(models)), layout="tight")
    plots = figure.subplots(len(models), sharex=True, squeeze=False)[:, 0]
    for plot, (name, timeline) in zip(plots, models.items(), strict=True):
        probability = np.array(timeline.probability, float)
        plot.fill_between(dates(timeline.times), probability, step="post", color=BLUE, lw=0.6, label="probability")
        plot.axhline(timeline.threshold, color=GREY, linestyle="--", lw=0.8, label="threshold")
        plot.plot(dates(timeline.events), [1.12] * len(timeline.events), "v", color=RED, ms=4, label="event")
        plot.set(ylim=(0, 1.25), yticks=[0, 1])
        plot.set_ylabel(name[:20], rotation=0, ha="right", va="center")
    plots[0].set_title("Challengers on their test periods")
    plots[0].legend(ncols=3, loc="lower right", bbox_to_anchor=(1, 0.95))
    date_axis(plots[-1], zone)
    return figure


@chart
def backtest(nights: Sequence[ReplayedNight], ways: Sequence[str], zone: tzinfo) -> Figure:
    """Each replayed night's events and false warnings, with a bar for each of some strategies."""
    figure, places = Figure((5.6, 4.2), layout="constrained"), np.arange(len(nights))
    caught, false = figure.subplots(2, sharex=True)
    caught.bar(places, [night.events for night in nights], 0.86, color="#dde2e7", label="all events")
    width = 0.7 / len(ways)
    for number, (way, colour) in enumerate(zip(ways, [BLUE, AMBER], strict=False)):
        at, label = places + (number - (len(ways) - 1) / 2) * width, way if len(ways) > 1 else "the model"
        caught.bar(at, [night.caught[way] for night in nights], width, color=colour, label=label)
        false.bar(at, [night.false_warnings[way] for night in nights], width, color=colour)
    for number, place in enumerate(places[[night.decision == "promoted" for night in nights]]):
        caught.axvline(place - 0.5, color=GREEN, linestyle=":", label=None if number else "promotion")
        false.axvline(place - 0.5, color=GREEN, linestyle=":")
    for plot, title in [(caught, "Events caught after each night"), (false, "False warnings after each night")]:
        plot.set(title=title, ylim=(0, max(1.05, plot.get_ylim()[1])), xlim=(-0.7, max(len(nights), 4) - 0.4))
        plot.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    labelled = places[:: -(-len(nights) // 7)]
    false.set_xticks(labelled, [f"{to_datetime(nights[place].time).astimezone(zone):%d %b}" for place in labelled])
    figure.legend(loc="outside upper left", ncols=4)
    return figure
