"""Writing a night's pages: the report, and a drift page for each machine."""

from collections.abc import Iterable
from pathlib import Path

from forewarn.reporting.nightly_report import NightlyReport
from forewarn.reporting.open_items import OpenItem
from forewarn.reporting.rendering import render
from forewarn_edge.files import write_atomically


def drift_page_of(machine: str, report: str) -> str:
    """The path of the drift page that goes with a report. Both are relative to the folder of all reports."""
    return f"drift/{machine}/{report.partition('/')[0]}.html"


def backtest_page_of(model: str) -> str:
    """The path of a model's last backtest, relative to the folder of all reports."""
    return f"backtests/{model}/index.html"


def chart_paths(folder: Path, report: str, items: Iterable[OpenItem]) -> dict[str, str]:
    """The charts that were stored with a report, by the id of their item, relative to the folder of all reports."""
    paths = {item.id: _chart_path(report, item.id) for item in items}
    return {item_id: path for item_id, path in paths.items() if (folder / path).exists()}


def write_pages(folder: Path, nightly: NightlyReport) -> None:
    """Write the charts of the findings, the drift pages and the report into the folder of all reports."""
    for item_id, png in nightly.charts.items():
        write_atomically(folder / _chart_path(nightly.report, item_id), png)
    charts = chart_paths(folder, nightly.report, nightly.items)
    for machine in nightly.machines:
        if machine.drift.findings or machine.drift.checks:
            machine.drift_page = drift_page_of(machine.name, nightly.report)
            has_evidently = machine.drift.report is not None and (folder / machine.drift.report).exists()
            page = render("drift.html", nightly=nightly, machine=machine, charts=charts, has_evidently=has_evidently)
            write_atomically(folder / machine.drift_page, page.encode())
    write_report_page(folder, nightly)


def write_report_page(folder: Path, nightly: NightlyReport) -> None:
    """Write the report alone."""
    page = render("report.html", nightly=nightly, charts=chart_paths(folder, nightly.report, nightly.items))
    write_atomically(folder / nightly.report, page.encode())


def _chart_path(report: str, item_id: str) -> str:
    return f"{report.partition('/')[0]}/{item_id}.png"
