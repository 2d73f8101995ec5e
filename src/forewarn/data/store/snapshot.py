"""Reading a snapshot by its id, straight from the DVC remote: no git and no checkout are needed."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from forewarn.data.readings import LABEL_RECORDS
from forewarn.data.store.partitions import INDEX, PartitionIndex
from forewarn.data.store.resampling import TIME, expand, times_of
from forewarn.errors import ForewarnError, UsageError
from forewarn.hashing import short_hash
from forewarn.storage import md5_of
from forewarn_edge.grid import FAR_FUTURE, Floats, SensorFrame, step_of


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
        names = [f"{machine}/{name}{kind}.parquet" for name in self._visible(contents) for kind in ("", ".marks")]
        return short_hash([self.md5(name) for name in names], self.newest(machine), contents.stale_after)

    def rows(self, machine: str, since: int = -FAR_FUTURE, dtype: type = np.float32) -> SensorFrame:
        """The machine's rows. Models compute in single precision, so that is the default."""
        contents = self.contents(machine)
        names = self._visible(contents)
        if not any(contents.partitions[name].rows for name in names):
            raise ForewarnError(f"{machine} has no rows{' before that time' if contents.rows else ' yet'}.")
        start = min(sum(contents.partitions[name].last * contents.every < since for name in names), len(names) - 1)
        files = [self.parquet(f"{machine}/{name}.parquet") for name in names[0 if contents.holds else start :]]
        earlier, needed = files[: start - len(names)], files[start - len(names) :]
        earlier = [file for file in earlier if file.metadata.num_rows]
        fields = {field.name: field for file in files for field in file.schema_arrow}

        def shares(name: str, files: Iterable[pq.ParquetFile]) -> Iterator[pa.ChunkedArray | None]:
            return (file.read([name])[0] if name in file.schema_arrow.names else None for file in files)

        def column(name: str) -> list[pa.ChunkedArray | None]:
            """What came earlier shrinks to one row: the values that still hold."""
            held = (share.drop_null()[-1:] for share in shares(name, reversed(earlier)) if share is not None)
            return [next(filter(len, held), None)] * bool(earlier) + list(shares(name, needed))

        rows = expand(fields.values(), column, contents.every, contents.stale_after, dtype)
        rows = rows[rows.position(step_of(since, rows.every)) : rows.position(step_of(self.until, rows.every))]
        return replace(rows, sensors={name: values for name, values in rows.sensors.items() if _any(values)})

    def label_records(self, machine: str) -> pa.Table:
        """The machine's alarm codes, classes, cycle numbers and log entries."""
        names = [f"{machine}/{name}.marks.parquet" for name in self._visible(self.contents(machine))]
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

    def _visible(self, contents: PartitionIndex) -> list[str]:
        return [name for name in contents.partitions if np.datetime64(name, "ns").view(np.int64) < self.until]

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


def _any(values: Floats) -> bool:
    """A column that never held a number is text, not a sensor."""
    return not np.isnan(values).all()
