"""CSV and its kin: finding the header and the delimiter, and reading every cell as text."""

import csv
import re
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
from forewarn.data.ingest.raw_table import DATE, TIME_NAME, RawTable, no_column
from forewarn.data.ingest.text import text_pieces
from forewarn.data.readings import DataIssue
from forewarn.errors import BadFile

HEADER_WITHIN = 100
"""Lines of title and notes that may stand above the header."""
ANY_HEADER = "*"
"""As the time column: not known yet."""
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_WHOLE_LINES = "\x1f"
"""As the delimiter: one that no text has, so that each line is one cell."""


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
    """The rows below the header, in pieces, with every cell as text. A new header further down starts a new piece."""
    head = _lines(text.read(2**20))
    above, delimiter, names = _header(head, source)
    clocks = [name for name in names if name_key(name) == name_key(source.time[0])]
    clock = next(iter(clocks or filter(TIME_NAME.search, names)), None)  # a query may rename it
    _, first_rows = next(_sections("".join(head[above + 1 :]), delimiter, clock))
    layout = _layout(delimiter, names, _lines(first_rows), above + 1)
    text.seek(0)
    for _ in range(layout.header_line):
        text.readline()
    next_line = layout.header_line + 1
    for piece in text_pieces(text):
        for header, body in _sections(piece, delimiter, clock):
            if header:
                layout = _layout(delimiter, header, _lines(body), next_line)
                next_line += 1
            if not body:
                continue
            table, ragged = _parse(body, layout.delimiter, layout.width)
            if not body.isspace():
                yield _raw_table(body, table, ragged, layout, next_line)
            next_line += len(table) + len(ragged)


def _lines(text: str) -> list[str]:
    return [line[0] for line in islice(_LINE.finditer(text, 0, 2**20), 2 * HEADER_WITHIN)]


def _sections(piece: str, delimiter: str, clock: str | None) -> Iterator[tuple[list[str], str]]:
    """The text between headers, each with the header above it. A header is a line that names the time column."""
    header: list[str] = []
    start = 0
    if clock and clock in piece:
        for line in re.finditer(rf"(?m)^.*{re.escape(clock)}.*\n?", piece):
            if clock in (cells := _split(line[0], delimiter)):
                yield header, piece[start : line.start()]
                header, start = cells, line.end()
    yield header, piece[start:]


def _layout(delimiter: str, names: list[str], rows: Sequence[str], header_line: int) -> _Layout:
    width = _usual_width(rows, delimiter) or len(names)
    limits.check_sensors(width)
    names = _numbered(names, header_line) if header_line else [f"c{number + 1}" for number in range(width)]
    layout = _Layout(delimiter, names, width, header_line)
    if any(name_key(name) not in ("", "comment") for name in names[width:]) or width > len(names) + 1:
        raise layout.mismatch()
    return layout


def _usual_width(rows: Sequence[str], delimiter: str) -> int:
    widths = Counter(
        line.count(delimiter) + 1 if '"' not in line else len(_split(line, delimiter))
        for line in rows
        if line.strip(f"{delimiter} \t\r\n") and not line.startswith("#")
    )
    return widths.most_common(1)[0][0] if widths else 0


def _numbered(names: list[str], line: int) -> list[str]:
    """The names, with a number on each repeat of a time column. No other name may come twice."""
    seen: Counter[str] = Counter()
    numbered = []
    for name in names:
        seen[name] += bool(name)
        if seen[name] > 1 and not TIME_NAME.search(name):
            raise BadFile(f"{names.count(name)} columns are called `{name}`. Give each its own name.", line)
        numbered.append(f"{name}_{seen[name]}" if seen[name] > 1 else name)
    return numbered


