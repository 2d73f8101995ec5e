"""The challengers' charts and tables, copied from the registry to where the report page can show them."""

import logging

from forewarn.files import digest as digest_of
from forewarn.pipeline.records import registry_of
from forewarn.plant import Plant
from forewarn.reports.digest import DOSSIER, Digest, Dossier, MachineNews, ModelNews
from forewarn_edge.files import write_atomically

logger = logging.getLogger(__name__)


def add_exhibits(plant: Plant, digest: Digest) -> None:
    try:
        for machine in digest.machines:
            for model in machine.models:
                if model.challenger:
                    _add_dossier(plant, model, model.challenger)
            _add_timeline(plant, machine)
    except Exception as error:  # the email must go out, above all when the registry is down
        logger.warning("The report lacks some charts: %s", error)


def _add_dossier(plant: Plant, model: ModelNews, version: int) -> None:
    folder = plant.reports / "models" / model.name / str(version)
    if not (folder / DOSSIER).exists():
        files = registry_of(plant).files(model.name, version, "report")
        for name in sorted(files, key=lambda name: name == DOSSIER):
            write_atomically(folder / name, files[name])
    model.dossier = Dossier.model_validate_json((folder / DOSSIER).read_bytes())
    model.charts = [path.relative_to(plant.reports).as_posix() for path in sorted(folder.glob("*.png"))]


def _add_timeline(plant: Plant, machine: MachineNews) -> None:
    timelines = {
        model.name.partition(".")[2]: model.dossier.timeline
        for model in machine.models
        if model.dossier and model.dossier.timeline
    }
    if timelines:
        name = f"timelines/{machine.name}/{digest_of([(each.name, each.challenger) for each in machine.models])}.png"
        if not (plant.reports / name).exists():
            from forewarn.reports import charts

            chart = charts.timelines(timelines, plant.config.zone, simulated=plant.config.simulated)
            write_atomically(plant.reports / name, chart)
        machine.timeline = name
