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
from forewarn.data.store.partitions import CONTENTS, PartitionIndex
from forewarn.data.store.resampling import expand
from forewarn.errors import ForewarnError, UsageError
from forewarn.hashing import short_hash
from forewarn_edge.grid import FAR_FUTURE, Floats, SensorFrame, step_of


@dataclass(frozen=True)
class Snapshot:
    remote: str
    id: str
    until: int = FAR_FUTURE
    """Nothing at or after this time is seen."""

    def contents(self, machine: str) -> PartitionIndex:
        name = f"{machine}/{CONTENTS}"
        return PartitionIndex.parse(self._read(self._files[name]), name) if name in self._files else PartitionIndex()

    def newest(self, machine: str) -> int:
        """The time that windows count back from: the machine's newest row, not the clock."""
        return min(self.until - 1, self.contents(machine).last_time or 0)

    def oldest(self, machine: str) -> int:
        contents = self.contents(machine)
        return min((each.first * contents.every for each in contents.partitions.values() if each.rows), default=0)

    def inputs_hash(self, machine: str) -> str:
        """Changes when anything that can be seen of the machine does."""
        contents = self.contents(machine)
        names = [f"{machine}/{name}{kind}.parquet" for name in self._visible(contents) for kind in ("", ".marks")]
        return short_hash([self._files[name] for name in names], self.newest(machine), contents.stale_after)

    def rows(self, machine: str, since: int = -FAR_FUTURE, dtype: type = np.float32) -> SensorFrame:
        """The machine's rows. Models compute in single precision, so that is the default."""
        contents = self.contents(machine)
        names = self._visible(contents)
        if not any(contents.partitions[name].rows for name in names):
            raise ForewarnError(f"{machine} has no rows{' before that time' if contents.rows else ' yet'}.")
        start = min(sum(contents.partitions[name].last * contents.every < since for name in names), len(names) - 1)
        files = [self._parquet(f"{machine}/{name}.parquet") for name in names[0 if contents.holds else start :]]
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
        names = [f"{machine}/{name}.marks.parquet" for name in self._visible(self.contents(machine))]
        label_records = pa.concat_tables([LABEL_RECORDS.empty_table(), *(self._parquet(name).read() for name in names)])
        return label_records.filter(pc.less(label_records["time"], self.until))

    def matches(self, folder: Path) -> bool:
        """Whether it is of the clean data in a folder. A machine's contents change whenever its rows do."""
        try:
            files = self._files
        except UsageError:
            return False
        paths = {path.relative_to(folder).as_posix(): path for path in folder.glob("*/*")}
        return paths.keys() == files.keys() and all(
            hashlib.md5(path.read_bytes(), usedforsecurity=False).hexdigest() == files[name]
            for name, path in paths.items()
            if path.name == CONTENTS
        )

    def _parquet(self, name: str) -> pq.ParquetFile:
        return pq.ParquetFile(pa.BufferReader(self._read(self._files[name])))

    def _visible(self, contents: PartitionIndex) -> list[str]:
        return [name for name in contents.partitions if np.datetime64(name, "ns").view(np.int64) < self.until]

    @cached_property
    def _files(self) -> dict[str, str]:
        try:
            if not re.fullmatch("[0-9a-f]{32}", self.id):
                raise FileNotFoundError(self.id)
            return {entry["relpath"]: entry["md5"] for entry in json.loads(self._read(f"{self.id}.dir"))}
        except FileNotFoundError:
            raise UsageError(f"There is no snapshot `{self.id}` in {self.remote}.") from None

    @cached_property
    def _storage(self) -> tuple[Any, str]:
        return fsspec.url_to_fs(self.remote)

    def _read(self, md5: str) -> bytes:
        storage, root = self._storage
        with storage.open(f"{root}/files/md5/{md5[:2]}/{md5[2:]}") as file:
            return file.read()


def _any(values: Floats) -> bool:
    """A column that never held a number is text, not a sensor."""
    return not np.isnan(values).all()
