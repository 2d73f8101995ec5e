"""A machine: where its files are, its grid, its sensors and its detectors."""

import codecs
import re
from datetime import timedelta
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, field_validator, model_validator

from forewarn.config.detectors import AnyDetector
from forewarn.config.live import LiveSource
from forewarn.config.values import Address, ConfigSection, Duration, ListOrOne, Name, Period, Span, Timestamp, Url, Zone
from forewarn.times import nanoseconds
from forewarn_edge.cleaning import name_key
from forewarn_edge.running import RunningRule


def is_database_url(url: str) -> bool:
    """Whether a URL names a database: one of SQLAlchemy's own dialects, or any dialect with a `+driver`."""
    return bool(re.match(r"(sqlite|postgresql|mysql|mariadb|mssql|oracle|\w+\+\w+)://", url))


class FileSource(ConfigSection):
    """Files that match a glob, and whatever they leave ambiguous."""

    url: Url
    time: ListOrOne[str] = Field(["timestamp"], min_length=1, max_length=2)
    encoding: str | None = None
    delimiter: str | None = Field(None, min_length=1, max_length=1)
    time_format: str | None = None
    timezone: Zone | None = None
    where: dict[str, str] = {}
    moved_from: ListOrOne[Url] = []
    """Earlier values of `url`. Their archived files stay in use, but they are not listed any more."""

    header: int | None = Field(None, ge=0, le=100)
    """The line of the header. With 0 there is none, and the columns are called c1, c2 and so on."""
    query: str | None = Field(None, min_length=1)
    look_back: Duration = timedelta(days=2)
    """How far before its newest row a database is asked again, for rows that came late."""

    @property
    def is_database(self) -> bool:
        """Whether `url` is a SQLAlchemy URL."""
        return is_database_url(self.url)

    @model_validator(mode="after")
    def _has_query(self) -> Self:
        if self.is_database and ":since" not in (self.query or ""):
            raise ValueError("is a database, so it needs a `query` such as: select * from readings where at >= :since")
        return self

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            return codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"`{name}` is not an encoding. Write one like utf-8 or cp1250") from None


class Source(FileSource):
    """Files of sensor readings."""

    layout: Literal["wide", "long"] = "wide"
    name: str = "name"
    value: str = "value"
    decimal: Literal[".", ","] | None = None
    missing: ListOrOne[str] = []
    quality: dict[str, ListOrOne[str]] | None = None
    """The values that mean a good reading, by quality column. It replaces the rules for the usual columns."""


class AlarmState(ConfigSection):
    """The column of an alarm log that says whether a row is an alarm coming or going."""

    column: str
    came: ListOrOne[str]
    went: ListOrOne[str] = []


class EventLog(FileSource):
    """An alarm log in files of its own."""

    code: str = "code"
    end: str | None = None
    state: AlarmState | None = None


class MaintenanceLog(EventLog):
    """A log of stops, faults and actions."""

    time: ListOrOne[str] = Field(["start"], min_length=1, max_length=2)
    end: str | None = "end"
    code: str = Field("kind", alias="kind")


class FeedbackLog(MaintenanceLog):
    """People's verdicts on warnings, as the plant page writes them. Each names its model."""


class Sensor(ConfigSection):
    """A sensor's valid range, and its earlier names."""

    min: float | None = None
    max: float | None = None
    aliases: ListOrOne[str] = []
    missing: ListOrOne[str] = []

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"`min` ({self.min:g}) is above `max` ({self.max:g})")
        return self


class Expectation(BaseModel, extra="allow", frozen=True):
    """One of Great Expectations' expectations. Its other keys are that expectation's arguments."""

    expect: str
    on_failure: Literal["report", "blank", "set_aside"] = "report"

    @property
    def arguments(self) -> dict[str, Any]:
        """The expectation's arguments, as plain JSON values."""
        return self.model_dump(mode="json", exclude={"expect", "on_failure"})


class RunningWhen(ConfigSection, RunningRule):
    """The bounds on one sensor within which the machine counts as running."""

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.above is None and self.below is None:
            raise ValueError("needs `above` or `below`")
        if self.above is not None and self.below is not None and self.above >= self.below:
            raise ValueError(f"is never true: above {self.above:g} and below {self.below:g}. Set one to `null`")
        return self


class Machine(ConfigSection):
    """One machine of the plant."""

    source: ListOrOne[Source] = Field(min_length=1)
    live: LiveSource | None = None
    events: EventLog | None = None
    maintenance: MaintenanceLog | None = None
    every: Duration = Field(timedelta(minutes=1), ge=timedelta(milliseconds=1), le=timedelta(days=1))
    stale_after: Span | None = None
    running_when: RunningWhen | None = None
    sensors: dict[str, Sensor] = {}
    ignore: ListOrOne[str] = []
    expectations: ListOrOne[Expectation] = []
    valid_times: Period | None = None
    learn_since: Timestamp | None = None
    history: Duration | None = None
    idle: ListOrOne[Period] = []
    notify: ListOrOne[Address] = []
    detectors: dict[Name, AnyDetector] = {}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        not_sensors = {name_key(name) for name in [*self.ignore, *self.label_columns]}
        for name in self.required_sensors:
            if name_key(name) in not_sensors:
                raise ValueError(f"`{name}` is needed as a sensor, yet it is ignored or holds codes")
        for name, detector in self.detectors.items():
            try:
                detector.check_against(self)
            except ValueError as error:
                raise ValueError(f"detector `{name}` {error}") from None
        return self

    @property
    def files(self) -> list[FileSource]:
        """All its sources and logs."""
        return [*self.source, *filter(None, [self.events, self.maintenance])]

    def steps(self, span: int | timedelta) -> int:
        """A span in whole steps, rounded up."""
        return span if isinstance(span, int) else -(-span // self.every)

    @property
    def step(self) -> int:
        """`every`, in nanoseconds."""
        return nanoseconds(self.every)

    @property
    def stale_steps(self) -> int:
        """`stale_after`, in steps."""
        return self.steps(self.stale_after or max(timedelta(minutes=10), 3 * self.every))

    @property
    def label_columns(self) -> list[str]:
        """The columns that its detectors take labels from."""
        return list(dict.fromkeys(name for detector in self.detectors.values() for name in detector.label_columns))

    @property
    def optional_label_columns(self) -> list[str]:
        """The label columns that a file may lack."""
        return [self.spelled(name) for detector in self.detectors.values() for name in detector.optional_label_columns]

    @property
    def required_sensors(self) -> list[str]:
        """The sensors without which a row cannot be labelled."""
        names = [name for detector in self.detectors.values() for name in detector.sensors]
        return list(dict.fromkeys([*names, *([self.running_when.sensor] if self.running_when else [])]))

    @property
    def spellings(self) -> dict[str, str]:
        """The one name of each column that the config mentions, by the key of any of its spellings."""
        named = {name_key(name): name for name in [*self.required_sensors, *self.label_columns, *self.sensors]}
        aliases = {name_key(old): name for name, sensor in self.sensors.items() for old in sensor.aliases}
        return named | aliases

    def spelled(self, name: str) -> str:
        """The config's spelling of a column's name."""
        return self.spellings.get(name_key(name), name)


def feedback_log(machine: str) -> FeedbackLog:
    """The file of people's verdicts on a machine's warnings. It is read like a maintenance log."""
    return FeedbackLog(url=f"feedback/{machine}.csv")
