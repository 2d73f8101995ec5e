"""A machine's clean data: Parquet by UTC day, with past months compacted so that files stay few."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from forewarn.config import Machine
from forewarn.data.store.archive import Archive, write_parquet
from forewarn.data.store.ledger import Part
from forewarn.data.store.resampling import bridge_lengths, merge, merge_label_records, times_of
from forewarn.documents import VersionedDocument
from forewarn.hashing import short_hash
from forewarn.times import DAY
from forewarn_edge.grid import Ints, step_of

CONTENTS = "contents.json"
MONTH_ROWS = 2_000_000
"""A month with more rows than this stays in days."""


class Partition(BaseModel):
    sources: str
    """A digest of what it was built from; it is built again when that changes."""
    rows: int = 0
    first: int = 0
    last: int = 0


class PartitionIndex(VersionedDocument):
    """What a machine's folder holds, and how to read it without the config."""

    format: Literal[1] = 1
    every: int = 0
    stale_after: int = 0
    holds: bool = False
    """Whether steps without a record have rows too."""
    partitions: dict[str, Partition] = {}

    @property
    def rows(self) -> int:
        filled = [partition for partition in self.partitions.values() if partition.rows]
        silences = [later.first - earlier.last for earlier, later in pairwise(filled)]
        bridges = sum(silence - 1 for silence in silences if self.holds and silence <= self.stale_after)
        return sum(partition.rows for partition in filled) + bridges

    @property
    def last_time(self) -> int | None:
        return max(
            (partition.last * self.every for partition in self.partitions.values() if partition.rows), default=None
        )


def rebuild(folder: Path, machine: Machine, archive: Archive, parts: Sequence[Part]) -> PartitionIndex:
    """Bring the folder in line with the parts, touching only the partitions whose parts have changed."""
    built = PartitionIndex.load(folder / CONTENTS).partitions
    holds = any(source.layout == "long" for source in machine.source)
    contents = PartitionIndex(every=machine.step, stale_after=machine.stale_steps, holds=holds)
    read = lru_cache(maxsize=4)(archive.tables)  # one file often spans many partitions
    for name, days, members in _partitions(parts):
        sources = short_hash(
            [(part.key, min(part.before, part.verdict.last + 1)) for part in members], contents.stale_after, holds
        )
        if name not in built or built[name].sources != sources or not (folder / f"{name}.parquet").exists():
            # A record belongs to the day of the step that it is rounded up to.
            first, last = ((step_of(day * DAY, machine.step) - 1) * machine.step for day in (days.start, days.stop))
            pieces = [_cut(*read(part.key), first + 1, min(last, part.before - 1)) for part in members]
            rows = merge([rows for rows, _ in pieces], machine.step)
            write_parquet(rows, folder / f"{name}.parquet")
            write_parquet(
                merge_label_records([label_records for _, label_records in pieces]), folder / f"{name}.marks.parquet"
            )
            built[name] = _summary(sources, times_of(rows) // machine.step, contents)
        contents.partitions[name] = built[name]
    contents.save(folder / CONTENTS)
    for path in folder.iterdir():
        if path.name != CONTENTS and path.name.partition(".")[0] not in contents.partitions:
            path.unlink()
    return contents


def _partitions(parts: Sequence[Part]) -> Iterator[tuple[str, range, list[Part]]]:
    """Each partition's name, its days, and the parts that touch them."""
    months: Counter[np.datetime64] = Counter()
    for part in parts:
        for day, rows in part.verdict.days.items():
            months[np.datetime64(day, "D").astype("datetime64[M]")] += rows
    members: dict[str, dict[str, Part]] = defaultdict(dict)
    newest = max(months, default=None)
    for part in parts:
        for day in part.verdict.days:
            month = np.datetime64(day, "D").astype("datetime64[M]")
            compact = month != newest and months[month] <= MONTH_ROWS
            members[str(month if compact else np.datetime64(day, "D"))][part.key] = part
    for name in sorted(members):
        start, stop = (int((np.datetime64(name) + ahead).astype("datetime64[D]").view(np.int64)) for ahead in (0, 1))
        yield name, range(start, stop), list(members[name].values())


def _cut(rows: pa.Table, label_records: pa.Table, first: int, last: int) -> tuple[pa.Table, pa.Table]:
    start, stop = np.searchsorted(times_of(rows), [first, last + 1])
    return rows[start:stop], label_records.filter((pc.field("time") >= first) & (pc.field("time") <= last))


def _summary(sources: str, steps: Ints, contents: PartitionIndex) -> Partition:
    if len(steps) == 0:
        return Partition(sources=sources)
    rows = bridge_lengths(steps, contents.stale_after).sum() if contents.holds else len(steps)
    return Partition(sources=sources, rows=int(rows), first=int(steps[0]), last=int(steps[-1]))
