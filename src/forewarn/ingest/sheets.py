"""From a file's bytes to a table with named columns, whatever its format."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import PurePosixPath
from typing import IO, Any

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import pyarrow.parquet
from python_calamine import CalamineError, CalamineWorkbook

from forewarn.config import Source, name_key
from forewarn.config.machines import Files
from forewarn.errors import BadFile, suggest
from forewarn.ingest import limits
from forewarn.readings import Flaw
from forewarn_edge.grid import Ints

HEADER_WITHIN = 100
"""Lines of title and notes that may stand above the header."""
ANY_HEADER = "*"
"""As the time column: not known yet."""
_DATE_OR_SUFFIX = re.compile(
    r"[\W_]*(?<![^\W_])((19|20)\d\d[\W_]?(0[1-9]|1[0-2])|\d\d[\W_]\d\d[\W_](19|20)\d\d)([\W_T]?\d\d)*(?![^\W_])[_-]*"
    r"|(\.(csv|tsv|txt|json|jsonl|ndjson|parquet|pq|xlsx|xlsm|gz|bz2|xz|zip))+$",
    re.IGNORECASE,
)
_COMPRESSED: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException, CalamineError)


@dataclass(frozen=True)
class Sheet:
    table: pa.Table
    lines: Ints
    """The line of the file that each row is on."""
    flaws: list[Flaw] = field(default_factory=list)

    def find(self, name: str, key: str) -> str:
        """The file's spelling of the column that a config key names."""
        names = self.table.column_names
        for spelled in sorted(names, key=lambda spelled: spelled != name):
            if name_key(spelled) == name_key(name):
                return spelled
        raise _no_column(name, key, names)

    def take(self, rows: Ints) -> "Sheet":
        return Sheet(self.table.take(rows), self.lines[rows], self.flaws)


def read_sheet(name: str, content: bytes, source: Files) -> Sheet:
    path = PurePosixPath(name.lower())
    try:
        if not content:
            raise BadFile("it is empty.")
        if path.suffix in _COMPRESSED:
            return read_sheet(path.stem, _unpack(_COMPRESSED[path.suffix](io.BytesIO(content))), source)
        if path.suffix == ".zip":
            return _archive(content, source)
        if path.suffix in (".parquet", ".pq") or content.startswith(b"PAR1"):
            return _parquet(content)
        if path.suffix in (".xlsx", ".xlsm"):
            return _workbook(content, source)
        text = _decode(content, source.encoding)
        return _json(text) if path.suffix in (".json", ".jsonl", ".ndjson") else _delimited(text, source)
    except _DAMAGE as error:
        raise BadFile(f"it is damaged or still being written ({str(error).rstrip('.')}).") from error


def named_after(sheet: Sheet, file: str) -> Sheet:
    """One file per sensor: a lone column of values takes the file's name, less its suffix and any date."""
    names = sheet.table.column_names
    values = [name for name in names if re.fullmatch(r"(?i)value\s*([(\[].*)?", name)]
    if len(values) != 1:
        return sheet
    if tags := [name for name in names if name_key(name) in ("name", "tag", "tagname", "sensor")]:
        raise BadFile(f"its columns `{tags[0]}` and `{values[0]}` look like records. Set `layout: long`.")
    sensor = _DATE_OR_SUFFIX.sub("", PurePosixPath(file).name)
    return replace(sheet, table=sheet.table.rename_columns({values[0]: sensor or values[0]}))


def _unpack(packed: IO[bytes]) -> bytes:
    content = io.BytesIO()
    while chunk := packed.read(2**24):
        limits.check_size(content.tell() + content.write(chunk))
    return content.getvalue()


def _decode(content: bytes, encoding: str | None) -> str:
    encodings = [encoding] if encoding else ["utf_8", "utf_16", "cp1252"]
    readable = charset_normalizer.from_bytes(content, cp_isolation=encodings, threshold=10, steps=1)
    text = min(readable, key=lambda match: match.encoding != "utf_8", default=None)  # no other text is UTF-8 by luck
    if text is None:
        raise BadFile(f"it is not {encoding or 'UTF-8'} text. If it is text at all, set `encoding` on its source.")
    return str(text)


def _members(content: bytes) -> tuple[zipfile.ZipFile, list[str]]:
    archive = zipfile.ZipFile(io.BytesIO(content))
    limits.check_size(sum(member.file_size for member in archive.infolist()))
    names = [member.filename for member in archive.infolist() if not member.is_dir()]
    return archive, sorted(name for name in names if not PurePosixPath(name).name.startswith("."))


