"""Which archived files today's config reads, and with which source."""

from dataclasses import dataclass

from forewarn import __version__
from forewarn.config import Source
from forewarn.config.machines import FileSource, feedback_log, is_database_url
from forewarn.data.ingest.database import DatabaseLocation
from forewarn.data.ingest.listing import Location
from forewarn.data.store.ledger import FileVersion, Ledger
from forewarn.hashing import short_hash
from forewarn.plant import Plant


@dataclass(frozen=True)
class InputFile:
    """One version of a file, as one source reads it."""

    version: FileVersion
    source: FileSource
    file: tuple[str, int]
    """The file's name and the source's position. It is the same for all versions."""
    key: str
    """Changes with anything that would change what is read."""

    @property
    def has_readings(self) -> bool:
        """Whether it is a file of sensor readings, and not a log."""
        return isinstance(self.source, Source)


def sources_of(plant: Plant, name: str) -> dict[str, FileSource]:
    """A machine's sources and logs, and the file of verdicts on its warnings, each by its role."""
    machine = plant.config.machine(name)
    logs = {"events": machine.events, "maintenance": machine.maintenance, "feedback": feedback_log(name)}
    readings = {f"source-{number}": source for number, source in enumerate(machine.source, start=1)}
    return {**readings, **{role: log for role, log in logs.items() if log}}


def location_of(plant: Plant, role: str, url: str) -> Location:
    """Where a source's files are. What is fetched from a database is named after its URL and the source's role."""
    return DatabaseLocation(url, plant.root, role) if is_database_url(url) else Location(url, plant.root)


def input_files(plant: Plant, machine: str, ledger: Ledger) -> list[InputFile]:
    """The versions that a source's `url` or `moved_from` matches, in order of arrival. Forgotten ones are included."""
    rules = _reading_rules(plant, machine)
    inputs = []
    sources = [
        (source, [location_of(plant, role, url) for url in (source.url, *source.moved_from)], _recipe(source, rules))
        for role, source in sources_of(plant, machine).items()
    ]
    for version in ledger.versions:
        for position, (source, locations, recipe) in enumerate(sources):
            if any(location.covers(version.name) for location in locations):
                key = short_hash(version.name, version.content, recipe)
                inputs.append(InputFile(version, source, (version.name, position), key))
    return inputs


def config_hash(plant: Plant, machine: str) -> str:
    """Changes with every key that affects a machine's clean table."""
    config = plant.config.machine(machine)
    return short_hash(
        [source.model_dump() for source in config.files], _reading_rules(plant, machine), str(config.valid_times)
    )


def _reading_rules(plant: Plant, name: str) -> list[object]:
    machine = plant.config.machine(name)
    return [
        machine.model_dump(mode="json", include={"every", "sensors", "ignore", "expectations"}),
        machine.stale_steps,
        machine.valid_times is None,
        machine.required_sensors,
        machine.label_columns,
        len(machine.source),
        plant.config.timezone,
    ]


def _recipe(source: FileSource, rules: list[object]) -> str:
    return short_hash(type(source).__name__, source.model_dump(exclude={"moved_from", "look_back"}), rules, __version__)
