"""A machine's clean table, as a function of its archive, its config, and what people have told Forewarn to forget."""

from bisect import bisect
from dataclasses import dataclass, field
from pathlib import Path

from forewarn.data.inputs import InputFile, config_hash, input_files
from forewarn.data.store.archive import Archive
from forewarn.data.store.clock_jumps import FileDays, days_of_wrong_clock
from forewarn.data.store.ledger import FileValidation
from forewarn.data.store.parquet import DamagedFile
from forewarn.data.store.parsed_cache import ParsedCache
from forewarn.data.store.partitions import PartitionIndex, rebuild
from forewarn.data.store.replacement import FileSlice, apply_replacements
from forewarn.data.store.spans import TimeSpan, clip, span_of_days, subtract, union
from forewarn.plant import Plant
from forewarn.times import DAY


@dataclass
class CleanTable:
    """Builds one machine's clean table, and knows what became of each of its files."""

    plant: Plant
    name: str
    archive: Archive
    bugs: dict[str, str] = field(default_factory=dict)
    """By key, the error of each file on which Forewarn itself failed tonight."""

    def __post_init__(self) -> None:
        self.machine = self.plant.config.machine(self.name)
        self.ledger = self.archive.ledger
        self.inputs = input_files(self.plant, self.name, self.ledger)
        self._cache = ParsedCache(self.archive.scratch)
        self._unreadable: set[str] = set()
        self._places = {id(file): place for place, file in enumerate(self.inputs)}

    def update(self, folder: Path) -> tuple[PartitionIndex, list[tuple[InputFile, FileSlice]]]:
        """Read the files that are new to this config, and rebuild their days in the folder."""
        self.ledger.note_config(config_hash(self.plant, self.name))
        try:
            return self._update(folder)
        except DamagedFile:
            self._cache.keep_only(())
            return self._update(folder)

    def needed(self) -> list[InputFile]:
        """The inputs that can add rows. A version is not needed if a usable later one starts with all its bytes."""
        needed = []
        contained: set[tuple[object, str]] = set()
        for file in reversed(self.inputs):
            if file.version.forgotten or (file.file, file.version.content) in contained:
                continue
            needed.append(file)
            validation = self.ledger.validations.get(file.key)
            if file.key not in self._unreadable and not (validation and validation.refusal):
                contained.update((file.file, content) for content in self.archive.earlier_contents(file.version))
        return needed[::-1]

    def validation(self, file: InputFile) -> FileValidation | None:
        """The result of reading a file, or None if it has to be read."""
        validation = self.ledger.validations.get(file.key)
        return validation if validation and self._cache.has(file.key, validation) else None

    def slices(self) -> list[tuple[InputFile, FileSlice]]:
        """Each accepted input, with the times at which it is in use."""
        accepted = [
            (file, result) for file in self.needed() if (result := self.validation(file)) and not result.refusal
        ]
        wrong_times = self._times_of_wrong_clock(accepted)
        slices = [
            (file, FileSlice(file.key, file.file, result, set_aside))
            for (file, result), set_aside in zip(accepted, wrong_times, strict=True)
        ]
        apply_replacements([file_slice for _, file_slice in slices], self.machine.step)
        return slices

    def grown_from(self, file: InputFile) -> list[InputFile]:
        """The earlier versions whose bytes this one starts with, oldest first."""
        contents = set(self.archive.earlier_contents(file.version))
        earlier = self.inputs[: self._places[id(file)]] if contents else []
        return [each for each in earlier if each.file == file.file and each.version.content in contents]

    def _update(self, folder: Path) -> tuple[PartitionIndex, list[tuple[InputFile, FileSlice]]]:
        # If a version turns out to be unusable, the one that it extends is needed after all.
        while unread := [f for f in self.needed() if f.key not in self._unreadable and self.validation(f) is None]:
            self._read(unread)
        slices = self.slices()
        overtaken = [self._overtaken(file, file_slice, slices) for file, file_slice in slices]
        bases = [base for each in overtaken for base in each]
        if unread := [base for base in bases if base.key not in self.ledger.validations]:
            self._read(unread)
        index = rebuild(folder, self.machine, self._cache, self._in_order_of_arrival(slices, overtaken))
        self._drop_unused_results(bases)
        return index, slices

    def _overtaken(
        self, file: InputFile, file_slice: FileSlice, slices: list[tuple[InputFile, FileSlice]]
    ) -> list[InputFile]:
        """The versions that a file has grown from, and after which another file came with the same times."""
        if not (file.has_readings and file_slice.spans and (bases := self.grown_from(file))):
            return []
        covered = file_slice.spans[0][0], file_slice.spans[-1][1]
        places = [self._places[id(each)] for each in [*bases, file]]
        rivals = {
            bisect(places, self._places[id(other)]) - 1
            for other, rival in slices
            if other.file != file.file and other.source is file.source and clip(rival.spans, covered)
        }
        return [base for number, base in enumerate(bases) if number in rivals]

    def _in_order_of_arrival(
        self, slices: list[tuple[InputFile, FileSlice]], overtaken: list[list[InputFile]]
    ) -> list[FileSlice]:
        """The slices, with the old rows of a growing file placed before the corrections that came after them."""
        placed = []
        for (file, file_slice), bases in zip(slices, overtaken, strict=True):
            for base in bases:
                if result := self.ledger.validations.get(base.key):
                    earlier, file_slice = file_slice.split_after(result)
                    placed.append((self._places[id(base)], earlier))
            placed.append((self._places[id(file)], file_slice))
        return [file_slice for _, file_slice in sorted(placed, key=lambda each: each[0])]

    def _read(self, unread: list[InputFile]) -> None:
        from forewarn.data.file_validator import FileValidator  # a night without new files does not wait for this

        validator = FileValidator(
            self.machine, self.plant.config.zone, self.archive, self._cache, self.plant.reports / "quality" / self.name
        )
        validator.validate(list({file.key: file for file in unread}.values()))
        self.bugs |= validator.bugs
        self._unreadable |= validator.missing | validator.bugs.keys()

    def _drop_unused_results(self, bases: list[InputFile]) -> None:
        """Results can always be made again. Those of files that no source matches are kept, to say what is unused."""
        needed, matched = self.needed(), {file.version.id for file in self.inputs}
        keys = {file.key for file in needed}
        # The last versions before a growing file's newest tell what has been reported of it already.
        kept = (
            keys | {base.key for base in bases} | {base.key for file in needed for base in self.grown_from(file)[-3:]}
        )
        results = self.ledger.validations.items()
        self.ledger.validations = {key: each for key, each in results if key in kept or each.version_id not in matched}
        self.archive.save()
        self._cache.keep_only(keys)

    def _times_of_wrong_clock(self, files: list[tuple[InputFile, FileValidation]]) -> list[list[TimeSpan]]:
        """For each file, the times to set aside. Logs are sparse, so nothing can be said of their clocks."""
        if period := self.machine.valid_times:
            since, until = period.bounds(self.plant.config.zone)
            return [
                subtract(result.stretches, [(since, until - 1)]) if file.has_readings else [] for file, result in files
            ]
        days = [
            FileDays(
                result.days if file.has_readings else {},
                file.version.arrived // DAY,
                [*self.grown_from(file), file][0].version.arrived // DAY,
            )
            for file, result in files
        ]
        return [
            union(span_of_days(day, day, self.machine.step) for day in wrong) for wrong in days_of_wrong_clock(days)
        ]
