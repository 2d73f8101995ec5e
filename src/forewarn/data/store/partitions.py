"""A machine's clean table: Parquet by UTC day, with past months joined so that the files stay few."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from forewarn.config import Machine
from forewarn.data import limits
from forewarn.data.readings import LABEL_RECORDS
from forewarn.data.store.parquet import write_row_groups
from forewarn.data.store.parsed_cache import ParsedCache, ParsedFile
from forewarn.data.store.replacement import FileSlice
from forewarn.data.store.resampling import bridge_lengths, merge, merge_label_records, times_of
from forewarn.data.store.spans import TimeSpan, clip, span_of_days
from forewarn.documents import VersionedDocument
from forewarn.errors import ForewarnError
from forewarn.hashing import short_hash
from forewarn_edge.files import atomic_writer
from forewarn_edge.grid import Ints, step_of

INDEX = "contents.json"
MONTH_ROWS = 2_000_000
"""A month with more rows than this stays in days."""


class Partition(BaseModel):
    """One day or month of the clean table."""

    sources: str
    """A hash of what it was built from. It is built again when that changes."""
    rows: int = 0
    first: int = 0
    last: int = 0
    """The steps of its first and last row."""
    size: int = 0
    """The bytes in its two files. It is built again if they are cut short."""


class PartitionIndex(VersionedDocument):
    """What a machine's folder holds, and how to read it without the config."""

    format: Literal[1] = 1
    every: int = 0
    """Nanoseconds per step."""
    stale_after: int = 0
    holds: bool = False
    """Whether steps without a record have rows too."""
    partitions: dict[str, Partition] = {}

    @property
    def rows(self) -> int:
        """The number of rows in the whole table."""
        filled = [partition for partition in self.partitions.values() if partition.rows]
        silences = [later.first - earlier.last for earlier, later in pairwise(filled)]
        bridges = sum(silence - 1 for silence in silences if self.holds and silence <= self.stale_after)
        return sum(partition.rows for partition in filled) + bridges

    @property
    def last_time(self) -> int | None:
        """The time of the newest row, in nanoseconds since 1970."""
        return max((each.last * self.every for each in self.partitions.values() if each.rows), default=None)


def partition_files(name: str) -> tuple[str, str]:
    """The names of a partition's files: its rows, and its label records."""
    return f"{name}.parquet", f"{name}.marks.parquet"


def days_in(name: str) -> range:
    """The days since 1970 of a partition such as `2026-03` or `2026-04-01`."""
    start, stop = (int((np.datetime64(name) + ahead).astype("datetime64[D]").view(np.int64)) for ahead in (0, 1))
    return range(start, stop)


def rebuild(folder: Path, machine: Machine, cache: ParsedCache, slices: Sequence[FileSlice]) -> PartitionIndex:
    """Bring the folder in line with the slices. Only partitions whose slices have changed are written."""
    built = PartitionIndex()
    with suppress(ForewarnError):  # a damaged index only means that everything is built again
        built = PartitionIndex.load(folder / INDEX)
    holds = any(source.layout == "long" for source in machine.source)
    index = PartitionIndex(every=machine.step, stale_after=machine.stale_steps, holds=holds)
    outdated = {}
    for name, members in _partitions(slices, machine.step):
        days = days_in(name)
        bounds = span_of_days(days[0], days[-1], machine.step)
        parts = [(member, clip(member.spans, bounds)) for member in members]
        sources = short_hash([(member.key, spans) for member, spans in parts], index.stale_after, holds)
        partition = built.partitions.get(name)
        if partition is None or (partition.sources, partition.size) != (sources, _size(folder, name)):
            partition, outdated[name] = Partition(sources=sources), parts
        index.partitions[name] = partition
    if rewritten := outdated.keys() & built.partitions.keys():
        for name in rewritten:  # after a crash, a file that was already replaced must not pass for the old one
            built.partitions[name].sources = ""
        built.save(folder / INDEX)
    for name, parts in outdated.items():
        files = [(cache.open(member.key, member.validation.pieces), spans) for member, spans in parts]
        _write(folder, name, files, index)
    if index != built:
        index.save(folder / INDEX)
    for path in folder.iterdir():
        if path.name != INDEX and path.name.partition(".")[0] not in index.partitions:
            path.unlink()
    return index


