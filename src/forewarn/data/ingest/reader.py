"""Reading one source file, a piece at a time."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import tzinfo
from itertools import chain, islice, pairwise
from typing import IO

import numpy as np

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


def read_file(name: str, file: IO[bytes], source: FileSource, machine: Machine, zone: tzinfo) -> Iterator[Readings]:
    """The readings of a file, in one piece unless it is large. Raises BadFile, perhaps after some pieces.

    `zone` is the plant's, and applies unless the source has its own.
    """
    zone = parse_zone(source.timezone) if source.timezone else zone

    def parse(raw: RawTable, context: FileContext) -> Readings:
        if source.query and not source.is_database:
            raw = run_query(source.query, raw, name)
        return readings_of(name, raw, source, machine, zone, context)

    context, done = FileContext(), 0
    columns: dict[str, None] = {}
    pieces = _with_next(read_tables(name, file, source))
    while piece := next(pieces, None):
        raw, following = piece
        context.has_more, repeated_hour = following is not None, context.repeated_hour
        try:
            readings = parse(raw, context=context)
        except AmbiguousValue:
            if not _settle(context, (raw for raw, _ in pieces), parse):
                raise
            context.repeated_hour = repeated_hour
            pieces = islice(_with_next(read_tables(name, file, source)), done, None)
            continue
        columns |= dict.fromkeys(readings.columns)
        readings.columns = list(columns)
        done += 1
        if context.has_rows or context.has_more:
            yield readings
    if not context.has_rows:
        if not isinstance(source, EventLog):
            raise BadFile("it has a header but no rows.")
        yield Readings(np.empty(0, np.int64), np.empty(0, np.int64))  # a quiet day


def _with_next(tables: Iterator[RawTable]) -> Iterator[tuple[RawTable, RawTable | None]]:
    """Each table that has rows, with the one that follows it."""
    for raw, following in pairwise(chain((raw for raw in tables if len(raw.table)), [None])):
        assert raw is not None
        yield raw, following


def _settle(context: FileContext, later: Iterator[RawTable], parse: Callable[..., Readings]) -> bool:
    """Read on until a piece shows the order of day and month, or the decimal mark. Returns whether one did."""
    for raw in later:
        trial = replace(context, is_looking_ahead=True, machines={})
        with suppress(BadFile):
            parse(raw, context=trial)
        if (trial.day_first, trial.decimal) != (context.day_first, context.decimal):
            context.day_first, context.decimal = trial.day_first, trial.decimal
            return True
    return False
