"""The kinds of value that the config's keys take."""

import re
from datetime import date, datetime, timedelta, tzinfo
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, model_validator
from pydantic_core import PydanticCustomError

from forewarn.errors import suggest
from forewarn.times import parse_duration, to_timestamp_ns
from forewarn_edge.grid import FAR_FUTURE
from forewarn_edge.zones import parse_zone

T = TypeVar("T")


class ConfigSection(BaseModel):
    """A block of the config, in which every key is known."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given:
            if key not in known:
                context = {"key": key, "hint": suggest(str(key), known)}
                raise PydanticCustomError("unknown_key", "unknown key `{key}`. {hint}", context)
        return {key: value for key, value in given.items() if value is not None}


def _duration(value: object) -> timedelta:
    return value if isinstance(value, timedelta) else parse_duration(str(value))


def _span(value: object) -> int | timedelta:
    if isinstance(value, str) and value.strip().isdecimal():
        value = int(value)
    if not isinstance(value, int) or isinstance(value, bool):
        return _duration(value)
    if value < 1:
        raise ValueError("must be one step or more")
    return value


def _moment(value: object) -> object:
    return datetime.fromisoformat(str(value)) if isinstance(value, str | date) else value


def _zone(name: str) -> str:
    parse_zone(name)
    return name


def check_name(name: str) -> str:
    """Return the name of a machine or a detector, or raise ValueError if it cannot be one."""
    if not re.fullmatch(r"\w([\w -]{0,62}\w)?", name):
        raise ValueError(f"`{name}` cannot be a name. Use up to 64 letters, digits, spaces, - and _")
    return name


def check_url(url: str) -> str:
    """Return a URL, or raise ValueError if it holds a secret."""
    if re.search(
        r"(?i)://[^/@]*:[^/@]*@|://.*[?&][\w-]*(token|sig|signature|key|secret|password|pwd|passwd|odbc_connect)=", url
    ):
        raise ValueError("holds a password or token, which would reach logs and the registry. Use the environment")
    return url


def _address(address: str) -> str:
    if not re.fullmatch(r"[^<>@\r\n,]*<[^\s<>@,]+@[^\s<>@,]+>|[^\s<>@,]+@[^\s<>@,]+", address):
        raise ValueError(f"`{address}` is not one email address")
    return address


Address = Annotated[str, AfterValidator(_address)]
_AS_WRITTEN = PlainSerializer(
    lambda span: f"{span.total_seconds():f}".rstrip("0").rstrip(".") + "s" if isinstance(span, timedelta) else span,
    when_used="json",
)
Duration = Annotated[timedelta, BeforeValidator(_duration), _AS_WRITTEN]
Span = Annotated[int | timedelta, BeforeValidator(_span), _AS_WRITTEN]
"""A number of steps, or a duration."""
Timestamp = Annotated[datetime, BeforeValidator(_moment)]
Zone = Annotated[str, AfterValidator(_zone)]
Name = Annotated[str, AfterValidator(check_name)]
Url = Annotated[str, Field(min_length=1), AfterValidator(check_url)]
ListOrOne = Annotated[list[T], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
"""A list, in which a lone item needs no brackets."""


class Period(ConfigSection):
    """From one time until just before another. Either end may be left open."""

    since: Timestamp | None = Field(None, alias="from")
    until: Timestamp | None = Field(None, alias="to")

    def bounds(self, zone: tzinfo) -> tuple[int, int]:
        return to_timestamp_ns(self.since, zone) if self.since else -FAR_FUTURE, to_timestamp_ns(
            self.until, zone
        ) if self.until else FAR_FUTURE
