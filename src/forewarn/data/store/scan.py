"""Reading some sensors over a long period, one partition at a time, so that memory does not grow with the period."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from forewarn.data.store.partitions import PartitionIndex
from forewarn.data.store.resampling import TIME, is_held
from forewarn.data.store.snapshot import Snapshot
from forewarn_edge.grid import SensorFrame, step_of

_schemas: dict[str | None, pa.Schema] = {}
"""Partitions' columns by the hash of their file, so that listing the sensors need not fetch the files again."""
_MOST_SCHEMAS = 20_000


@dataclass(frozen=True)
class Scan:
    """A machine's rows from the time `start` until just before `end`, in nanoseconds."""

    snapshot: Snapshot
    machine: str
    start: int
    end: int

    @property
    def rows(self) -> int:
        """The number of rows that reading it goes through."""
        return sum(self._index.partitions[name].rows for name in self._within)

    @cached_property
    def fields(self) -> dict[str, pa.Field]:
        """Its sensors by name, including those whose value holds from before."""
        held = [field for name in self._earlier for field in self._schema(name) if is_held(field)]
        own = [field for name in self._within for field in self._schema(name)]
        return {field.name: field for field in [*held, *own] if field.name != TIME} if own else {}

    def read(self, sensors: Sequence[str]) -> Iterator[SensorFrame]:
        """The rows of each partition, with those of some sensors that have readings in it."""
        index, since = self._index, self.start
        for name in self._within:
            until = index.partitions[name].last * index.every + 1
            if name == self._within[-1]:  # values hold up to the next record, which may be in the next partition
                until = self.end + index.stale_after * index.every
            rows = self.snapshot.rows(self.machine, since, np.float64, until, only=sensors.__contains__)
            yield rows[: rows.position(step_of(self.end, index.every))]
            since = until

    @cached_property
    def _index(self) -> PartitionIndex:
        return self.snapshot.contents(self.machine)

    @cached_property
    def _within(self) -> list[str]:
        """Where values hold, the first rows of a partition's day may come before its first record."""
        index = self._index
        reach = index.stale_after * index.holds
        return [
            name
            for name, each in index.partitions.items()
            if each.rows and each.last * index.every >= self.start and (each.first - reach) * index.every < self.end
        ]

    @cached_property
    def _earlier(self) -> list[str]:
        """The partitions from which a value may still hold."""
        index = self._index
        filled = [name for name, each in index.partitions.items() if each.rows and each.last * index.every < self.start]
        return filled if index.holds else []

    def _schema(self, name: str) -> pa.Schema:
        path = f"{self.machine}/{name}.parquet"
        if (schema := _schemas.get(md5 := self.snapshot.md5(path))) is None:
            if len(_schemas) >= _MOST_SCHEMAS:
                _schemas.clear()
            schema = _schemas[md5] = self.snapshot.parquet(path).schema_arrow
        return schema
