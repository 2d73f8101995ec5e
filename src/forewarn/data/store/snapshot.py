"""Reading a snapshot by its id, straight from the DVC remote: no git and no checkout are needed."""

import hashlib
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import compress, count
from pathlib import Path
from typing import Any, NamedTuple

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from forewarn.data.readings import LABEL_RECORDS
from forewarn.data.store.parquet import empty_columns
from forewarn.data.store.partitions import INDEX, PartitionIndex, partition_files
from forewarn.data.store.resampling import TIME, expand_lazily, times_of
from forewarn.errors import ForewarnError, UsageError
from forewarn.hashing import short_hash
from forewarn.storage import md5_of
from forewarn_edge.grid import FAR_FUTURE, Floats, Ints, SensorFrame, step_of


class _Footer(NamedTuple):
    fields: dict[str, pa.Field]
    empty: set[str]


@dataclass(frozen=True)
class Snapshot:
    """One version of the plant's clean data. Times are in nanoseconds since 1970."""

    remote: str
    id: str
    until: int = FAR_FUTURE
    """Nothing at or after this time is seen."""
    former_names: tuple[tuple[str, str], ...] = ()
    """Pairs of a machine's name today and a name that it had before, the latest first."""

    def contents(self, machine: str) -> PartitionIndex:
        """The index of a machine's partitions. It is empty if the snapshot has nothing of the machine."""
        name = f"{machine}/{INDEX}"
        return PartitionIndex.parse(self._read(name), name) if self.md5(name) else PartitionIndex()

    def newest(self, machine: str) -> int:
        """The time that windows count back from: the machine's newest row, not the clock."""
        index = self.contents(machine)
        if (last := index.last_time or 0) < self.until:
            return last
        filled = [
            name for name, each in index.partitions.items() if each.rows and each.first * index.every < self.until
        ]
        if not filled:
            return self.until - 1
        times = times_of(self.parquet(f"{machine}/{filled[-1]}.parquet").read([TIME]))
        later = times[times >= self.until]
        newest = int(times[times < self.until][-1])
        is_held_until_then = index.holds and len(later) and later[0] - newest <= index.stale_after * index.every
        return (self.until - 1) // index.every * index.every if is_held_until_then else newest

    def oldest(self, machine: str) -> int:
        """The time of the machine's first row."""
        contents = self.contents(machine)
        return min((each.first * contents.every for each in contents.partitions.values() if each.rows), default=0)

    def inputs_hash(self, machine: str) -> str:
        """Changes when anything that can be seen of the machine does."""
        contents = self.contents(machine)
        names = [f"{machine}/{file}" for name in _before(self.until, contents) for file in partition_files(name)]
        return short_hash([self.md5(name) for name in names], self.newest(machine), contents.stale_after)

    def rows(
        self,
        machine: str,
        since: int = -FAR_FUTURE,
        dtype: type = np.float32,
        until: int = FAR_FUTURE,
        keep: Callable[[Ints], Ints] | None = None,
        only: Callable[[str], bool] | None = None,
    ) -> SensorFrame:
        """The machine's rows from the time `since` to before `until`. Models compute in single precision.

        `keep` is given the steps of those rows, and returns the positions of the ones that are wanted. With `only`,
        just the sensors that it picks are fetched. No hash is checked then, so such rows may only guide a choice.
        """
        contents, until = self.contents(machine), min(until, self.until)
        partitions = {f"{machine}/{name}.parquet": contents.partitions[name] for name in _before(until, contents)}
        if not any(partition.rows for partition in partitions.values()):
            raise ForewarnError(f"{machine} has no rows{' before that time' if contents.rows else ' yet'}.")
        names, opened = list(partitions), cache(self.parquet if only is None else self._unchecked)
        reaches = (each.rows and each.last * contents.every >= since for each in partitions.values())
        start = next(compress(count(), reaches), len(names) - 1)
        earlier = [name for name in names[:start] if contents.holds and partitions[name].rows]
        fields: dict[str, pa.Field] = {}
        for name in [*earlier, *names[start:]]:
            fields |= self._footer(name).fields

        def shares(sensor: str, names: Iterable[str]) -> Iterator[pa.ChunkedArray | None]:
            return (opened(name).read([sensor])[0] if sensor in self._footer(name).fields else None for name in names)

        def column(sensor: str) -> list[pa.ChunkedArray | None]:
            """What came earlier shrinks to one row: the values that still hold."""
            recorded = (name for name in reversed(earlier) if sensor not in self._footer(name).empty)
            held = (share.drop_null()[-1:] for share in shares(sensor, recorded) if share is not None)
            return [next(filter(len, held), None)] * bool(earlier) + list(shares(sensor, names[start:]))

        steps, values_of = expand_lazily(fields.values(), column, contents.every, contents.stale_after, dtype)
        first, stop = steps.searchsorted([step_of(since, contents.every), step_of(until, contents.every)])
        kept = first + keep(steps[first:stop]) if keep else slice(first, stop)
        read = ((name, values_of(name)[kept]) for name in fields if name != TIME and (only is None or only(name)))
        sensors = {name: values for name, values in read if _any(values)}
        return SensorFrame(steps[kept], sensors, contents.every, contents.stale_after)

    def columns(self, machine: str) -> list[str]:
        """The columns of the machine's newest rows, besides the time."""
        contents = self.contents(machine)
        filled = [name for name in _before(self.until, contents) if contents.partitions[name].rows]
        return list(self._footer(f"{machine}/{filled[-1]}.parquet").fields)[1:] if filled else []

    def sensors(self, machine: str, known: Collection[str] = ()) -> list[str]:
        """The columns with a reading anywhere in the machine's history. Some may be `known` to have one."""
        names = [f"{machine}/{name}.parquet" for name in _before(self.until, self.contents(machine))]
        columns = dict.fromkeys(column for name in names for column in self._footer(name).fields if column != TIME)
        found = set(known)
        for name in reversed(names):
            if (self._footer(name).fields.keys() & columns.keys()) - found:
                found |= self._recorded(name)
        return [column for column in columns if column in found]

    def label_records(self, machine: str) -> pa.Table:
        """The machine's alarm codes, classes, cycle numbers and log entries."""
        names = [f"{machine}/{name}.marks.parquet" for name in _before(self.until, self.contents(machine))]
        label_records = pa.concat_tables([LABEL_RECORDS.empty_table(), *(self.parquet(name).read() for name in names)])
        return label_records.filter(pc.less(label_records["time"], self.until))

    def matches(self, folder: Path) -> bool:
        """Whether it is a snapshot of the clean data in a folder. A machine's index changes whenever its rows do."""
        try:
            files = self.files
        except ForewarnError:
            return False
        paths = {path.relative_to(folder).as_posix(): path for path in folder.glob("*/[!.]*")}
        return paths.keys() == files.keys() and all(
            md5_of(path) == files[name] for name, path in paths.items() if path.name == INDEX
        )

    def md5(self, name: str) -> str | None:
        """The hash of one of its files, such as `press/2026-03.parquet`."""
        machine, _, file = name.partition("/")
        for folder in (machine, *(former for today, former in self.former_names if today == machine)):
            if f"{folder}/{INDEX}" in self.files:
                return self.files.get(f"{folder}/{file}")
        return None

    def parquet(self, name: str) -> pq.ParquetFile:
        """One of its Parquet files, in memory."""
        return pq.ParquetFile(pa.BufferReader(self._read(name)))

    def _unchecked(self, name: str) -> pq.ParquetFile:
        """One of its Parquet files, of which only the parts that are asked for are fetched."""
        storage, root = self._storage
        try:
            return pq.ParquetFile(storage.open(f"{root}/{object_path(self.md5(name) or '')}", cache_type="none"))
        except (OSError, pa.ArrowInvalid):
            return self.parquet(name)  # which says what is wrong

    def _footer(self, name: str) -> _Footer:
        if name not in self._footers:
            file = self._unchecked(name)
            self._footers[name] = _Footer({each.name: each for each in file.schema_arrow}, empty_columns(file.metadata))
        return self._footers[name]

    def _recorded(self, name: str) -> set[str]:
        """The columns of one of its Parquet files that have a reading."""
        if name not in self._recorded_columns:
            file, columns = self.parquet(name), self._footer(name).fields.keys() - {TIME}
            self._recorded_columns[name] = {each for each in columns if _any(file.read([each])[0].to_numpy())}
        return self._recorded_columns[name]

    @cached_property
    def _recorded_columns(self) -> dict[str, set[str]]:
        return {}

    @cached_property
    def _footers(self) -> dict[str, _Footer]:
        return {}

    @cached_property
    def files(self) -> dict[str, str]:
        """The hash of each of its files, by name."""
        listing = self._verified(f"{self.id}.dir") if re.fullmatch("[0-9a-f]{32}", self.id) else None
        if listing is None:
            raise UsageError(f"There is no snapshot `{self.id}` in {self.remote}.")
        return {entry["relpath"]: entry["md5"] for entry in json.loads(listing)}

    @cached_property
    def _storage(self) -> tuple[Any, str]:
        return fsspec.url_to_fs(self.remote, use_listings_cache=False)

    def _read(self, name: str) -> bytes:
        md5 = self.md5(name) or ""
        content = self._verified(md5) if md5 else None
        if content is None:
            raise ForewarnError(
                f"{self.remote}/{object_path(md5)}, which is {name} of snapshot {self.id}, is missing or "
                "damaged. Restore it from a backup. If it is part of the newest snapshot, delete it and run a night."
            )
        return content

    def _verified(self, md5: str) -> bytes | None:
        """The object with this hash, or None if it is missing or damaged."""
        storage, root = self._storage
        try:
            content = storage.cat_file(f"{root}/{object_path(md5)}")
        except FileNotFoundError:
            return None
        return content if md5.startswith(hashlib.md5(content, usedforsecurity=False).hexdigest()) else None


def object_path(md5: str) -> str:
    """Where DVC keeps a file in a remote, or in its cache."""
    return f"files/md5/{md5[:2]}/{md5[2:]}"


def _before(time: int, contents: PartitionIndex) -> list[str]:
    """The names of the partitions that begin before a time."""
    starts = np.array(list(contents.partitions), "datetime64[ns]").view(np.int64)
    return [name for name, start in zip(contents.partitions, starts.tolist(), strict=True) if start < time]


def _any(values: Floats) -> bool:
    """A column that never held a number is text, not a sensor."""
    return not np.isnan(values).all()
