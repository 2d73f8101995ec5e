"""From a file's bytes to tables with named columns, whatever its format."""

import bz2
import errno
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO, Any
from xml.etree.ElementTree import ParseError

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from more_itertools import constrained_batches
from python_calamine import CalamineError

from forewarn.config import Source
from forewarn.config.machines import FileSource
from forewarn.data import limits
from forewarn.data.ingest.delimited import ANY_HEADER, read_delimited
from forewarn.data.ingest.json_records import read_json
from forewarn.data.ingest.raw_table import RawTable, with_value_named_after_file
from forewarn.data.ingest.shape_checks import refuse_records
from forewarn.data.ingest.text import open_text
from forewarn.data.ingest.workbooks import read_workbook
from forewarn.errors import BadFile

_COMPRESSED: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGE = (
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    pa.ArrowException,
    CalamineError,
    ParseError,
)


def read_tables(name: str, file: IO[bytes], source: FileSource) -> Iterator[RawTable]:
    """The file's rows, from its start. A small file is one table, and a large one comes in pieces."""
    try:
        tables = _by_format(name, file, source)
        batches = constrained_batches(tables, limits.PIECE_BYTES, get_len=lambda raw: raw.table.nbytes, strict=False)
        yield from map(_stacked, batches)  # small tables, such as the sheets of a workbook, make one piece
    except UnicodeError as error:
        encoding = source.encoding or "UTF-8"
        raise BadFile(f"it is not {encoding} text. If it is text at all, set `encoding` on its source.") from error
    except _DAMAGE as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None) in errno.errorcode:
            raise  # the computer is at fault, not the file
        raise BadFile(f"it is damaged or still being written ({str(error).rstrip('.')}).") from error


def _by_format(name: str, file: IO[bytes], source: FileSource) -> Iterator[RawTable]:
    path = PurePosixPath(name.lower())
    file.seek(0)
    start = file.read(4)
    file.seek(0)
    if not start:
        raise BadFile("it is empty.")
    if path.suffix in _COMPRESSED:
        return _by_format(path.stem, _unpacked(_COMPRESSED[path.suffix](file)), source)
    if path.suffix == ".zip":
        return _zip_members(file, source)
    if path.suffix in (".parquet", ".pq") or start == b"PAR1":
        return _parquet(file)
    if path.suffix in (".xlsx", ".xlsm"):
        return read_workbook(file, source)
    text = open_text(file, source.encoding)
    return read_json(text) if path.suffix in (".json", ".jsonl", ".ndjson") else read_delimited(text, source)


def _unpacked(packed: IO[bytes]) -> IO[bytes]:
    """The content of a packed file, in memory if it is small. One that unpacks past the limit is refused at once."""
    start = packed.read(limits.PIECE_BYTES)
    limits.check_size(packed.seek(limits.FILE_BYTES + 1))
    return io.BytesIO(start) if len(start) < limits.PIECE_BYTES else packed


def _zip_members(file: IO[bytes], source: FileSource) -> Iterator[RawTable]:
    archive = zipfile.ZipFile(file)
    members = [member for member in archive.infolist() if not member.is_dir()]
    limits.check_size(sum(member.file_size for member in members))
    if any(member.flag_bits & 1 for member in members):
        raise BadFile("it is protected by a password. Pack the files without one.")
    names = sorted(member.filename for member in members if not PurePosixPath(member.filename).name.startswith("."))
    if not names or any(name.lower().endswith((".zip", *_COMPRESSED)) for name in names):
        raise BadFile("it is empty or holds further archives. Pack the files themselves.")
    is_wide = (
        isinstance(source, Source) and source.layout == "wide" and source.time != [ANY_HEADER] and not source.query
    )
    for name in names:
        try:
            member = archive.open(name)
        except NotImplementedError as error:
            raise BadFile(f"it is packed in a way that cannot be read ({error}). Use plain zip or gzip.") from error
        for raw in _by_format(name, member, source):
            if is_wide:
                refuse_records(raw)
            yield with_value_named_after_file(raw, name) if is_wide else raw


def _parquet(file: IO[bytes]) -> Iterator[RawTable]:
    parquet = pq.ParquetFile(file, buffer_size=2**16, pre_buffer=False)
    rows, columns = parquet.metadata.num_rows, parquet.metadata.num_columns
    limits.check_sensors(columns)
    limits.check_size(rows * columns * 2)
    names = [column.name for column in parquet.schema_arrow if not column.name.startswith("__index_level_")]
    first = 1
    for batch in parquet.iter_batches(max(1, limits.PIECE_BYTES // (8 * max(1, columns))), columns=names):
        table = pa.table(batch)
        while any(pa.types.is_struct(column.type) for column in table.schema):
            table = table.flatten()
        opaque = [each.name for each in table.schema if pa.types.is_nested(each.type) or "binary" in str(each.type)]
        yield RawTable(table.drop_columns(opaque), np.arange(first, first + len(batch)))
        first += len(batch)


def _stacked(pieces: tuple[RawTable, ...]) -> RawTable:
    return RawTable(
        pa.concat_tables([raw.table for raw in pieces], promote_options="permissive"),
        np.concatenate([raw.lines for raw in pieces]),
        [issue for raw in pieces for issue in raw.errors],
        pieces[-1].ends_mid_line,
    )
