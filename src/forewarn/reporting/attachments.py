"""The report's charts and tables. One that cannot be had is logged and left out: the email must go out."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from forewarn.hashing import short_hash
from forewarn.plant import Plant
from forewarn.reporting.model_card import MODEL_CARD_FILE, ModelCard
from forewarn.reporting.nightly_report import MachineReport, ModelReport, NightlyReport
from forewarn.reporting.registry_reader import RegistryReader
from forewarn_edge.files import write_atomically

logger = logging.getLogger(__name__)
MAX_CHARTS = 60
"""A night's charts are shared among the machines with findings, but each of those gets at least three."""
_WORTH_CHARTS = ("promoted", "awaiting_approval", "held")

SensorLookup = Callable[[str, int], list[str] | None]
"""Gives the sensors that a version of a model reads, if its bundle can be had."""


def add_finding_charts(nightly: NightlyReport) -> None:
    """Draw the chart of each finding, and of each alert that has one, in memory."""
    _add_alert_charts(nightly)
    troubled = [machine for machine in nightly.machines if machine.drift.findings]
    for machine in troubled:
        items = [item for item in nightly.items if item.machine == machine.name]
        findings = [(item, finding) for item in items if (finding := nightly.finding_of(item)) and finding.trace]
        for item, finding in findings[: max(3, MAX_CHARTS // len(troubled))]:
            with _optional(f"the chart of {finding.sensor} on {machine.name}"):
                from forewarn.reporting.finding_chart import finding_chart  # Matplotlib is slow to import

                nightly.charts[item.id] = finding_chart(
                    finding, finding.trace, nightly.zone, simulated=nightly.simulated
                )


def add_model_details(plant: Plant, nightly: NightlyReport, registry: RegistryReader, sensors_of: SensorLookup) -> None:
    """Add the challengers' tables and charts and, where there are findings, the sensors that champions read."""
    for machine in nightly.machines:
        for model in machine.models:
            if model.champion and machine.drift.findings:
                with _optional(f"the sensors of {model.name}"):
                    model.sensors = sensors_of(model.name, model.champion)
            if model.challenger:
                with _optional(f"the model card of {model.name}"):
                    _add_model_card(plant, registry, model, model.challenger)
        with _optional(f"the timeline of {machine.name}"):
            _add_timeline(plant, machine)


@contextmanager
def _optional(what: str) -> Iterator[None]:
    try:
        yield
    except Exception:
        logger.exception("The report lacks %s.", what)


def _add_alert_charts(nightly: NightlyReport) -> None:
    models = {model.name: model for machine in nightly.machines for model in machine.models}
    for item in nightly.items:
        details = models[item.subject].alert_details.get(item.kind) if item.subject in models else None
        if details and details.trend and len(nightly.charts) < MAX_CHARTS:
            with _optional(f"the chart of the {item.title} of {item.subject}"):
                from forewarn.reporting.trend_chart import trend_chart  # Matplotlib is slow to import

                nightly.charts[item.id] = trend_chart(
                    details.trend, details.since, nightly.zone, simulated=nightly.simulated
                )


def _add_model_card(plant: Plant, registry: RegistryReader, model: ModelReport, version: int) -> None:
    """Charts are copied for a model's first challenger, and for one that a person may want to look at."""
    folder = plant.reports / "models" / model.name / str(version)
    if not (folder / MODEL_CARD_FILE).exists():
        files = registry.read(f"the report of {model.name}", lambda each: each.files(model.name, version, "report"))
        if not files or MODEL_CARD_FILE not in files:
            return
        card = files.pop(MODEL_CARD_FILE)
        if model.gate_result.decision in _WORTH_CHARTS or not any(folder.parent.glob(f"*/{MODEL_CARD_FILE}")):
            for name, content in files.items():
                write_atomically(folder / name, content)
        write_atomically(folder / MODEL_CARD_FILE, card)  # last, since it says that the folder is complete
    model.model_card = ModelCard.model_validate_json((folder / MODEL_CARD_FILE).read_bytes())
    model.charts = [path.relative_to(plant.reports).as_posix() for path in sorted(folder.glob("*.png"))]


def _add_timeline(plant: Plant, machine: MachineReport) -> None:
    timelines = {
        model.name.partition(".")[2]: model.model_card.timeline
        for model in machine.models
        if model.charts and model.model_card and model.model_card.timeline
    }
    if not timelines:
        return
    name = f"timelines/{machine.name}/{short_hash([(each.name, each.challenger) for each in machine.models])}.png"
    if not (plant.reports / name).exists():
        from forewarn.reporting import model_charts

        chart = model_charts.timelines(timelines, plant.config.zone, simulated=plant.config.simulated)
        write_atomically(plant.reports / name, chart)
    machine.timeline = name
