"""Excel workbooks. Each worksheet is written out as CSV, and read like any other."""

import csv
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from tempfile import SpooledTemporaryFile
from typing import IO, Any, TextIO, cast

from more_itertools import rstrip, spy
from python_calamine import CalamineWorkbook

from forewarn.config.machines import FileSource
from forewarn.data import limits
from forewarn.data.ingest.delimited import HEADER_WITHIN, read_delimited
from forewarn.data.ingest.raw_table import RawTable
from forewarn.errors import BadFile

_DIMENSION = re.compile(rb'dimension ref="(?:[A-Z]+\d+:)?([A-Z]+)(\d+)"')
Rows = Iterable[Sequence[Any]]


def read_workbook(file: IO[bytes], source: FileSource) -> Iterator[RawTable]:
    """The rows of every worksheet that has the time column."""
    as_csv = source.model_copy(update={"delimiter": ","})
    refusals, has_rows = [], False
    for rows in _whole_sheets(file) if _fits_in_memory(file) else _streamed_sheets(file):
        with SpooledTemporaryFile(limits.PIECE_BYTES, "w+", encoding="utf-8", newline="") as text:
            csv.writer(text).writerows(rows)
            text.seek(0)
            try:
                _, tables = spy(read_delimited(cast(TextIO, text), as_csv))  # it may be a sheet of notes
            except BadFile as refusal:
                refusals.append(refusal)
                continue
            has_rows = True
            yield from tables
    if not has_rows:
        raise refusals[0] if refusals else BadFile("it has no worksheet.")


def _fits_in_memory(file: IO[bytes]) -> bool:
    """Whether every sheet declares a small extent. The fast reader allocates all of it, even for one stray cell."""
    with zipfile.ZipFile(file) as book:
        limits.check_size(sum(member.file_size for member in book.infolist()))
        for name in book.namelist():
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
                with book.open(name) as sheet:
                    corner = _DIMENSION.search(sheet.read(2**14))
                if corner is None or _column_number(corner[1]) * int(corner[2]) > limits.CELLS_AT_ONCE:
                    return False
    return True


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _whole_sheets(file: IO[bytes]) -> Iterator[Rows]:
    file.seek(0)
    book = CalamineWorkbook.from_filelike(file)
    for name in book.sheet_names:
        yield book.get_sheet_by_name(name).to_python(skip_empty_area=False)


def _streamed_sheets(file: IO[bytes]) -> Iterator[Rows]:
    from openpyxl import load_workbook  # slower, but holds one row at a time

    with closing(load_workbook(file, read_only=True, data_only=True)) as book:
        for sheet in book.worksheets:
            sheet.reset_dimensions()
            yield _padded(sheet.iter_rows(values_only=True))


def _padded(rows: Rows) -> Rows:
    """The rows, as wide as the widest of the first ones. A stray cell far to the right then spoils only its row."""
    head, trimmed = spy((list(rstrip(row, lambda cell: cell is None)) for row in rows), 2 * HEADER_WITHIN)
    width = max(map(len, head), default=0)
    return (row + [None] * (width - len(row)) if row else row for row in trimmed)
