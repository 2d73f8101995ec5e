"""The first step: copy a machine's new and changed files into the plant."""

from forewarn.config.machines import Files
from forewarn.errors import BadFile
from forewarn.ingest import limits
from forewarn.ingest.listing import Location
from forewarn.outcomes import Arrivals
from forewarn.pipeline.feedback import feedback_log
from forewarn.plant import Plant
from forewarn.store.archive import Archive


def ingest(plant: Plant, machine: str) -> Arrivals:
    with plant.lock(f"machine {machine}"):
        archive, arrivals = archive_of(plant, machine), Arrivals()
        locations = [Location(source.url, plant.root) for source in sources_of(plant, machine)]
        listing = [(location, file) for location in locations for file in location.files(plant.own_folders)]
        archive.ledger.present = [file.name for _, file in listing]
        try:
            for location, file in listing:
                if archive.has(file.name, file.stamp):
                    continue
                try:
                    limits.check_size(file.size)
                    arrivals.files += archive.keep(file.name, file.stamp, location.read(file))
                except BadFile as error:
                    arrivals.problems.append(f"{file.name} was set aside: {error}")
        finally:
            archive.save()
        return arrivals


def archive_of(plant: Plant, machine: str) -> Archive:
    ledger = plant.repository / "ledgers" / f"{machine}.json"
    return Archive(ledger, f"{plant.remote}/originals/{machine}", plant.store / "cache" / machine)


def sources_of(plant: Plant, name: str) -> list[Files]:
    return [*plant.config.machine(name).files, feedback_log(name)]
