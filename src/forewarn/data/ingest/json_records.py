"""JSON and JSON Lines: a list of records, bare or under one key, or one record on each line."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, TextIO

import numpy as np
import pyarrow as pa

from forewarn.data import limits
from forewarn.data.ingest.raw_table import RawTable
from forewarn.data.readings import DataIssue
from forewarn.errors import BadFile
from forewarn_edge.cleaning.nesting import AmbiguousRecord, flattened

_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
_LIST_OF_RECORDS = re.compile(r"\[\s*(?=\{)")
_SEPARATOR = re.compile(r"[\s,]*")
_RECORD_CHARACTERS = 2**20


def read_json(text: TextIO) -> Iterator[RawTable]:
    """The records, in pieces, with every cell as text. In a list, a record's number stands for its line."""
    start = text.read(_piece_size())
    is_whole = not text.read(1)
    text.seek(0)
    if is_whole and (records := _whole_document(start)) is not None:
        yield _table(records, list(range(1, len(records) + 1)))
    elif not is_whole and not _starts_with_record_line(start) and (opening := _LIST_OF_RECORDS.search(start)):
        text.read(opening.end())
        yield from _long_list(text)
    else:
        yield from _record_lines(text)


def _piece_size() -> int:
    """Python's objects take ten times the memory of their text, so JSON has smaller pieces than CSV."""
    return limits.PIECE_BYTES // 2


def _whole_document(text: str) -> list[Any] | None:
    """The records of one JSON document, or None if the text is not one."""
    try:
        document = _DECODER.decode(text)
    except json.JSONDecodeError:
        return None
    if isinstance(document, list):
        return document
    lists = [value for value in document.values() if isinstance(value, list)] if isinstance(document, dict) else []
    return lists[0] if len(lists) == 1 else [document]


def _starts_with_record_line(text: str) -> bool:
    return _whole_document(text.lstrip().partition("\n")[0]) is not None


def _record_lines(text: TextIO) -> Iterator[RawTable]:
    number = 0
    while lines := text.readlines(_piece_size()):
        records, numbers, errors = [], [], []
        for line in lines:
            number += 1
            if line.isspace():
                continue
            try:
                records.append(_DECODER.decode(line))
                numbers.append(number)
            except json.JSONDecodeError as error:
                if number == 1 or line.endswith("\n"):
                    raise BadFile(f"it is not JSON: {error.msg.lower()}.", number) from None
                errors.append(DataIssue("width", 1, number, number, "the record is cut short"))
        yield _table(records, numbers, errors)


def _long_list(text: TextIO) -> Iterator[RawTable]:
    """The records of a list that is too long to decode at once. The text starts at its first record."""
    rest, count = "", 0
    while piece := text.read(_piece_size()):
        records, rest = _leading_records(rest + piece)
        yield _table(records, list(range(count + 1, count + len(records) + 1)))
        count += len(records)
        if rest.startswith("]"):
            return
        if len(rest) > _RECORD_CHARACTERS:
            break
    raise BadFile("it is not JSON, or is still being written: its list of records does not end.", count + 1)


def _leading_records(text: str) -> tuple[list[Any], str]:
    """The whole records at the start of a text, and the text that follows them."""
    records: list[Any] = []
    position = 0
    while True:
        if separator := _SEPARATOR.match(text, position):
            position = separator.end()
        try:
            record, position = _DECODER.raw_decode(text, position)
        except json.JSONDecodeError:
            return records, text[position:]
        records.append(record)


def _table(records: list[Any], lines: list[int], errors: list[DataIssue] | None = None) -> RawTable:
    if not all(isinstance(record, dict) for record in records):
        raise BadFile('its records are not objects such as {"timestamp": ..., "pressure": ...}.')
    if any(type(value) in (dict, list) for record in records for value in record.values()):
        try:
            flat = [(row, line) for record, line in zip(records, lines, strict=True) for row in flattened(record)]
        except AmbiguousRecord as error:
            raise BadFile(f"{error}. Export one of them.") from None
        records, lines = [row for row, _ in flat], [line for _, line in flat]
    names = dict.fromkeys(chain.from_iterable(records))
    limits.check_sensors(len(names))
    columns = {name: pa.array(_cells(records, name), pa.string()) for name in names}
    return RawTable(pa.table(columns), np.array(lines, np.int64), errors or [])


def _cells(records: list[dict[str, Any]], name: str) -> list[str]:
    return ["" if (value := record.get(name)) is None else str(value) for record in records]
