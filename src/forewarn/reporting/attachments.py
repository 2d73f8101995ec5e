"""The challengers' charts and tables, copied from the registry to where the report page can show them."""

import logging

from forewarn.hashing import short_hash
from forewarn.plant import Plant
from forewarn.reporting.model_card import MODEL_CARD_FILE, ModelCard
from forewarn.reporting.nightly_report import MachineReport, ModelReport, NightlyReport
from forewarn.stores import registry_of
from forewarn_edge.files import write_atomically

logger = logging.getLogger(__name__)


def add_attachments(plant: Plant, nightly: NightlyReport) -> None:
    try:
        for machine in nightly.machines:
            for model in machine.models:
                if model.challenger:
                    _add_model_card(plant, model, model.challenger)
            _add_timeline(plant, machine)
    except Exception as error:  # the email must go out, above all when the registry is down
        logger.warning("The report lacks some charts: %s", error)


def _add_model_card(plant: Plant, model: ModelReport, version: int) -> None:
    folder = plant.reports / "models" / model.name / str(version)
    if not (folder / MODEL_CARD_FILE).exists():
        files = registry_of(plant).files(model.name, version, "report")
        for name in sorted(files, key=lambda name: name == MODEL_CARD_FILE):
            write_atomically(folder / name, files[name])
    model.model_card = ModelCard.model_validate_json((folder / MODEL_CARD_FILE).read_bytes())
    model.charts = [path.relative_to(plant.reports).as_posix() for path in sorted(folder.glob("*.png"))]


def _add_timeline(plant: Plant, machine: MachineReport) -> None:
    timelines = {
        model.name.partition(".")[2]: model.model_card.timeline
        for model in machine.models
        if model.model_card and model.model_card.timeline
    }
    if timelines:
        name = f"timelines/{machine.name}/{short_hash([(each.name, each.challenger) for each in machine.models])}.png"
        if not (plant.reports / name).exists():
            from forewarn.reporting import model_charts

            chart = model_charts.timelines(timelines, plant.config.zone, simulated=plant.config.simulated)
            write_atomically(plant.reports / name, chart)
        machine.timeline = name
