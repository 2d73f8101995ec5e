"""The ingest step: copy a machine's new and changed files into the archive."""

from forewarn.data import limits
from forewarn.data.ingest.listing import Location
from forewarn.data.inputs import sources_of
from forewarn.data.store.archive import Archive
from forewarn.errors import BadFile
from forewarn.plant import Plant
from forewarn.results import IngestResult, Problem, RunState
from forewarn.stores import archive_of, follow_remote


def run(plant: Plant, night: RunState, machine: str) -> RunState:
    """Ingest one machine. If a source fails, the others are still ingested before the step fails."""
    follow_remote(plant)
    found = RunState(ingested={machine: IngestResult()})
    with plant.lock(f"machine {machine}"):
        archive = archive_of(plant, machine)
        locations = [Location(source.url, plant.root) for source in sources_of(plant, machine)]
        errors = []
        try:
            for location in locations:
                try:
                    _ingest(plant, machine, location, archive, found)
                except Exception as error:  # raised below
                    errors.append(error)
        finally:
            archive.save()
    if errors:
        raise errors[0]
    return found


def _ingest(plant: Plant, machine: str, location: Location, archive: Archive, found: RunState) -> None:
    files, ledger = location.files(plant.own_folders), archive.ledger
    ledger.present = sorted(
        {name for name in ledger.present if not location.covers(name)} | {file.name for file in files}
    )
    for file in files:
        if archive.is_current(file.name, file.stamp):
            continue
        try:
            limits.check_size(file.size)
            with location.open(file) as content:
                found.ingested[machine].files += archive.add(file.name, file.stamp, content)
        except BadFile as error:
            message = f"{file.name} was set aside: {error}"
            found.problems.append(
                Problem(step="ingest", machine=machine, kind="file_set_aside", subject=file.name, message=message)
            )
