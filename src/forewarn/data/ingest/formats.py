"""From a file's bytes to a table with named columns, whatever its format."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
import zlib
from pathlib import PurePosixPath
from typing import IO, Any

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import pyarrow.parquet
from python_calamine import CalamineError, CalamineWorkbook

from forewarn.config import Source
from forewarn.config.machines import FileSource
from forewarn.data import limits
from forewarn.data.ingest.delimited import ANY_HEADER, read_delimited
from forewarn.data.ingest.raw_table import RawTable, named_after
from forewarn.data.readings import DataIssue
from forewarn.errors import BadFile

_COMPRESSED: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException, CalamineError)


def read_table(name: str, content: bytes, source: FileSource) -> RawTable:
    path = PurePosixPath(name.lower())
    try:
        if not content:
            raise BadFile("it is empty.")
        if path.suffix in _COMPRESSED:
            return read_table(path.stem, _unpack(_COMPRESSED[path.suffix](io.BytesIO(content))), source)
        if path.suffix == ".zip":
            return _archive(content, source)
        if path.suffix in (".parquet", ".pq") or content.startswith(b"PAR1"):
            return _parquet(content)
        if path.suffix in (".xlsx", ".xlsm"):
            return _workbook(content, source)
        text = _decode(content, source.encoding)
        return _json(text) if path.suffix in (".json", ".jsonl", ".ndjson") else read_delimited(text, source)
    except _DAMAGE as error:
        raise BadFile(f"it is damaged or still being written ({str(error).rstrip('.')}).") from error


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


def _archive(content: bytes, source: FileSource) -> RawTable:
    archive, names = _members(content)
    if not names or any(name.lower().endswith((".zip", *_COMPRESSED)) for name in names):
        raise BadFile("it is empty or holds further archives. Pack the files themselves.")
    raw_tables = [read_table(name, archive.read(name), source) for name in names]
    is_wide = isinstance(source, Source) and source.layout == "wide" and source.time != [ANY_HEADER]
    return _stacked(list(map(named_after, raw_tables, names)) if is_wide else raw_tables)


def _stacked(raw_tables: list[RawTable]) -> RawTable:
    table = pa.concat_tables([raw.table for raw in raw_tables], promote_options="permissive")
    errors = [issue for raw in raw_tables for issue in raw.errors]
    return RawTable(table, np.concatenate([raw.lines for raw in raw_tables]), errors)


def _parquet(content: bytes) -> RawTable:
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
    return RawTable(table.select(names), np.arange(1, len(table) + 1))


def _workbook(content: bytes, source: FileSource) -> RawTable:
    """Every worksheet that has the time column."""
    _members(content)
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    raw_tables, refusals = [], []
    for name in book.sheet_names:
        text = io.StringIO()
        csv.writer(text).writerows(book.get_sheet_by_name(name).to_python(skip_empty_area=False))
        try:
            raw_tables.append(read_delimited(text.getvalue(), source.model_copy(update={"delimiter": ","})))
        except BadFile as refusal:
            refusals.append(refusal)
    if not raw_tables:
        raise refusals[0]
    return _stacked(raw_tables)


def _json(text: str) -> RawTable:
    """A list of records, bare or under one key, or one record a line."""
    records: list[Any] = []
    lines: list[int] = []
    errors = []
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
                    errors.append(DataIssue(1, len(records) + 1, line, "the record is cut short"))
                    break
                raise BadFile(f"it is not JSON: {error.msg.lower()}.", line) from None
            lines += [line] if record.strip() else []
    if not all(isinstance(record, dict) for record in records):
        raise BadFile('its records are not objects such as {"timestamp": ..., "pressure": ...}.')
    names = dict.fromkeys(name for record in records for name in record)
    limits.check_sensors(len(names))
    columns = {name: pa.array(_cells(records, name), pa.string()) for name in names}
    return RawTable(pa.table(columns), np.array(lines, np.int64), errors)


def _lists_in(document: Any) -> list[list[Any]]:
    return [value for value in document.values() if isinstance(value, list)] if isinstance(document, dict) else []


def _cells(records: list[dict[str, Any]], name: str) -> list[str]:
    return ["" if (value := record.get(name)) is None else str(value) for record in records]
