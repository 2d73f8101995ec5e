"""CSV and its kin: finding the header and the delimiter, and reading every cell as text."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import pyarrow.parquet

from forewarn.config import name_key
from forewarn.config.machines import FileSource
from forewarn.data import limits
from forewarn.data.ingest.raw_table import RawTable, no_column
from forewarn.data.readings import DataIssue
from forewarn.errors import BadFile

HEADER_WITHIN = 100
"""Lines of title and notes that may stand above the header."""
ANY_HEADER = "*"
"""As the time column: not known yet."""


def read_delimited(text: str, source: FileSource) -> RawTable:
    head = list(islice(io.StringIO(text[: 2**20], newline=""), 2 * HEADER_WITHIN))
    above, delimiter, names = _header(head, source)
    widths = Counter(len(cells) for line in head[above + 1 :] if any(cells := _split(line, delimiter)))
    width = widths.most_common(1)[0][0] if widths else len(names)
    limits.check_sensors(width)
    if any(names[width:]) or width > len(names) + 1:
        raise BadFile(f"the header has {len(names)} columns, but the rows have {width}.", above + 2)
    body = text[sum(map(len, head[: above + 1])) :]
    if not body.strip():
        raise BadFile("it has a header but no rows.")
    table, ragged = _parse(body, delimiter, width)
    if len(table) + len(ragged) < body.count("\n") - 1 and body.count('"') % 2:
        raise BadFile("a quotation mark is never closed, and hides the rows after it.", len(table) + above + 1)
    lines = np.delete(np.arange(len(table) + len(ragged)), [row.number - 1 for row in ragged]) + above + 2
    broken = [row for row in ragged if row.text.strip(f"{delimiter} \t") and not row.text.startswith("#")]
    errors = [
        DataIssue(len(broken), len(table) + len(broken), first.number + above + 1, cause)
        for first in broken[:1]
        for cause in [f"the row has {first.actual_columns} values, not {width}"]
    ]
    named = [place for place, name in enumerate(names[:width]) if name]
    if (len(names) < width) and pa.compute.any(pa.compute.not_equal(table[width - 1], "")).as_py():
        raise BadFile(f"the header has {len(names)} columns, but the rows have {width}.", above + 2)
    return RawTable(table.select(named).rename_columns([names[place] for place in named]), lines, errors)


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
    """The header is the wordiest early line that names the time column; that settles the delimiter too."""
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