def _archive(content: bytes, source: Files) -> Sheet:
    archive, names = _members(content)
    if not names or any(name.lower().endswith((".zip", *_COMPRESSED)) for name in names):
        raise BadFile("it is empty or holds further archives. Pack the files themselves.")
    sheets = [read_sheet(name, archive.read(name), source) for name in names]
    is_wide = isinstance(source, Source) and source.layout == "wide" and source.time != [ANY_HEADER]
    return _stacked(list(map(named_after, sheets, names)) if is_wide else sheets)


def _stacked(sheets: list[Sheet]) -> Sheet:
    table = pa.concat_tables([sheet.table for sheet in sheets], promote_options="permissive")
    flaws = [flaw for sheet in sheets for flaw in sheet.flaws]
    return Sheet(table, np.concatenate([sheet.lines for sheet in sheets]), flaws)


def _parquet(content: bytes) -> Sheet:
    file = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
    limits.check_sensors(file.metadata.num_columns)
    limits.check_size(file.metadata.num_rows * file.metadata.num_columns * 2)
    table = file.read()
    opaque = (pa.types.is_nested, pa.types.is_binary, pa.types.is_large_binary, pa.types.is_fixed_size_binary)
    names = [
        column.name
        for column in table.schema
        if not column.name.startswith("__index_level_") and not any(check(column.type) for check in opaque)
    ]
    return Sheet(table.select(names), np.arange(1, len(table) + 1))


def _workbook(content: bytes, source: Files) -> Sheet:
    """Every worksheet that has the time column."""
    _members(content)
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    sheets, refusals = [], []
    for name in book.sheet_names:
        text = io.StringIO()
        csv.writer(text).writerows(book.get_sheet_by_name(name).to_python(skip_empty_area=False))
        try:
            sheets.append(_delimited(text.getvalue(), source.model_copy(update={"delimiter": ","})))
        except BadFile as refusal:
            refusals.append(refusal)
    if not sheets:
        raise refusals[0]
    return _stacked(sheets)


def _json(text: str) -> Sheet:
    """A list of records, bare or under one key, or one record a line."""
    records: list[Any] = []
    lines: list[int] = []
    flaws = []
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
    try:
        document = decoder.decode(text)
        lists = [document] if isinstance(document, list) else _lists_in(document)
        records = lists[0] if len(lists) == 1 else [document]
        lines = list(range(1, len(records) + 1))
    except json.JSONDecodeError:
        for line, record in enumerate(text.split("\n"), start=1):
            try:
                records += [decoder.decode(record)] if record.strip() else []
            except json.JSONDecodeError as error:
                if records and line > text.count("\n"):  # the last line, still being written
                    flaws.append(Flaw(1, len(records) + 1, line, "the record is cut short"))
                    break
                raise BadFile(f"it is not JSON: {error.msg.lower()}.", line) from None
            lines += [line] if record.strip() else []
    if not all(isinstance(record, dict) for record in records):
        raise BadFile('its records are not objects such as {"timestamp": ..., "pressure": ...}.')
    names = dict.fromkeys(name for record in records for name in record)
    limits.check_sensors(len(names))
    columns = {name: pa.array(_cells(records, name), pa.string()) for name in names}
    return Sheet(pa.table(columns), np.array(lines, np.int64), flaws)


def _lists_in(document: Any) -> list[list[Any]]:
    return [value for value in document.values() if isinstance(value, list)] if isinstance(document, dict) else []


def _cells(records: list[dict[str, Any]], name: str) -> list[str]:
    return ["" if (value := record.get(name)) is None else str(value) for record in records]


def _delimited(text: str, source: Files) -> Sheet:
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
    flaws = [
        Flaw(len(broken), len(table) + len(broken), first.number + above + 1, cause)
        for first in broken[:1]
        for cause in [f"the row has {first.actual_columns} values, not {width}"]
    ]
    named = [place for place, name in enumerate(names[:width]) if name]
    if (len(names) < width) and pa.compute.any(pa.compute.not_equal(table[width - 1], "")).as_py():
        raise BadFile(f"the header has {len(names)} columns, but the rows have {width}.", above + 2)
    return Sheet(table.select(named).rename_columns([names[place] for place in named]), lines, flaws)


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


def _header(head: Sequence[str], source: Files) -> tuple[int, str, list[str]]:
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
        likeliest = max((cells for _, _, cells in splits("")), key=_words, default=[])
        raise _no_column(source.time[0], "time", likeliest)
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


def _no_column(name: str, key: str, names: Iterable[str]) -> BadFile:
    printable = [name[:40] for name in names if name and name.isprintable()]
    if not printable:
        return BadFile(f"it is no table with a column `{name}`.")
    return BadFile(f"it has no column `{name}`. {suggest(name, printable)} Set `{key}` on its source.")
