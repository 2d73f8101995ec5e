"""The second step: read and check each original that today's config has not seen, and rebuild its days."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from forewarn import __version__
from forewarn.config import Machine, Source
from forewarn.config.machines import FileSource
from forewarn.data.ingest.listing import Location
from forewarn.data.readings import Readings
from forewarn.data.store.archive import Archive
from forewarn.data.store.ledger import FileValidation, Ledger, Original, Part, standing
from forewarn.data.store.partitions import rebuild
from forewarn.errors import BadFile, ForewarnError
from forewarn.hashing import short_hash
from forewarn.pipeline.steps.ingest import sources_of
from forewarn.plant import Plant
from forewarn.reporting.state import ReportState
from forewarn.results import Problem, RunState, ValidationResult
from forewarn.stores import archive_of, clean_folder

BATCH = 10_000_000
"""Readings held in memory between two runs of the expectations."""


@dataclass(frozen=True)
class Item:
    """An original, as one source reads it."""

    original: Original
    source: FileSource
    file: tuple[str, int]
    """The same for all versions of the file."""
    key: str
    """Changes with anything that would change what is read."""


def run(plant: Plant, night: RunState, name: str) -> RunState:
    reported = ReportState.of(plant).machine(name).serial
    machine = plant.config.machine(name)
    with plant.lock(f"machine {name}"), plant.using_clean_data():
        archive = archive_of(plant, name)
        items = list(_items(plant, name, archive.ledger))
        if not any(isinstance(item.source, Source) for item in items):
            raise ForewarnError(f"No file matches {' or '.join(source.url for source in machine.source)}.")
        verdicts = archive.ledger.verdicts
        if unread := [item for item in items if not archive.has_judged(item.key)]:
            for batch in _batches(unread, plant, machine, archive):
                _judge(batch, machine, archive)
        accepted = [item for item in items if not verdicts[item.key].refusal]
        parts = standing([(item.file, Part(item.key, verdicts[item.key])) for item in accepted])
        contents = rebuild(clean_folder(plant, name), machine, archive, parts)
        fresh = [item for item in items if verdicts[item.key].serial > reported]
        validation = ValidationResult(
            rows=contents.rows,
            newest=contents.last_time,
            serial=archive.ledger.serial,
            files=sum(isinstance(item.source, Source) for item in fresh),
        )
        problems = _remark(name, validation, items, fresh, archive.ledger)
        _forget_replaced(archive, items, parts)
        return RunState(validated={name: validation}, problems=problems)


def _items(plant: Plant, name: str, ledger: Ledger) -> Iterator[Item]:
    machine = plant.config.machine(name)
    rules = [
        machine.model_dump(mode="json", include={"every", "sensors", "ignore"}),
        [machine.required_sensors, machine.label_columns, len(machine.source), plant.config.timezone, __version__],
    ]
    sources = [
        (source, Location(source.url, plant.root), short_hash(source.model_dump(exclude={"url"}), rules))
        for source in sources_of(plant, name)
    ]
    for original in ledger.originals:
        for place, (source, location, recipe) in enumerate(sources):
            if location.covers(original.name):
                key = short_hash(PurePosixPath(original.name).name, original.content, recipe)
                yield Item(original, source, (original.name, place), key)


def _batches(
    items: list[Item], plant: Plant, machine: Machine, archive: Archive
) -> Iterator[list[tuple[Item, Readings]]]:
    from forewarn.data.ingest.layouts import read_file

    batch, size = [], 0
    for item in items:
        content = archive.content(item.original)
        try:
            readings = read_file(item.original.name, content, item.source, machine, plant.config.zone)
        except BadFile as error:
            archive.ledger.record(item.key, FileValidation(refusal=str(error), line=error.line))
            continue
        except MemoryError:
            raise
        except Exception as error:  # one odd file must not fail its machine on every night to come
            archive.ledger.record(
                item.key, FileValidation(refusal=f"it cannot be read ({type(error).__name__}: {error}).")
            )
            continue
        batch.append((item, readings))
        if (size := size + readings.size) > BATCH:
            yield batch
            batch, size = [], 0
    yield batch


def _judge(batch: list[tuple[Item, Readings]], machine: Machine, archive: Archive) -> None:
    from forewarn.data import quality  # a night without new files waits for neither this nor the readers

    quality.validate([readings for item, readings in batch if isinstance(item.source, Source)], machine)
    for item, readings in batch:
        if issue := readings.fatal_issue:
            archive.ledger.record(item.key, FileValidation(refusal=str(issue), line=issue.line))
        else:
            archive.ledger.record(item.key, archive.accept(item.key, readings, machine.step))
    archive.save()


def _remark(
    name: str, validation: ValidationResult, items: list[Item], fresh: list[Item], ledger: Ledger
) -> list[Problem]:
    """A file that was set aside is a problem until it is mended or removed; bad readings are told once."""
    problems = []
    news = {*ledger.present, *(item.original.name for item in fresh)}
    for item in {item.file: item for item in items}.values():
        verdict = ledger.verdicts[item.key]
        if verdict.refusal and item.original.name in news:
            place = f" at line {verdict.line}" if verdict.line else ""
            problems.append(
                Problem(
                    step="validate",
                    machine=name,
                    kind="file_set_aside",
                    subject=item.original.name,
                    message=f"{item.original.name} was set aside{place}: {verdict.refusal}",
                )
            )
    for item in fresh:
        verdict = ledger.verdicts[item.key]
        if count := verdict.bad_readings:
            validation.bad_readings += count
            validation.notes.append(
                f"{item.original.name} had {count:,} bad reading{'s' * (count > 1)}, now missing. "
                f"At line {verdict.line}, {verdict.first_bad}"
            )
    if unused := len({each.name for each in ledger.originals} - {item.original.name for item in items}):
        validation.notes.append(f"Earlier files that match no `url` now are kept, but not used: {unused:,}.")
    return problems


def _forget_replaced(archive: Archive, items: list[Item], parts: list[Part]) -> None:
    """Drop the versions that a later one has wholly replaced, or a growing file is kept every night."""
    keys = {part.key for part in parts} | {item.key for item in {item.file: item for item in items}.values()}
    keys |= {item.key for item in items if archive.ledger.verdicts[item.key].refusal}
    needed = {item.original.content for item in items if item.key in keys}
    archive.tidy(keys, drop={item.original.content for item in items} - needed)
