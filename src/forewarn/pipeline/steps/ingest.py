"""The ingest step: copy a machine's new and changed files, and its databases' new rows, into the archive."""

import io
from datetime import datetime, time

from forewarn.config.machines import FileSource, MaintenanceLog
from forewarn.data import limits
from forewarn.data.ingest.database import BEGINNING, DatabaseLocation
from forewarn.data.ingest.listing import Location
from forewarn.data.inputs import location_of, sources_of
from forewarn.data.store.archive import Archive
from forewarn.errors import BadFile
from forewarn.hashing import short_hash
from forewarn.plant import Plant
from forewarn.results import IngestResult, Problem, RunState
from forewarn.stores import archive_of, follow_remote
from forewarn.times import DAY, to_datetime
from forewarn_edge.zones import parse_zone

_UNFINISHED = "unfinished"


def run(plant: Plant, night: RunState, machine: str) -> RunState:
    """Ingest one machine. If a source fails, the others are still ingested before the step fails."""
    follow_remote(plant)
    found = RunState(ingested={machine: IngestResult()})
    with plant.lock(f"machine {machine}"):
        archive, errors = archive_of(plant, machine), []
        try:
            for role, source in sources_of(plant, machine).items():
                location = location_of(plant, role, source.url)
                try:
                    if isinstance(location, DatabaseLocation):
                        found.ingested[machine].files += _fetch_rows(plant, source, location, archive)
                    else:
                        _copy_files(plant, machine, location, archive, found)
                except Exception as error:  # raised below
                    errors.append(error)
        finally:
            archive.save()
    if errors:
        raise errors[0]
    return found


def _copy_files(plant: Plant, machine: str, location: Location, archive: Archive, found: RunState) -> None:
    files = location.files(plant.own_folders)
    _set_present(archive, location, [file.name for file in files])
    for file in files:
        if archive.is_current(file.name, file.stamp):
            continue
        try:
            limits.check_size(file.size)
            with location.open(file) as content:
                found.ingested[machine].files += archive.add(file.name, file.stamp, content)
        except BadFile as error:
            problem = Problem(
                step="ingest",
                machine=machine,
                kind="file_set_aside",
                subject=file.name,
                message=f"{file.name} was set aside: {error}",
                advice="Mend that at the source, or remove the file. Every night tries it again.",
            )
            found.problems.append(problem)


def _fetch_rows(plant: Plant, source: FileSource, location: DatabaseLocation, archive: Archive) -> int:
    """Archive the rows since the last whole fetch with this query. Returns how many files are new."""
    assert source.query is not None
    stamp, new_files, names = short_hash(source.query), 0, []
    for name, content in location.fetch(source.query, _since(plant, source, location, archive, stamp)):
        new_files += archive.add(name, _UNFINISHED, io.BytesIO(content))
        names.append(name)
    # Rows may come in any order, so only a fetch that has ended says how far the archive reaches.
    newest = {version.name: version for version in archive.ledger.versions}
    for name in names:
        newest[name].stamp = stamp
    _set_present(archive, location, names)
    return new_files


def _since(plant: Plant, source: FileSource, location: Location, archive: Archive, stamp: str) -> datetime:
    """The local midnight before the newest archived row less `look_back`. A new query starts from the beginning."""
    arrivals: dict[str, int] = {}
    for version in archive.ledger.versions:
        if not location.covers(version.name) or version.stamp == _UNFINISHED:
            continue
        if version.stamp != stamp:
            arrivals.clear()
        elif not version.forgotten:
            arrivals[version.id] = version.arrived
    ends = [
        last
        for result in archive.ledger.validations.values()
        for _, last in result.stretches
        if result.version_id in arrivals and last < arrivals[result.version_id] + DAY  # not from a wrong clock
    ]
    if not ends or isinstance(source, MaintenanceLog):  # each version of that log replaces the last one whole
        return BEGINNING
    newest = to_datetime(max(ends)).astimezone(parse_zone(source.timezone or plant.config.timezone))
    return datetime.combine((newest - source.look_back).date(), time())


def _set_present(archive: Archive, location: Location, names: list[str]) -> None:
    others = (name for name in archive.ledger.present if not location.covers(name))
    archive.ledger.present = sorted({*others, *names})
