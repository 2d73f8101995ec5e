"""What people should know about a machine's files."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from shlex import quote

from forewarn.data.clean_table import CleanTable
from forewarn.data.crash_counter import TOO_HEAVY
from forewarn.data.inputs import InputFile
from forewarn.data.store.ledger import FileValidation, FileVersion
from forewarn.data.store.replacement import FileSlice
from forewarn.data.store.spans import subtract
from forewarn.results import Problem
from forewarn.times import format_time
from forewarn.wording import counted, listed


@dataclass
class FileProblems:
    """The problems and notes of a clean table that has just been updated."""

    table: CleanTable
    slices: list[tuple[InputFile, FileSlice]]
    reported_serial: int
    """The ledger's serial number at the last report."""

    @cached_property
    def newly_read(self) -> list[tuple[InputFile, FileValidation]]:
        """The files that were read since the last report."""
        results = ((file, self.table.validation(file)) for file in self._needed)
        return [(file, result) for file, result in results if result and result.serial > self.reported_serial]

    def problems(self) -> list[Problem]:
        """All that needs a person."""
        return [
            *self._set_aside(),
            *self._failed_checks(),
            *self._wrong_clocks(),
            *self._bugs(),
            *self._lost(),
            *self._unused(),
        ]

    def notes(self) -> list[str]:
        """The bad readings of the files that were read since the last report, and the files that are not used."""
        notes = [
            f"{file.version.name} had {counted(result.bad_readings, 'bad reading')}, now missing. "
            f"At line {result.line}, {result.first_bad}"
            for file, result in self.newly_read
            if result.bad_readings
        ]
        newest = {file.file: file for file in self.table.inputs}
        notes += [
            f"An earlier version of {file.version.name} was set aside: {result.refusal}"
            for file, result in self.newly_read
            if result.refusal and file is not newest[file.file] and file.version.serial > self.reported_serial
        ]
        notes += [
            f"In {file.version.name}, {failure}" for file, result in self.newly_read for failure in result.failures
        ]
        if text := [f"`{name}`" for _, result in self.newly_read for name in result.text_columns]:
            notes.append(f"Left out as text: {listed(text, 20)}. Name any that is a sensor under `sensors`.")
        if unmatched := {version.name for version in self._unmatched}:
            notes.append(f"Earlier files that match no `url` now are kept, but not used: {len(unmatched):,}.")
        return notes

    def shortened(self) -> Iterator[str]:
        """A sentence for each new version that starts where the one before did, but ends earlier."""
        previous: dict[object, tuple[InputFile, FileSlice]] = {}
        for file, new in self.slices:
            if not new.stretches:
                continue
            if file.file in previous and file.version.serial > self.reported_serial:
                old_file, old = previous[file.file]
                first, last = new.stretches[0][0], new.stretches[-1][1]
                if old.spans and old.stretches[0][0] == first and old.spans[-1][1] > last:
                    option = " --with-earlier" if old_file.version.extends else ""
                    yield (
                        f"{file.version.name} now ends earlier, at {format_time(last, self.table.plant.config.zone)}. "
                        f"Its later rows are kept. To take them out, run "
                        f"{self.forget_command(old_file.version, option)}."
                    )
            previous[file.file] = file, new

    def problem(
        self, kind: str, subject: str, message: str, advice: str = "", since: int | None = None, once: bool = False
    ) -> Problem:
        """A problem of this machine."""
        return Problem(
            step="validate",
            machine=self.table.name,
            kind=kind,
            subject=subject,
            message=message,
            advice=advice,
            since=since,
            once=once,
        )

    def forget_command(self, version: FileVersion, option: str = "") -> str:
        """The command that takes one version's rows out."""
        return f"`forewarn forget {quote(self.table.name)} {version.id}{option}`"

    def _set_aside(self) -> Iterator[Problem]:
        """A file is a problem until it is mended or removed. One that is already gone is reported once."""
        present, new = set(self.table.ledger.present), {file.key for file, _ in self.newly_read}
        newest = {file.file: file for file in self.table.inputs}
        for file in newest.values():
            name, result = file.version.name, self.table.validation(file)
            if result and result.refusal and not file.version.forgotten and (name in present or file.key in new):
                place = f" at line {result.line}" if result.line else ""
                message = f"{name} was set aside{place}: {result.refusal}"
                since = file.version.arrived if file.version.serial >= self.table.ledger.config_serial else None
                advice = self._way_out(file.version, result.refusal)
                yield self.problem("file_set_aside", name, message, advice, since, once=name not in present)

    def _way_out(self, version: FileVersion, refusal: str) -> str:
        if refusal == TOO_HEAVY:
            retry = f"Once there is more memory or time, run {self.forget_command(version, ' --undo')} to try it again."
        else:
            retry = "Mend the config or export the file again, and the next night reads it."
        return f"{retry} If the file is not wanted, run {self.forget_command(version)}."

    def _failed_checks(self) -> Iterator[Problem]:
        """The new files that were taken in, although a sensor lost many readings or an expectation failed."""
        failed = [(file.version, result) for file, result in self.newly_read if result.failures]
        if failed:
            version, result = failed[-1]
            others = f" So did checks of {listed(each.name for each, _ in failed[:-1])}." if len(failed) > 1 else ""
            message = (
                f"{version.name} was taken in, but a check of it failed. In it, {' '.join(result.failures[:3])}{others}"
            )
            advice = "Have the sensor checked, or adjust `min`, `max` or `expectations`."
            yield self.problem("check_failed", version.name, message, advice, version.arrived, once=True)

    def _wrong_clocks(self) -> Iterator[Problem]:
        """Rows outside `valid_times` are left out on purpose, so they need nobody."""
        if self.table.machine.valid_times:
            return
        new = {file.key for file, _ in self.newly_read}
        for file, file_slice in self.slices:
            if not (file_slice.set_aside and file.key in new):
                continue
            days = file_slice.days_set_aside(self.table.machine.step)
            if self._were_reported(file, days):
                continue
            rows = sum(days.values())
            first = subtract(file_slice.validation.stretches, file_slice.stretches)[0][0]
            start = format_time(first, self.table.plant.config.zone)
            message = (
                f"{file.version.name} has {counted(rows, 'row')} from {start} on, "
                "far from the machine's other times. They were set aside."
            )
            advice = "Check the logger's clock. If those times are right, allow them with `valid_times` on the machine."
            yield self.problem("wrong_clock", file.version.name, message, advice, file.version.arrived, once=True)

    def _were_reported(self, file: InputFile, days: dict[int, int]) -> bool:
        """Whether a version that the file has grown from had these very days at the last report."""
        results = (self.table.ledger.validations.get(base.key) for base in self.table.grown_from(file))
        return any(
            each and each.serial <= self.reported_serial and days.items() <= each.days.items() for each in results
        )

    def _bugs(self) -> Iterator[Problem]:
        for file in self._needed:
            if error := self.table.bugs.get(file.key):
                message = f"Forewarn failed while reading {file.version.name} ({error}). This is a bug in Forewarn."
                advice = (
                    "Report it, with the traceback from the log. "
                    f"To go on without the file, run {self.forget_command(file.version)}."
                )
                yield self.problem("internal_error", file.version.name, message, advice)

    def _lost(self) -> Iterator[Problem]:
        archive = self.table.archive
        if lost := [file.version for file in self._needed if not archive.is_stored(file.version)]:
            yield self.problem(
                "lost_from_archive",
                "",
                f"{archive.url} has lost its copy of {listed([version.name for version in lost])}, or it is damaged.",
                f"Restore that folder from a backup, or put the files back at the source. To go on without one, "
                f"run {self.forget_command(lost[0])}.",
            )

    def _unused(self) -> Iterator[Problem]:
        """Files that were in use, match no `url` now, and have days that the table lacks."""
        in_table = defaultdict[object, set[int]](set)
        for _, file_slice in self.slices:
            in_table[self._kind_of(file_slice.validation)].update(file_slice.validation.days)
        unmatched = {version.id: version.name for version in self._unmatched}
        results = [result for result in self.table.ledger.validations.values() if result.version_id in unmatched]
        missing = [
            (unmatched[result.version_id], result.days.keys() - in_table[self._kind_of(result)]) for result in results
        ]
        if names := [name for name, days in missing if days]:
            days = set().union(*(days for _, days in missing))
            yield self.problem(
                "files_unused",
                "",
                f"No `url` matches {listed(names)} any more, so the history lacks {counted(len(days), 'day')}.",
                "If the source has moved, put its old `url` under `moved_from`. If the files are not wanted, "
                f"run `forewarn forget {quote(self.table.name)} FILE`; a pattern such as `old/*` works too.",
            )

    def _kind_of(self, result: FileValidation) -> object:
        """Equal for files that can stand in for each other. A log cannot for readings, nor one source for another."""
        return result.sensors_hash if len(self.table.machine.source) > 1 else bool(result.sensors)

    @cached_property
    def _needed(self) -> list[InputFile]:
        return self.table.needed()

    @cached_property
    def _unmatched(self) -> list[FileVersion]:
        matched = {file.version.name for file in self.table.inputs}
        return [
            version for version in self.table.ledger.versions if version.name not in matched and not version.forgotten
        ]
