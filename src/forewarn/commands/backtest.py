"""`forewarn backtest`: replaying past nights, and the page about them."""

from collections.abc import Callable
from pathlib import Path

from forewarn.config import Detector, ModelSpec
from forewarn.data.store.snapshot import Snapshot
from forewarn.detectors.protocol import kind_of
from forewarn.evaluation.decision import ReplayedNight
from forewarn.plant import Plant
from forewarn.reporting import model_charts
from forewarn.reporting.backtest_summary import BacktestSummary
from forewarn.reporting.pages import backtest_page_of
from forewarn.reporting.rendering import render
from forewarn_edge.files import write_atomically


def backtest(
    plant: Plant, model: ModelSpec[Detector], snapshot: Snapshot, nights: int, on_night: Callable[[str], None]
) -> tuple[list[ReplayedNight], Path] | None:
    """The replayed nights, and the path of their page. None if the model's kind cannot be replayed."""
    replayed = kind_of(model, snapshot).backtest(nights, on_night)
    if replayed is None:
        return None
    path, simulated = plant.reports / backtest_page_of(model.name), plant.config.simulated
    summary = BacktestSummary(replayed)
    chart = model_charts.backtest(replayed, summary.distinct_strategies, model.zone, simulated=simulated)
    write_atomically(path.with_name("chart.png"), chart)
    page = render("backtest.html", model=model.name, summary=summary, zone=model.zone, simulated=simulated)
    write_atomically(path, page.encode())
    return replayed, path
