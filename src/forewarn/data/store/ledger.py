"""The record of every source file that a machine has sent, and of how each was read."""

import time
from collections import Counter
from typing import Any, Literal

from pydantic import BaseModel, Field, model_validator

from forewarn.data.store.spans import TimeSpan
from forewarn.documents import VersionedDocument
from forewarn.hashing import short_hash


class FileVersion(BaseModel):
    """One version of one source file. It is never taken out of the ledger, and its bytes are never deleted."""

    name: str
    stamp: str
    """What the source's listing said of the file. It is fetched again when this changes."""
    content: str
    """A hash of its bytes."""
    size: int | None = None
    extends: str | None = None
    """The `content` of the version before, if this one only adds bytes to the end of it."""
    arrived: int = Field(default_factory=time.time_ns)
    serial: int = 0
    """The ledger's serial number when it arrived, or when it was last forgotten or put back."""
    forgotten: bool = False
    damaged: bool = False
    """Whether its archived bytes failed their check when they were last read."""

    @property
    def id(self) -> str:
        """A short name for this version, for people to type."""
        return short_hash(self.name, self.content)[:8]


class FileValidation(BaseModel):
    """What one version of a file holds under one config, or why it was set aside."""

    version_id: str = ""
    serial: int = 0
    refusal: str | None = None
    line: int | None = None
    """The line of the refusal's cause, or of the first bad reading."""
    bad_readings: int = 0
    first_bad: str = ""
    has_bad_rows: bool = False
    """Whether whole rows were left out, and not only single readings."""
    failures: list[str] = []
    """A sentence on each sensor that lost many readings, and on each of the user's expectations that failed."""
    text_columns: list[str] = []
    pieces: int = 0
    sensors: int = 0
    """How many sensors have a reading."""
    sensors_hash: str = ""
    """A hash of their names."""
    days: dict[int, int] = {}
    """The number of rows, by day since 1970."""
    readings: dict[int, int] = {}
    """The number of readings that have a value, by day."""
    stretches: list[TimeSpan] = []
    """The times that it covers without a gap."""
    cut_off_at: int | None = None
    """The time of its last record, if that line has no end."""
    values_hash: str = ""
    """A hash of the readings without their times. Empty if equal readings would prove nothing."""


class Ledger(VersionedDocument):
    """One machine's files."""

    format: Literal[2] = 2
    versions: list[FileVersion] = []
    """In order of arrival."""
    present: list[str] = []
    """The names in the last listing."""
    validations: dict[str, FileValidation] = {}
    """By a key that changes with the file and with the config."""
    serial: int = 0
    """Goes up with every change, so that a report can tell what is new since the last one."""
    config_hash: str = ""
    config_serial: int = 0
    """The serial number at which the config last changed in a way that affects the clean table."""
    spellings: dict[str, str] = {}
    """The first spelling seen of each sensor, by its `name_key`."""
    renamed: bool = False
    """Set on the remote's copy under a machine's former name, so that a new machine of that name starts empty."""
    units: dict[str, str] = {}
    """The first unit seen after each sensor's values, by its `name_key`."""

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, stored: Any) -> Any:
        """Format 1 kept less about each file's rows, so its files are read again from the archive."""
        if isinstance(stored, dict) and stored.get("format") == 1:
            return stored | {"format": 2, "versions": stored.get("originals", [])}
        return stored

    def next_serial(self) -> int:
        """Count one more change."""
        self.serial += 1
        return self.serial

    def put_after(self, other: "Ledger") -> None:
        """Put another ledger's versions before these. Of a version that both have, the later state is kept."""
        versions = _by_occurrence(other.versions)
        for key, version in _by_occurrence(self.versions).items():
            versions[key] = max(version, versions.get(key, version), key=lambda each: each.serial)
        self.versions = list(versions.values())
        self.serial = max([self.serial, other.serial, *(version.serial for version in self.versions)])
        self.spellings = self.spellings | other.spellings
        self.units = self.units | other.units

    def record(self, key: str, validation: FileValidation) -> None:
        """Keep the result of reading a file."""
        validation.serial = self.next_serial()
        self.validations[key] = validation

    def note_config(self, config_hash: str) -> None:
        """Remember the config that the clean table is built with, and when it changed."""
        if self.config_hash not in ("", config_hash):
            self.config_serial = self.next_serial()
        self.config_hash = config_hash


def _by_occurrence(versions: list[FileVersion]) -> dict[tuple[str, int], FileVersion]:
    """A file can go back to what it held before, so an id alone may stand for several versions."""
    seen: Counter[str] = Counter()
    found = {}
    for version in versions:
        seen[version.id] += 1
        found[version.id, seen[version.id]] = version
    return found
