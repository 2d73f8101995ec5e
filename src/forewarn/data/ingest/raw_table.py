"""A file's table, with the line that each row came from."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import takewhile
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from forewarn.config import name_key
from forewarn.data.readings import DataIssue
from forewarn.errors import BadFile, suggest
from forewarn_edge.grid import Ints, Mask

TIME_NAME = re.compile(r"(?i)time|date|zeit|datum|fecha|hora")
DATE = re.compile(r"\s*\d{1,4}[./-](\d\d?|[^\W\d]{3,4})[./-]\d{1,4}\b|\s*\d{4}-\d\d-\d\dT")
_DATE_OR_SUFFIX = re.compile(
    r"[\W_]*(?<![^\W_])((19|20)\d\d[\W_]?(0[1-9]|1[0-2])|\d\d[\W_]\d\d[\W_](19|20)\d\d)([\W_T]?\d\d)*(?![^\W_])[_-]*"
    r"|(\.(csv|tsv|txt|json|jsonl|ndjson|parquet|pq|xlsx|xlsm|gz|bz2|xz|zip))+$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class RawTable:
    """A file, or a piece of a large one, with its cells not yet read as times or numbers."""

    table: pa.Table
    lines: Ints
    """The line of the file that each row is on."""
    errors: list[DataIssue] = field(default_factory=list)
    ends_mid_line: bool = False
    """Whether its last line has no line end, so that it may have been cut off."""

    def find(self, name: str, key: str) -> str:
        """The file's spelling of the column that a config key names."""
        names = self.table.column_names
        for spelled in sorted(names, key=lambda spelled: spelled != name):
            if name_key(spelled) == name_key(name):
                return spelled
        raise no_column(name, key, names)

    def take(self, rows: Ints) -> "RawTable":
        """Only these rows, in this order."""
        return replace(self, table=self.table.take(rows), lines=self.lines[rows])

    def without(self, columns: str | list[str]) -> "RawTable":
        """All but these columns."""
        return replace(self, table=self.table.drop_columns(columns))

    def with_column(self, name: str, cells: pa.ChunkedArray) -> "RawTable":
        """With other cells in one of its columns."""
        return replace(self, table=self.table.set_column(self.table.column_names.index(name), name, cells))


def with_value_named_after_file(raw: RawTable, file: str, url: str = "") -> RawTable:
    """One file per sensor: a lone column of values takes the file's name, less its suffix and any date.

    If nothing is left of that, it takes the name of the file's folder, unless the source's `url` names that folder.
    """
    values = [name for name in raw.table.column_names if re.fullmatch(r"(?i)value\s*([(\[].*)?", name)]
    if len(values) != 1:
        return raw
    *folders, name = re.sub(r"(20\d\d)/(\d\d)/(\d\d)\b", r"\1-\2-\3", file).split("/")
    sensor = _DATE_OR_SUFFIX.sub("", name)
    if re.fullmatch(r"(?i)|data|export|part-.*", sensor):
        below = takewhile(lambda folder: folder not in url.split("/"), reversed(folders))
        names = (_DATE_OR_SUFFIX.sub("", folder.rpartition("=")[2]) for folder in below)
        sensor = next((each for each in names if re.search(r"[^\W\d]", each)), sensor)
    return replace(raw, table=raw.table.rename_columns({values[0]: sensor or values[0]}))


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column as text, with an empty string for null."""
    text = column if pa.types.is_string(column.type) else column.cast(pa.string())
    return text.fill_null("") if text.null_count else text


def distinct(column: pa.ChunkedArray) -> tuple[list[str], Ints]:
    """The distinct texts of a column, and the position of each cell's among them."""
    encoded = as_text(column).combine_chunks().dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def map_texts(column: pa.ChunkedArray, recode: Callable[[str], str]) -> pa.Array:
    """Apply a function to each distinct text of a column."""
    texts, which = distinct(column)
    return pa.array(map(recode, texts), pa.string()).take(which)


def matches(column: pa.ChunkedArray, pattern: str) -> Mask:
    """Which cells, as text, match a regular expression in full."""
    return pc.match_substring_regex(as_text(column), f"^(?:{pattern})$").to_numpy()


def folder_values(path: str) -> dict[str, str]:
    """What the folders of a path such as `machine=a/day.csv` say, by name."""
    return {name: unquote(value) for name, value in re.findall(r"([^/=]+)=([^/]*)/", path)}


def no_column(name: str, key: str, names: Iterable[str]) -> BadFile:
    """The refusal of a file that lacks the column which the config key `key` names."""
    printable = [name[:40] for name in names if name and name.isprintable()]
    if not printable:
        return BadFile(f"it is no table with a column `{name}`.")
    return BadFile(f"it has no column `{name}`. {suggest(name, printable)} Set `{key}` on its source.")
