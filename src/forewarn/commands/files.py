"""`forewarn files` and `forewarn forget`: what was taken in, and taking it out again."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Literal

from forewarn.data.clean_table import CleanTable
from forewarn.data.store.ledger import FileVersion
from forewarn.data.store.replacement import FileSlice
from forewarn.errors import UsageError, suggest
from forewarn.plant import Plant
from forewarn.stores import archive_of, follow_remote
from forewarn.wording import counted, listed

Status = Literal["in_use", "partly_in_use", "replaced", "set_aside", "forgotten", "unused", "not_read"]


@dataclass(frozen=True)
class FileStatus:
    """What became of one version of a file. Times are in nanoseconds since 1970."""

    id: str
    name: str
    arrived: int
    status: Status
    rows: int | None = None
    first: int | None = None
    last: int | None = None
    note: str = ""


def list_files(plant: Plant, machine: str) -> list[FileStatus]:
    """Every version of every file that a machine has sent, in order of arrival. Nothing is read or changed."""
    plant.config.machine(machine)
    table = CleanTable(plant, machine, archive_of(plant, machine))
    slices = {id(file.version): file_slice for file, file_slice in table.slices()}
    needed = {id(file.version): table.validation(file) for file in table.needed()}
    matched = {file.version.name for file in table.inputs}

    def status_of(version: FileVersion) -> FileStatus:
        known = version.id, version.name, version.arrived
        if version.forgotten:
            return FileStatus(*known, "forgotten")
        if version.name not in matched:
            return FileStatus(*known, "unused", note="No `url` matches it.")
        if id(version) in slices:
            return _accepted(version, slices[id(version)])
        if id(version) not in needed:
            return FileStatus(*known, "replaced", note="A later version starts with all of it.")
        if result := needed[id(version)]:
            place = f"Line {result.line}: " if result.line else ""
            return FileStatus(*known, "set_aside", note=f"{place}{result.refusal}")
        lost = not table.archive.is_stored(version)
        return FileStatus(*known, "not_read", note="The archive has lost it." if lost else "Run `forewarn ingest`.")

    return [status_of(version) for version in table.ledger.versions]


def forget(plant: Plant, machine: str, file: str, undo: bool = False, with_earlier: bool = False) -> list[FileVersion]:
    """Mark the versions that `file` names as forgotten or, with `undo`, as wanted again. Returns them.

    `with_earlier` adds the versions that they have grown from. Their bytes stay in the archive.
    The clean table follows at the next validation.
    """
    plant.config.machine(machine)
    follow_remote(plant)
    with plant.lock(f"machine {machine}"):
        archive = archive_of(plant, machine)
        ledger = archive.ledger
        versions = _named(plant, machine, ledger.versions, file)
        if with_earlier:
            bases = {(each.name, content) for each in versions for content in archive.earlier_contents(each)}
            earlier = ledger.versions[: ledger.versions.index(versions[-1])]
            versions = [
                each for each in earlier if (each.name, each.content) in bases and each not in versions
            ] + versions
        for version in versions:
            version.forgotten, version.serial = not undo, ledger.next_serial()
        if undo:  # so that a file which was set aside for killing a run is tried again
            ids = {version.id for version in versions}
            ledger.validations = {key: each for key, each in ledger.validations.items() if each.version_id not in ids}
        archive.save()
        return versions


def _named(plant: Plant, machine: str, versions: list[FileVersion], file: str) -> list[FileVersion]:
    """The versions with this id, name or path, or else with this last part of a name, or else those that match it."""
    path = Path(file).absolute().as_posix()
    spellings = {file, path, path.removeprefix(f"{plant.root.as_posix()}/")}
    if exact := [version for version in versions if version.id == file or version.name in spellings]:
        return exact
    same_ending = [version for version in versions if PurePosixPath(version.name).name == file]
    if len(names := {version.name for version in same_ending}) > 1:
        raise UsageError(f"`{file}` could mean {listed(sorted(names))}. Give the whole name.")
    if found := same_ending or [version for version in versions if fnmatchcase(version.name, file)]:
        return found
    raise UsageError(f"{machine} has no file `{file}`. {suggest(file, [version.name for version in versions])}")


def _accepted(version: FileVersion, file_slice: FileSlice) -> FileStatus:
    result, notes = file_slice.validation, []
    status: Status = "in_use"
    if not result.stretches:
        notes.append("It has no rows for this machine.")
    elif file_slice.spans != result.stretches:
        status = "partly_in_use" if file_slice.spans else "replaced" if file_slice.stretches else "set_aside"
    if file_slice.set_aside:
        notes.append("Rows at times that cannot be right were set aside.")
    if result.bad_readings:
        notes.append(f"It has {counted(result.bad_readings, 'bad reading')}.")
    first, last = (result.stretches[0][0], result.stretches[-1][1]) if result.stretches else (None, None)
    rows = sum(result.days.values())
    return FileStatus(version.id, version.name, version.arrived, status, rows, first, last, " ".join(notes))
