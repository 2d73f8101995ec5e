"""The record of every source file that a machine has sent, and of what became of it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from forewarn.documents import VersionedDocument
from forewarn_edge.grid import FAR_FUTURE


class Original(BaseModel):
    """One version of one source file. Its bytes are kept, so history outlives the source."""

    name: str
    stamp: str
    content: str


class FileValidation(BaseModel):
    """What became of an original under one config."""

    serial: int = 0
    refusal: str | None = None
    bad_readings: int = 0
    first_bad: str = ""
    line: int | None = None
    """Of the cause of the refusal, or of the first bad reading."""
    first: int = 0
    last: int = 0
    days: dict[int, int] = {}
    """Rows by day since 1970."""
    values: str = ""
    """A digest of the readings, without their times."""


class Ledger(VersionedDocument):
    format: Literal[1] = 1
    originals: list[Original] = []
    """In order of arrival."""
    present: list[str] = []
    """The names in the last listing."""
    verdicts: dict[str, FileValidation] = {}
    serial: int = 0
    """Counts the verdicts ever reached, so that a report knows which are news."""
    spellings: dict[str, str] = {}
    """The first spelling seen of each sensor, by its key."""

    def record(self, key: str, verdict: FileValidation) -> None:
        verdict.serial = self.serial = self.serial + 1
        self.verdicts[key] = verdict


@dataclass(frozen=True)
class Part:
    """An accepted original, or the side of it that a later version of the same file left standing."""

    key: str
    verdict: FileValidation
    before: int = FAR_FUTURE


def standing(accepted: Sequence[tuple[object, Part]]) -> list[Part]:
    """What is left of each part, given the later versions of its file.

    A new version replaces the old one. But a file that is overwritten with other hours, as `latest.csv`
    is, corrects nothing: the rows that it no longer covers stay.
    """
    later: dict[object, list[FileValidation]] = defaultdict(list)
    parts = []
    for file, part in reversed(accepted):
        before = min((_cut(part.verdict, new) for new in later[file]), default=FAR_FUTURE)
        if part.verdict.days and before > part.verdict.first:
            later[file].append(part.verdict)
            parts.append(Part(part.key, part.verdict, before))
    return parts[::-1]


def _cut(old: FileValidation, new: FileValidation) -> int:
    """The time from which a new version of a file replaces an old one."""
    if new.values == old.values:  # the same readings, with corrected times
        return old.first
    if new.last < old.first:
        return FAR_FUTURE
    return new.first if new.last >= old.last else old.first
