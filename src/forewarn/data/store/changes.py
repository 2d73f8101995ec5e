"""Counting the stored rows that tonight's clean table has removed or overwritten."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from forewarn.data.readings import LABEL_RECORDS, LOG, MAINTENANCE
from forewarn.data.store.partitions import PartitionIndex, days_in, partition_files
from forewarn.data.store.resampling import TIME, times_of
from forewarn.data.store.snapshot import Snapshot
from forewarn.data.store.spans import TimeSpan
from forewarn.storage import md5_of
from forewarn_edge.grid import Floats, Ints, Mask


@dataclass
class RowChanges:
    """How a clean table differs from an earlier one. Rows and readings that were only added do not count."""

    removed: int = 0
    overwritten: int = 0
    """Rows in which a reading has changed, or is gone."""
    alarms_removed: int = 0
    entries_removed: int = 0
    """Of the maintenance log, and of the verdicts on warnings."""
    span: TimeSpan | None = None
    """From the first changed row to the last."""

    def include(self, times: Ints) -> None:
        """Widen the span to hold some more times."""
        if len(times):
            ends = [int(times.min()), int(times.max()), *(self.span or [])]
            self.span = min(ends), max(ends)


def changes_since(
    earlier: Snapshot, machine: str, folder: Path, index: PartitionIndex, spelled: Callable[[str], str]
) -> RowChanges:
    """Compare the clean table in a folder with a snapshot's. `spelled` gives today's name for a sensor."""
    changes, before = RowChanges(), earlier.contents(machine)
    for name, partition in before.partitions.items():
        if name in index.partitions and index.partitions[name].sources == partition.sources:
            continue
        days = days_in(name)
        successors = [
            other for other in index.partitions if days_in(other)[0] <= days[-1] and days_in(other)[-1] >= days[0]
        ]
        rows_file, labels_file = partition_files(name)
        if partition.rows and md5_of(folder / rows_file) != earlier.md5(f"{machine}/{rows_file}"):
            new_files = [pq.ParquetFile(folder / partition_files(other)[0]) for other in successors]
            _compare_rows(changes, earlier.parquet(f"{machine}/{rows_file}"), new_files, spelled, before.last_time)
        if md5_of(folder / labels_file) != earlier.md5(f"{machine}/{labels_file}"):
            new_files = [pq.ParquetFile(folder / partition_files(other)[1]) for other in successors]
            then, now = _log_times([earlier.parquet(f"{machine}/{labels_file}")]), _log_times(new_files)
            alarms, entries = (np.setdiff1d(*times) for times in zip(then, now, strict=True))
            changes.alarms_removed += len(alarms)
            changes.entries_removed += len(entries)
            changes.include(np.append(alarms, entries))
    return changes


def _compare_rows(
    changes: RowChanges,
    old: pq.ParquetFile,
    new: list[pq.ParquetFile],
    spelled: Callable[[str], str],
    newest: int | None,
) -> None:
    """One column is in memory at a time."""
    old_times = times_of(old.read([TIME]))
    new_times = np.concatenate([np.empty(0, np.int64), *(times_of(file.read([TIME])) for file in new)])
    _, old_at, new_at = np.intersect1d(old_times, new_times, assume_unique=True, return_indices=True)
    overwritten: Mask = np.zeros(len(old_at), bool)
    for name in old.schema_arrow.names[1:] if len(old_at) else []:
        then, now = _column([old], name)[old_at], _column(new, spelled(name))[new_at]
        overwritten |= ~np.isnan(then) & (then != now)
    overwritten &= old_times[old_at] != newest  # the newest step may simply have had more records to come
    changes.removed += len(old_times) - len(old_at)
    changes.overwritten += int(overwritten.sum())
    changes.include(np.delete(old_times, old_at[~overwritten]))


def _column(files: list[pq.ParquetFile], name: str) -> Floats:
    return np.concatenate(
        [
            file.read([name])[0].to_numpy()
            if name in file.schema_arrow.names
            else np.full(file.metadata.num_rows, np.nan)
            for file in files
        ]
    )


def _log_times(files: list[pq.ParquetFile]) -> tuple[Ints, Ints]:
    """The times of the logged alarms, and of the maintenance entries."""
    records = pa.concat_tables([LABEL_RECORDS.empty_table(), *(file.read() for file in files)])
    alarms, entries = pc.equal(records["column"], pa.scalar(LOG)), pc.starts_with(records["column"], MAINTENANCE)
    return records["time"].filter(alarms).to_numpy(), records["time"].filter(entries).to_numpy()
