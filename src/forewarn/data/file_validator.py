"""Reading archived files, checking them, and keeping the results in the ledger and the cache."""

import logging
from collections.abc import Iterator
from datetime import tzinfo
from pathlib import Path

import numpy as np
import pyarrow as pa

from forewarn.config import Machine, name_key
from forewarn.data import limits, quality
from forewarn.data.crash_counter import TOO_HEAVY, CrashCounter
from forewarn.data.file_summary import FileSummary
from forewarn.data.ingest.file_context import FileContext
from forewarn.data.ingest.reader import read_file
from forewarn.data.inputs import InputFile
from forewarn.data.readings import DataIssue, Readings
from forewarn.data.store.archive import Archive, MissingFromArchive
from forewarn.data.store.ledger import FileValidation
from forewarn.data.store.parsed_cache import ParsedCache
from forewarn.data.store.resampling import schema_of, tabulate
from forewarn.errors import BadFile
from forewarn_edge.cleaning.numbers import unit_ratio

logger = logging.getLogger(__name__)
MAX_CRASHES = 2
"""A file is set aside once it has ended this many runs in a row. One could be a power cut."""


class FileValidator:
    """Validates files in batches, since each run of the expectations has a fixed cost."""

    def __init__(self, machine: Machine, zone: tzinfo, archive: Archive, cache: ParsedCache, results: Path) -> None:
        """`results` is the folder for Great Expectations' suite and results."""
        self._results = results
        self._machine, self._zone, self._archive, self._cache = machine, zone, archive, cache
        self._crash_counter = CrashCounter(archive.scratch / "reading")
        self._batch: list[tuple[InputFile, FileSummary, Readings]] = []
        self._batch_size = 0
        self.missing: set[str] = set()
        """The keys of the files that the archive has lost."""
        self.bugs: dict[str, str] = {}
        """By key, the error of each file on which Forewarn itself failed. That is no result, so it is not stored."""

    def validate(self, inputs: list[InputFile]) -> None:
        """Record a result for each file, unless it ends up in `missing` or `bugs`."""
        # A file that killed the last run goes first, so that its count of crashes is not overwritten.
        for file in sorted(inputs, key=lambda file: -self._crash_counter.crashes(file.key)):
            with self._crash_counter.watching(file.key):
                self._read(file)
        self._flush()

    def _read(self, file: InputFile) -> None:
        if self._crash_counter.crashes(file.key) >= MAX_CRASHES:
            self._refuse(file, TOO_HEAVY)
            self._archive.save()
            return
        summary = FileSummary(file.source, self._machine)
        try:
            for readings in self._pieces(file):
                self._batch.append((file, summary, readings))
                self._batch_size += readings.size
                if self._batch_size > limits.CELLS_AT_ONCE:
                    self._flush()
        except MemoryError:
            self._refuse(file, TOO_HEAVY)

    def _pieces(self, file: InputFile) -> Iterator[Readings]:
        """The file's readings. If it cannot be read to its end, that is recorded and the pieces stop."""
        try:
            with self._archive.open(file.version) as content:
                context = FileContext(file.version.arrived)
                for readings in read_file(file.version.name, content, file.source, self._machine, self._zone, context):
                    self._convert_units(readings)
                    yield readings
        except MissingFromArchive:
            self.missing.add(file.key)
        except BadFile as error:
            self._refuse(file, str(error), error.line)
        except (MemoryError, OSError):
            raise
        except Exception as error:  # one odd file must not stop the machine's other files
            logger.exception("Forewarn failed while reading %s", file.version.name)
            self.bugs[file.key] = f"{type(error).__name__}: {error}"
            self._drop_from_batch(file)

    def _flush(self) -> None:
        batch, self._batch, self._batch_size = self._batch, [], 0
        files = [(file.version.name, readings) for file, _, readings in batch if file.has_readings]
        quality.validate(files, self._machine, self._results)
        for file, summary, readings in batch:
            summary.add(readings)
            if not (readings.is_last and summary.fatal_error):
                self._respell(readings)
                rows = tabulate(readings, self._machine.step) if readings.columns else []  # a log makes no rows
                self._cache.write(file.key, summary.pieces - 1, schema_of(readings), rows, readings.label_records)
            if readings.is_last:
                self._record(file, summary.validation())
        self._archive.save()
        pa.default_memory_pool().release_unused()

    def _refuse(self, file: InputFile, cause: str, line: int | None = None) -> None:
        self._drop_from_batch(file)
        self._record(file, FileValidation(refusal=cause, line=line))

    def _drop_from_batch(self, file: InputFile) -> None:
        self._batch = [entry for entry in self._batch if entry[0] is not file]

    def _record(self, file: InputFile, validation: FileValidation) -> None:
        validation.version_id = file.version.id
        self._archive.ledger.record(file.key, validation)

    def _convert_units(self, readings: Readings) -> None:
        """Bring each sensor to the first unit that was seen for it, as when an export changes from W to kW."""
        for name, unit in readings.units.items():
            if name in readings.text_columns:
                continue
            first = self._archive.ledger.units.setdefault(name_key(name), unit)
            series, ratio = readings.sensors[name], unit_ratio(unit, first)
            if ratio is None:
                cause = f"`{name}` is in `{unit}`, but was in `{first}` before. A `query` can convert it"
                readings.errors.append(
                    DataIssue.where("unit", ~np.isnan(series.values), readings.lines[series.records], cause, name)
                )
            series.values = series.values * (ratio or np.nan)

    def _respell(self, readings: Readings) -> None:
        """Give each sensor its first spelling, so that a header may change its case or spacing between files."""
        sensors = {}
        for name, series in readings.sensors.items():
            first = self._archive.ledger.spellings.setdefault(name_key(name), name)
            sensors[name if first in readings.sensors else first] = series
        readings.sensors = sensors