def days_in_use(file_slice: FileSlice, every: int) -> dict[int, int]:
    """The days in which a slice still has records, with the number that its file has in each."""
    days = file_slice.validation.days
    if file_slice.spans == file_slice.validation.stretches:
        return days
    return {day: rows for day, rows in days.items() if clip(file_slice.spans, span_of_days(day, day, every))}


def _partitions(slices: Sequence[FileSlice], every: int) -> Iterator[tuple[str, list[FileSlice]]]:
    """Each partition's name, and the slices that have records in it."""
    days = [days_in_use(file_slice, every) for file_slice in slices]
    month_of = {day: str(np.datetime64(day, "D").astype("datetime64[M]")) for day in set().union(*days)}
    month_rows: Counter[str] = Counter()
    for file_slice, rows in zip(slices, days, strict=True):
        if file_slice.validation.sensors:
            for day, count in rows.items():
                month_rows[month_of[day]] += count
    newest = max(month_rows, default=None)
    joined = {month for month in month_of.values() if month != newest and month_rows[month] <= MONTH_ROWS}
    members = defaultdict(list)
    for file_slice, rows in zip(slices, days, strict=True):
        for name in {month_of[day] if month_of[day] in joined else str(np.datetime64(day, "D")) for day in rows}:
            members[name].append(file_slice)
    yield from sorted(members.items())


def _write(folder: Path, name: str, files: list[tuple[ParsedFile, list[TimeSpan]]], index: PartitionIndex) -> None:
    """Write a partition's two files, and fill in its entry in the index."""
    schema = pa.unify_schemas([schema for parsed, _ in files for schema in parsed.schemas])
    windows = _windows(files, len(schema), index.every)
    partition = index.partitions[name]

    def merged_rows() -> Iterator[pa.Table]:
        for window in windows:
            tables = [table for parsed, spans in files for table in parsed.rows(clip(spans, window))]
            rows = merge([schema.empty_table(), *tables], index.every)
            _count(partition, times_of(rows) // index.every, index)
            yield rows

    def merged_label_records() -> Iterator[pa.Table]:
        for window in windows:
            yield merge_label_records([parsed.label_records(clip(spans, window)) for parsed, spans in files])

    rows_file, labels_file = partition_files(name)
    with atomic_writer(folder / rows_file) as file:
        write_row_groups(file, schema, merged_rows())
    with atomic_writer(folder / labels_file) as file:
        write_row_groups(file, LABEL_RECORDS, merged_label_records())
    partition.size = _size(folder, name)


def _windows(files: list[tuple[ParsedFile, list[TimeSpan]]], columns: int, every: int) -> list[TimeSpan]:
    """Cut a partition, between steps, into spans whose rows fit in memory. Most partitions are one span."""
    first, last = min(spans[0][0] for _, spans in files if spans), max(spans[-1][1] for _, spans in files if spans)
    groups = [
        group for parsed, _ in files for group in parsed.row_groups if group.first <= last and group.last >= first
    ]
    if sum(group.rows for group in groups) * columns <= limits.CELLS_AT_ONCE:
        return [(first, last)]
    # The rows of a group are taken to be evenly spread over its time.
    edges = np.unique([first, last, *(time for group in groups for time in (group.first, group.last))]).clip(
        first, last
    )
    cells = sum(
        group.rows * columns * ((edges - group.first) / max(1, group.last - group.first)).clip(0, 1) for group in groups
    )
    borders = np.interp(np.arange(np.min(cells), np.max(cells), limits.CELLS_AT_ONCE)[1:], cells, edges - first)
    ends = sorted({min(last, step_of(first + int(border), every) * every) for border in borders} | {last})
    return [(before + 1, end) for before, end in pairwise([first - 1, *ends])]


def _count(partition: Partition, steps: Ints, index: PartitionIndex) -> None:
    """Add the next rows to a partition's entry."""
    if len(steps) == 0:
        return
    if partition.rows:
        steps, partition.rows = np.append(partition.last, steps), partition.rows - 1
    else:
        partition.first = int(steps[0])
    partition.rows += int(bridge_lengths(steps, index.stale_after).sum()) if index.holds else len(steps)
    partition.last = int(steps[-1])


def _size(folder: Path, name: str) -> int:
    paths = [folder / file for file in partition_files(name)]
    return sum(path.stat().st_size for path in paths if path.exists())
