"""One machine's originals, and each one's table under today's config."""

from collections.abc import Collection
from pathlib import Path

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from forewarn.config import name_key
from forewarn.data.readings import MAINTENANCE, Readings
from forewarn.data.store.ledger import FileValidation, Ledger, Original
from forewarn.data.store.resampling import TIME, tabulate, times_of
from forewarn.hashing import short_hash
from forewarn.storage import put
from forewarn.times import DAY
from forewarn_edge.files import write_atomically
from forewarn_edge.grid import step_of


def write_parquet(table: pa.Table, path: Path) -> None:
    content = pa.BufferOutputStream()
    times = dict.fromkeys({TIME, "time"} & {table.column_names[0]}, "DELTA_BINARY_PACKED")
    pq.write_table(
        table.combine_chunks(),
        content,
        compression="zstd",
        use_dictionary=table.column_names[1:],
        column_encoding=times,
        write_statistics=False,
    )
    write_atomically(path, content.getvalue().to_pybytes())


class Archive:
    def __init__(self, ledger: Path, originals: str, parts: Path) -> None:
        """`originals` is a URL. The parts are a cache, which is made again if it is lost."""
        self._ledger, self._parts = ledger, parts
        self._storage, self._originals = fsspec.url_to_fs(originals, use_listings_cache=False)
        self.ledger = Ledger.load(ledger)
        self._newest = {original.name: original for original in self.ledger.originals}

    def save(self) -> None:
        self.ledger.save(self._ledger)

    def has(self, name: str, stamp: str) -> bool:
        return name in self._newest and self._newest[name].stamp == stamp

    def keep(self, name: str, stamp: str, content: bytes) -> bool:
        """Keep a file's bytes. False if it was only touched, and holds what it held before."""
        original = Original(name=name, stamp=stamp, content=short_hash(content))
        if name in self._newest and self._newest[name].content == original.content:
            self._newest[name].stamp = stamp
            return False
        put(self._storage, self._path(original.content), pa.compress(content, "zstd", asbytes=True))
        self.ledger.originals.append(original)
        self._newest[name] = original
        return True

    def content(self, original: Original) -> bytes:
        packed = pa.py_buffer(self._storage.cat_file(self._path(original.content)))
        return pa.input_stream(packed, compression="zstd").read()

    def has_judged(self, key: str) -> bool:
        verdict = self.ledger.verdicts.get(key)
        return verdict is not None and (verdict.refusal is not None or (self._parts / f"{key}.marks").exists())

    def accept(self, key: str, readings: Readings, every: int) -> FileValidation:
        """Put a file's readings on the grid, and keep them under a key."""
        self._respell(readings)
        table = tabulate(readings, every)
        table = table if readings.columns else table[:0]  # a log's entries make no rows
        write_parquet(table, self._parts / f"{key}.rows")
        write_parquet(readings.label_records, self._parts / f"{key}.marks")
        times = times_of(table) if readings.columns else readings.times
        days, rows = np.unique(step_of(times, every) * every // DAY, return_counts=True)
        errors = sorted(readings.errors + readings.warnings, key=lambda issue: issue.line)
        return FileValidation(
            bad_readings=sum(issue.count for issue in errors),
            first_bad=str(errors[0]) if errors else "",
            line=errors[0].line if errors else None,
            first=int(times[0]) if len(times) else 0,
            last=int(times[-1]) if len(times) else 0,
            days=dict(zip(days.tolist(), rows.tolist(), strict=True)),
            values=_values(readings, key),
        )

    def tables(self, key: str) -> tuple[pa.Table, pa.Table]:
        """The rows and the marks kept under a key."""
        rows, label_records = (pq.ParquetFile(self._parts / f"{key}.{kind}").read() for kind in ("rows", "marks"))
        return rows, label_records

    def tidy(self, keys: Collection[str], drop: Collection[str]) -> None:
        """Keep what is under these keys, and every original but those with this content."""
        self.ledger.originals = [original for original in self.ledger.originals if original.content not in drop]
        self.ledger.verdicts = {key: verdict for key, verdict in self.ledger.verdicts.items() if key in keys}
        self.save()
        for path in self._parts.glob("*"):
            if path.stem not in keys:
                path.unlink()
        for content in drop:
            self._storage.rm_file(self._path(content))

    def _respell(self, readings: Readings) -> None:
        """A header that changes case or spacing between files still names one sensor."""
        first = self.ledger.spellings
        names = {name: first.setdefault(name_key(name), name) for name in readings.sensors}
        readings.sensors = {
            name if names[name] in readings.sensors else names[name]: series
            for name, series in readings.sensors.items()
        }

    def _path(self, content: str) -> str:
        return f"{self._originals}/{content}.zst"


def _values(readings: Readings, key: str) -> str:
    """Equal for two versions of a file only if the later one must replace the earlier whole."""
    if MAINTENANCE in readings.label_records["column"][:1].to_pylist():
        return MAINTENANCE  # it is edited by hand, so an entry that has gone was deleted
    samples = [series.values[:: 1 + len(series.values) // 10_000] for series in readings.sensors.values()]
    varies = any((np.abs(np.diff(sample)) > 0).any() for sample in samples)  # two idle days look alike
    return short_hash(*(sample.tobytes() for sample in samples)) if varies else key
