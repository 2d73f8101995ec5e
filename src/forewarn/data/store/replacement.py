"""Which rows of a file's earlier versions a later version replaces. Rows that it does not speak of stay."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from forewarn.data.store.ledger import FileValidation
from forewarn.data.store.spans import TimeSpan, clip, span_of_days, subtract


@dataclass
class FileSlice:
    """The times at which one version of a file is in use."""

    key: str
    file: Hashable
    """The same for all versions of the file."""
    validation: FileValidation
    set_aside: list[TimeSpan] = field(default_factory=list)
    """The times at which its clock was wrong."""

    def __post_init__(self) -> None:
        self.stretches = subtract(self.validation.stretches, self.set_aside)
        """What it covers."""
        self.spans = self.stretches
        """What is left of that after later versions."""

    def rows_set_aside(self, every: int) -> int:
        """The number of rows in the days that were set aside, on a grid of `every` nanoseconds."""
        days = self.validation.days.items()
        return sum(rows for day, rows in days if not clip(self.stretches, span_of_days(day, day, every)))


def apply_replacements(slices: Sequence[FileSlice]) -> None:
    """Narrow the `spans` of each slice to what no later version of its file replaces. They are in order of arrival."""
    versions = defaultdict(list)
    for file_slice in slices:
        if file_slice.stretches:
            versions[file_slice.file].append(file_slice)
    for of_one_file in versions.values():
        in_use: list[FileSlice] = []
        for new in _without_retimed(of_one_file):
            first, last = new.stretches[0][0], new.stretches[-1][1]
            overlapping = [old for old in in_use if old.spans and old.spans[0][0] <= last and old.spans[-1][1] >= first]
            incomplete = _incomplete_record(new, overlapping)
            for old in overlapping:
                old.spans = subtract(old.spans, subtract(_replaced(old, new), incomplete))
            new.spans = subtract(new.spans, incomplete)
            in_use.append(new)


def _without_retimed(versions: list[FileSlice]) -> list[FileSlice]:
    """Drop each version whose very readings came again later, since only its times can have been corrected."""
    later_hashes: set[str] = set()
    kept = []
    for version in reversed(versions):
        values_hash = version.validation.values_hash
        if values_hash in later_hashes:
            version.spans = []
        else:
            kept.append(version)
        if values_hash and not version.set_aside:
            later_hashes.add(values_hash)
    return kept[::-1]


def _replaced(old: FileSlice, new: FileSlice) -> list[TimeSpan]:
    """The times at which the old version gives way to the new one. They never reach past the new one's ends."""
    if new.set_aside or new.validation.has_bad_rows or new.validation.sensors < old.validation.sensors:
        return []  # what it lacks was not deleted on purpose, so it only overwrites, like a file of another name
    # Where the same period was exported again, a row that is gone from the middle was deleted.
    starts, end = {first for first, _ in new.stretches}, new.stretches[-1][1]
    return new.stretches + [(first, min(last, end)) for first, last in old.stretches if first in starts]


def _incomplete_record(new: FileSlice, earlier: list[FileSlice]) -> list[TimeSpan]:
    """The time of a last line that may have been cut in the middle of a number, if an earlier version has it whole."""
    time = new.validation.cut_off_at
    if time is not None and any(clip(old.spans, (time, time)) and old.validation.cut_off_at != time for old in earlier):
        return [(time, time)]
    return []
