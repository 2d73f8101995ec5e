"""CSV and its kin: finding the header and the delimiter, and reading every cell as text."""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from forewarn.config import name_key
from forewarn.config.machines import FileSource
from forewarn.data import limits
from forewarn.data.ingest.raw_table import RawTable, no_column
from forewarn.data.ingest.text import text_pieces
from forewarn.data.readings import DataIssue
from forewarn.errors import BadFile

HEADER_WITHIN = 100
"""Lines of title and notes that may stand above the header."""
ANY_HEADER = "*"
"""As the time column: not known yet."""


@dataclass(frozen=True)
class _Layout:
    """The columns of a delimited file."""

    delimiter: str
    names: list[str]
    width: int
    """The number of cells in a row. A trailing separator makes it differ from the number of names."""
    header_line: int

    def mismatch(self) -> BadFile:
        cause = f"the header has {len(self.names)} columns, but the rows have {self.width}."
        return BadFile(cause, self.header_line + 1)


def read_delimited(text: TextIO, source: FileSource) -> Iterator[RawTable]:
    """The rows below the header, in pieces, with every cell as text."""
    layout = _layout(list(islice(io.StringIO(text.read(2**20), newline=""), 2 * HEADER_WITHIN)), source)
    text.seek(0)
    for _ in range(layout.header_line):
        text.readline()
    next_line, has_rows = layout.header_line + 1, False
    for body in text_pieces(text, quote='"'):
        table, ragged = _parse(body, layout.delimiter, layout.width)
        if not body.isspace():
            has_rows = True
            yield _raw_table(body, table, ragged, layout, next_line)
        next_line += len(table) + len(ragged)
    if not has_rows:
        raise BadFile("it has a header but no rows.")


def _layout(head: Sequence[str], source: FileSource) -> _Layout:
    above, delimiter, names = _header(head, source)
    widths = Counter(len(cells) for line in head[above + 1 :] if any(cells := _split(line, delimiter)))
    layout = _Layout(delimiter, names, widths.most_common(1)[0][0] if widths else len(names), above + 1)
    limits.check_sensors(layout.width)
    if any(names[layout.width :]) or layout.width > len(names) + 1:
        raise layout.mismatch()
    return layout


def _raw_table(body: str, table: pa.Table, ragged: list[Any], layout: _Layout, first_line: int) -> RawTable:
    names, width = layout.names, layout.width
    if len(table) + len(ragged) < body.count("\n") - 1 and body.count('"') % 2:
        raise BadFile("a quotation mark is never closed, and hides the rows after it.", first_line + len(table) - 1)
    if len(names) < width and pc.any(pc.not_equal(table[width - 1], "")).as_py():
        raise layout.mismatch()
    lines = first_line + np.delete(np.arange(len(table) + len(ragged)), [row.number - 1 for row in ragged])
    errors = []
    if broken := [row for row in ragged if row.text.strip(f"{layout.delimiter} \t") and not row.text.startswith("#")]:
        cause = f"the row has {broken[0].actual_columns} values, not {width}"
        errors.append(
            DataIssue("width", len(broken), len(table) + len(broken), first_line + broken[0].number - 1, cause)
        )
    named = [place for place, name in enumerate(names[:width]) if name]
    table = table.select(named).rename_columns([names[place] for place in named])
    return RawTable(table, lines, errors, ends_mid_line=not body.endswith(("\n", "\r")))


def _parse(body: str, delimiter: str, width: int) -> tuple[pa.Table, list[Any]]:
    """Every cell as text, and the rows that had too few or too many."""
    ragged: list[Any] = []

    def set_aside(row: Any) -> str:
        ragged.append(row)
        return "skip"

    names = [str(place) for place in range(width)]
    table = pyarrow.csv.read_csv(
        pa.py_buffer(body.encode()),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),  # keeps line numbers
        pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False, invalid_row_handler=set_aside),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    return table, ragged


def _header(head: Sequence[str], source: FileSource) -> tuple[int, str, list[str]]:
    """The header is the early line with the most words that names the time column; that settles the delimiter too."""
    wanted, lines = name_key(source.time[0]), head[:HEADER_WITHIN]

    def splits(containing: str) -> list[tuple[int, str, list[str]]]:
        return [
            (above, delimiter, _split(line, delimiter))
            for above, line in enumerate(lines)
            if containing in name_key(line)
            for delimiter in source.delimiter or ",;\t|"
            if delimiter in line
        ]

    if wanted == ANY_HEADER:
        headers = splits("")
    else:
        headers = [split for split in splits(wanted.partition('"')[0]) if wanted in map(name_key, split[2])]
    if not headers:
        best = max((cells for _, _, cells in splits("")), key=_words, default=[])
        raise no_column(source.time[0], "time", best)
    above, delimiter, names = max(headers, key=lambda split: _words(split[2]))
    for name, count in Counter(names).items():
        if name and count > 1:
            raise BadFile(f"{count} columns are called `{name}`. Give each its own name.", above + 1)
    return above, delimiter, names


def _split(line: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
    except csv.Error:
        return []


def _words(cells: list[str]) -> int:
    return sum(bool(cell) and not cell.lstrip("+-")[:1].isdigit() for cell in cells)
