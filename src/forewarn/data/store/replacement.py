"""Which rows of a file's earlier versions a later version replaces. Rows that it does not speak of stay."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Self

from forewarn.data.store.ledger import FileValidation
from forewarn.data.store.spans import TimeSpan, clip, span_of_days, subtract, union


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

    def days_set_aside(self, every: int) -> dict[int, int]:
        """The number of rows in each day that was set aside, on a grid of `every` nanoseconds."""
        days = self.validation.days.items()
        return {day: rows for day, rows in days if not clip(self.stretches, span_of_days(day, day, every))}

    def split_after(self, base: FileValidation) -> tuple[Self, Self]:
        """The part that a shorter version of the file already had, and the rest."""
        cut_off = [] if base.cut_off_at is None else [(base.cut_off_at, base.cut_off_at)]
        earlier, later = copy(self), copy(self)
        later.spans = subtract(self.spans, subtract(base.stretches, cut_off))
        earlier.spans = subtract(self.spans, later.spans)
        return earlier, later


def apply_replacements(slices: Sequence[FileSlice], every: int) -> None:
    """Narrow the `spans` of each slice to what no later version of its file replaces. They are in order of arrival."""
    versions = defaultdict(list)
    for file_slice in slices:
        versions[file_slice.file].append(file_slice)
    for of_one_file in versions.values():
        in_use: list[FileSlice] = []
        for new in [version for version in _without_retimed(of_one_file) if version.stretches]:
            first, last = new.stretches[0][0], new.stretches[-1][1]
            overlapping = [old for old in in_use if old.spans and old.spans[0][0] <= last and old.spans[-1][1] >= first]
            incomplete = _incomplete_record(new, overlapping)
            for old in overlapping:
                old.spans = subtract(old.spans, subtract(_replaced(old, new, every), incomplete))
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


def _replaced(old: FileSlice, new: FileSlice, every: int) -> list[TimeSpan]:
    """The times at which the old version gives way whole. Elsewhere the new one overwrites only what it has."""
    before, after = old.validation, new.validation
    if new.set_aside or after.has_bad_rows or after.sensors_hash != before.sensors_hash:
        return []  # what it lacks was not deleted on purpose
    if _is_same_export(old, new):
        return [(new.stretches[0][0], new.stretches[-1][1])]
    # A rolling export deletes nothing. Days that it repeats in full are dropped only to save reading them twice.
    shared = range(min(after.days) + 1, min(max(before.days), max(after.days)))
    repeated = (day for day in shared if 0 < before.readings.get(day, 0) <= after.readings.get(day, 0))
    return union(span_of_days(day, day, every) for day in repeated)


def _is_same_export(old: FileSlice, new: FileSlice) -> bool:
    """Whether the same period was exported again, so that a row which is gone from its middle was deleted.

    The same start is not enough: an export may repeat an old setpoint, or an alarm that is still on.
    """
    if new.stretches[0][0] != old.stretches[0][0]:
        return False
    days, last_day = new.validation.days, max(new.validation.days)
    before = {day: rows for day, rows in old.validation.days.items() if day <= last_day}
    repeated = sum(min(rows, days.get(day, 0)) for day, rows in before.items())
    return max(before) in days and 2 * repeated > sum(before.values())


def _incomplete_record(new: FileSlice, earlier: list[FileSlice]) -> list[TimeSpan]:
    """The time of a last line that may have been cut in the middle of a number, if an earlier version has it whole."""
    time = new.validation.cut_off_at
    if time is not None and any(clip(old.spans, (time, time)) and old.validation.cut_off_at != time for old in earlier):
        return [(time, time)]
    return []
