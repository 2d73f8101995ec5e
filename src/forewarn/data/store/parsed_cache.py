"""Each archived file's rows under today's config, so that a file is parsed only once."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import pyarrow as pa

from forewarn.data.readings import LABEL_RECORDS
from forewarn.data.store.ledger import FileValidation
from forewarn.data.store.parquet import RowGroup, row_groups, write_row_groups
from forewarn.data.store.spans import TimeSpan
from forewarn_edge.files import atomic_writer

_GROUP_ROWS = 2**16


@dataclass(frozen=True)
class ParsedFile:
    """The cached rows and label records of one file. Their times are those of the records, not yet rounded up."""

    schemas: list[pa.Schema]
    row_groups: list[RowGroup]
    label_groups: list[RowGroup]

    def rows(self, spans: list[TimeSpan]) -> list[pa.Table]:
        """Its rows within the spans."""
        return _read(self.row_groups, spans)

    def label_records(self, spans: list[TimeSpan]) -> pa.Table:
        """Its label records within the spans."""
        return pa.concat_tables([LABEL_RECORDS.empty_table(), *_read(self.label_groups, spans)])


class ParsedCache:
    """A folder with two Parquet files for each piece of each file. It is made again if it is lost."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.open = lru_cache(maxsize=4)(self._open)  # one file often spans many days

    def has(self, key: str, validation: FileValidation) -> bool:
        """Whether every piece of a file is here."""
        return all(name in self._names for piece in range(validation.pieces) for name in _names(key, piece))

    def write(self, key: str, piece: int, schema: pa.Schema, rows: Iterable[pa.Table], label_records: pa.Table) -> None:
        """Keep one piece of a file."""
        contents = [(schema, rows), (LABEL_RECORDS, [label_records.sort_by("time")])]
        for name, (fields, tables) in zip(_names(key, piece), contents, strict=True):
            with atomic_writer(self.folder / name) as file:
                write_row_groups(file, fields, tables, _GROUP_ROWS)
            self._names.add(name)

    def keep_only(self, keys: Collection[str]) -> None:
        """Delete the files of all other keys."""
        self.open.cache_clear()
        for name in [name for name in self._names if name.partition(".")[0] not in keys]:
            (self.folder / name).unlink(missing_ok=True)
            self._names.remove(name)

    def _open(self, key: str, pieces: int) -> ParsedFile:
        parsed = ParsedFile([], [], [])
        for piece in range(pieces):
            rows, label_records = (self.folder / name for name in _names(key, piece))
            schema, groups = row_groups(rows)
            parsed.schemas.append(schema)
            parsed.row_groups.extend(groups)
            parsed.label_groups.extend(row_groups(label_records)[1])
        return parsed

    @cached_property
    def _names(self) -> set[str]:
        return {path.name for pattern in ("*.rows", "*.marks", ".*") for path in self.folder.glob(pattern)}


def _names(key: str, piece: int) -> tuple[str, str]:
    return f"{key}.{piece}.rows", f"{key}.{piece}.marks"


def _read(groups: list[RowGroup], spans: list[TimeSpan]) -> list[pa.Table]:
    tables = []
    for group in groups:
        if wanted := [span for span in spans if span[0] <= group.last and span[1] >= group.first]:
            tables += group.read(wanted)
    return tables
