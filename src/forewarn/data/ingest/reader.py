"""Reading one source file, a piece at a time."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import tzinfo
from itertools import islice
from typing import IO

import numpy as np
from more_itertools import peekable

from forewarn.config import EventLog, Machine
from forewarn.config.machines import FileSource
from forewarn.data.ingest.file_context import FileContext
from forewarn.data.ingest.formats import read_tables
from forewarn.data.ingest.layouts import readings_of
from forewarn.data.ingest.query import run_query
from forewarn.data.ingest.raw_table import RawTable
from forewarn.data.readings import Readings
from forewarn.errors import AmbiguousValue, BadFile
from forewarn_edge.zones import parse_zone


def read_file(
    name: str, file: IO[bytes], source: FileSource, machine: Machine, zone: tzinfo, context: FileContext | None = None
) -> Iterator[Readings]:
    """The readings of a file, in one piece unless it is large. Raises BadFile, perhaps after some pieces.

    `zone` is the plant's, and applies unless the source has its own.
    """
    zone = parse_zone(source.timezone) if source.timezone else zone

    def parse(raw: RawTable, context: FileContext) -> Readings:
        if source.query and not source.is_database:
            raw = run_query(source.query, raw, name)
        return readings_of(name, raw, source, machine, zone, context)

    def pieces_from(first: int) -> "peekable[RawTable]":
        return peekable(islice((raw for raw in read_tables(name, file, source) if len(raw.table)), first, None))

    context, done, pieces = context or FileContext(), 0, pieces_from(0)
    columns: dict[str, None] = {}
    while raw := next(pieces, None):
        context.has_more, repeated_hour = bool(pieces), context.repeated_hour
        try:
            readings = parse(raw, context)
        except AmbiguousValue:
            if not _settle(context, pieces, parse):
                raise
            context.repeated_hour, pieces = repeated_hour, pieces_from(done)
            continue
        columns |= dict.fromkeys(readings.columns)
        readings.columns, readings.is_last = list(columns), not context.has_more
        done += 1
        if context.has_rows or context.has_more:
            yield readings
    if not context.has_rows:
        if not isinstance(source, EventLog):
            raise BadFile("it has a header but no rows.")
        yield Readings(np.empty(0, np.int64), np.empty(0, np.int64))  # a quiet day


def _settle(context: FileContext, later: Iterator[RawTable], parse: Callable[..., Readings]) -> bool:
    """Read on until a piece shows the order of day and month, or the decimal mark. Returns whether one did."""
    for raw in later:
        trial = replace(context, machines={})
        with suppress(BadFile):
            parse(raw, trial)
        if (trial.date_order, trial.decimal) != (context.date_order, context.decimal):
            context.date_order, context.decimal = trial.date_order, trial.decimal
            return True
    return False
