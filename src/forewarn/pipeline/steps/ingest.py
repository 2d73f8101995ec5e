"""The first step: copy a machine's new and changed files into the plant."""

from forewarn.config.machines import FileSource, feedback_log
from forewarn.data import limits
from forewarn.data.ingest.listing import Location
from forewarn.errors import BadFile
from forewarn.plant import Plant
from forewarn.results import IngestResult, Problem, RunState
from forewarn.stores import archive_of


def run(plant: Plant, night: RunState, machine: str) -> RunState:
    with plant.lock(f"machine {machine}"):
        archive, ingested = archive_of(plant, machine), IngestResult()
        locations = [Location(source.url, plant.root) for source in sources_of(plant, machine)]
        listing = [(location, file) for location in locations for file in location.files(plant.own_folders)]
        archive.ledger.present = [file.name for _, file in listing]
        problems = []
        try:
            for location, file in listing:
                if archive.has(file.name, file.stamp):
                    continue
                try:
                    limits.check_size(file.size)
                    ingested.files += archive.keep(file.name, file.stamp, location.read(file))
                except BadFile as error:
                    problems.append(
                        Problem(
                            step="ingest",
                            machine=machine,
                            kind="file_set_aside",
                            subject=file.name,
                            message=f"{file.name} was set aside: {error}",
                        )
                    )
        finally:
            archive.save()
        return RunState(ingested={machine: ingested}, problems=problems)


def sources_of(plant: Plant, name: str) -> list[FileSource]:
    return [*plant.config.machine(name).files, feedback_log(name)]
