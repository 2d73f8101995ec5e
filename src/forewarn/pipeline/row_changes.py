"""Saying how many stored rows were removed or overwritten since the last report, and why."""

import logging
from shlex import quote

from forewarn.data.store.changes import RowChanges, changes_since
from forewarn.data.store.ledger import FileVersion
from forewarn.data.store.partitions import PartitionIndex
from forewarn.data.store.spans import clip
from forewarn.errors import ForewarnError
from forewarn.pipeline.file_problems import FileProblems
from forewarn.results import Problem
from forewarn.stores import clean_folder, open_snapshot
from forewarn.times import format_duration, format_time
from forewarn.wording import counted, listed

logger = logging.getLogger(__name__)
USUAL_SHARE = 0.1
"""New files may overwrite this share of their own number of rows, as late corrections do, without needing a person."""


def report_row_changes(files: FileProblems, index: PartitionIndex, snapshot_id: str) -> tuple[list[Problem], list[str]]:
    """The changes since a snapshot, either as a problem or as a sentence that needs no action."""
    table, plant = files.table, files.table.plant
    earlier = open_snapshot(plant, snapshot_id)
    try:
        before = earlier.contents(table.name)
        if before.rows and before.every != index.every:
            return [], [
                f"`every` has changed from {format_duration(before.every)} to {format_duration(index.every)}, so "
                f"{counted(before.rows, 'stored row')} were rebuilt from the archive. There are now {index.rows:,}."
            ]
        changes = changes_since(earlier, table.name, clean_folder(plant, table.name), index, table.machine.spelled)
    except ForewarnError as error:  # the snapshot step mends the remote, or says why it cannot
        logger.warning("Changed rows of %s cannot be counted: %s", table.name, error)
        return [], []
    if changes.span is None:
        return [], []
    touched = [version for version in table.ledger.versions if version.serial > files.reported_serial]
    forgotten = [version for version in touched if version.forgotten]
    arrivals = _arrivals_that_overlap(files, changes)
    config_changed = table.ledger.config_serial > files.reported_serial
    causes = []
    if arrivals:
        causes.append(f"{listed([version.name for version in arrivals])} arrived")
    if forgotten:
        causes.append(f"Forewarn was told to forget {listed([version.name for version in forgotten])}")
    if config_changed:
        causes.append("the config changed")
    first, last = (format_time(time, plant.config.zone) for time in changes.span)
    reason = " and ".join(causes) or "files were set aside, in whole or in part"
    message = f"{_counts(changes)}, from {first} to {last}, because {reason}."
    if causes and not _needs_a_person(changes, files, bool(arrivals), config_changed):
        return [], [message]
    if arrivals and not config_changed:
        advice = f"If that file is wrong, run {files.forget_command(arrivals[-1])} to get the earlier rows back."
    else:
        advice = f"Undo the cause to get them back. `forewarn files {quote(table.name)}` shows each file."
    return [files.problem("rows_changed", "", message, advice, once=True)], []


def _arrivals_that_overlap(files: FileProblems, changes: RowChanges) -> list[FileVersion]:
    """The new versions that can have caused the changes: those in the changed span, or else those that replace one."""
    assert changes.span is not None
    new = [(file, piece) for file, piece in files.slices if file.version.serial > files.reported_serial]
    margin = files.table.machine.step
    overlapping = [
        file.version for file, piece in new if clip(piece.spans, (changes.span[0] - margin, changes.span[1]))
    ]
    replaced = {file.file for file, piece in files.slices if piece.spans != piece.stretches}
    return overlapping or [file.version for file, _ in new if file.file in replaced]


def _needs_a_person(changes: RowChanges, files: FileProblems, by_arrival: bool, by_config: bool) -> bool:
    """Whoever forgets a file, or changes how readings are cleaned, expects the result. One log entry is an edit."""
    if changes.removed or changes.alarms_removed or changes.entries_removed > 1:
        return by_arrival or by_config
    new_rows = sum(sum(result.days.values()) for _, result in files.newly_read)
    return by_arrival and not by_config and changes.overwritten > max(10, USUAL_SHARE * new_rows)


def _counts(changes: RowChanges) -> str:
    counts = [
        (changes.removed, "stored row", "removed"),
        (changes.overwritten, "stored row", "overwritten"),
        (changes.alarms_removed, "logged alarm", "removed"),
        (changes.entries_removed, "maintenance record", "removed"),
    ]
    return " and ".join(
        f"{counted(count, noun)} {'was' if count == 1 else 'were'} {verb}" for count, noun, verb in counts if count
    )