def _raw_table(body: str, table: pa.Table, ragged: list[Any], layout: _Layout, first_line: int) -> RawTable:
    names, width = layout.names, layout.width
    if '"' in body and len(table) + len(ragged) < body.count("\n") - 1 and body.count('"') % 2:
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
    # A first column without a name numbers the rows. Any other is kept, unless it is empty.
    named = {
        place: name or f"c{place + 1}"
        for place, name in enumerate(names[:width])
        if name or (place and pc.any(pc.not_equal(table[place], "")).as_py())
    }
    table = table.select(list(named)).rename_columns(list(named.values()))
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
    """The header's position among the lines, the delimiter, and the names. The position is -1 if there is none."""
    delimiters = source.delimiter or ",;\t|"
    if source.header is not None:
        rows = head[max(0, source.header - 1) :]
        delimiter = max(delimiters, key=lambda each: _usual_width(rows, each))
        if not source.delimiter and _usual_width(rows, delimiter) < 2:
            delimiter = _WHOLE_LINES
        return source.header - 1, delimiter, _split(rows[0], delimiter) if source.header and rows else []
    wanted = name_key(source.time[0])
    is_named = wanted != ANY_HEADER and (source.is_database or not source.query)
    lines = [
        (above, delimiter, _split(line, delimiter))
        for above, line in enumerate(head[:HEADER_WITHIN])
        if not is_named or wanted.partition('"')[0] in name_key(line)
        for delimiter in delimiters
        if delimiter in line
    ]
    if is_named:
        if headers := [line for line in lines if wanted in map(name_key, line[2])]:
            tables = (line for line in headers if _starts_table(head[line[0] + 1 :], line[1], line[2], wanted))
            return next(tables, None) or max(headers, key=lambda line: _words(line[2]))
        return _unnamed_time(head, source)
    # Without a name to look for, it is the line with the most words that is as wide as the rows below.
    widths = {delimiter: _usual_width(head, delimiter) for delimiter in delimiters}
    fitting = [line for line in lines if abs(len(line[2]) - widths[line[1]]) <= 1 < widths[line[1]]]
    fitting = [line for line in fitting if not head[line[0]].startswith("#")] or fitting
    best = max(fitting, key=lambda line: (not any(map(DATE.search, line[2])), _words(line[2])), default=None)
    if best is None or any(map(DATE.match, best[2])):
        return _header(head, source.model_copy(update={"header": 0}))
    return best


def _starts_table(below: Sequence[str], delimiter: str, names: list[str], clock: str) -> bool:
    """Whether a line is all names, and one of the next few has a time under the time column."""
    place = list(map(name_key, names)).index(clock)
    rows = (_split(line, delimiter) for line in below[:3])
    return _words(names) == sum(map(bool, names)) and any(
        len(row) == len(names) and row[place][:1].isdigit() for row in rows
    )


def _unnamed_time(head: Sequence[str], source: FileSource) -> tuple[int, str, list[str]]:
    """No line names the time column. It may be the first, with no name, as pandas writes its index."""
    above, delimiter, names = _header(head, source.model_copy(update={"time": [ANY_HEADER]}))
    first_row = _split(head[above + 1], delimiter) if above + 1 < len(head) else []
    if names[:1] == [""] and first_row and DATE.match(first_row[0]):
        return above, delimiter, [source.time[0], *names[1:]]
    if above < 0 and (dates := [number for number, cell in enumerate(first_row, start=1) if DATE.search(cell)]):
        if delimiter == _WHOLE_LINES:
            raise BadFile("it has no header and no columns. Set `header: 0`, and take its lines apart with a `query`.")
        raise BadFile("it has no header.", fix={"header": 0, "time": f"c{dates[0]}"})
    raise no_column(source.time[0], "time", names)


def _split(line: str, delimiter: str) -> list[str]:
    line = line.removeprefix("\ufeff")  # where files were joined
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
    except csv.Error:
        return []


def _words(cells: list[str]) -> int:
    return sum(bool(cell) and not cell.lstrip("+-")[:1].isdigit() for cell in cells)
