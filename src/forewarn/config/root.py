"""The top of the config, and the models that it asks for."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta, tzinfo
from functools import cached_property
from typing import Any, Generic, Literal, Self, TypeVar
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from forewarn.config.defaults import with_defaults
from forewarn.config.detectors import Detector, FaultCodes, Forecaster
from forewarn.config.machines import Machine
from forewarn.config.values import Address, Duration, Many, Name, Section, Url, Zone
from forewarn.errors import UsageError, suggest
from forewarn_edge.zones import parse_zone

_LEARNED_FROM = {"every", "stale_after", "running_when", "sensors", "ignore", "learn_since", "history"}
Kind = TypeVar("Kind", bound=Detector, covariant=True)


class Email(Section):
    to: Many[Address] = []
    sender: Address = Field("forewarn@localhost", alias="from")
    smtp: Url | None = None
    public_url: Url | None = None
    when: Literal["always", "on_change"] = "always"

    @model_validator(mode="after")
    def _addressed(self) -> Self:
        if self.smtp and not self.to:
            raise ValueError("has an `smtp` server, but nobody in `to`")
        return self

    @field_validator("smtp")
    @classmethod
    def _server(cls, url: str) -> str:
        server = urlsplit(url)
        if server.scheme not in ("smtp", "smtps") or not server.hostname or server.port == 0:
            raise ValueError("must look like smtp://mail.example.com:587 or smtps://user@mail.example.com")
        return url


@dataclass(frozen=True)
class ModelSpec(Generic[Kind]):
    """One registry entry, with the parts of the config that define it."""

    name: str
    machine_name: str
    machine: Machine
    detector: Kind
    config: "Config"
    codes: tuple[str, ...] = ()

    @property
    def zone(self) -> tzinfo:
        return self.config.zone

    @property
    def horizon(self: "ModelSpec[Forecaster]") -> int:
        return self.machine.steps(self.detector.horizon)

    @property
    def min_lead(self: "ModelSpec[Forecaster]") -> int:
        return self.machine.steps(self.detector.min_lead)

    @property
    def merge_within(self: "ModelSpec[Forecaster]") -> int:
        default = max(self.horizon, self.machine.steps(timedelta(minutes=2)))
        return self.machine.steps(self.detector.merge_within or default)

    @property
    def settings(self) -> dict[str, object]:
        """Every key that bears on what the model learns."""
        return {
            "machine": self.machine.model_dump(mode="json", include=_LEARNED_FROM),
            "detector": self.detector.model_dump(mode="json", exclude={"codes", "promotion"}),
            "codes": self.codes,
        }


class Config(Section):
    plant: str = Field("Forewarn", pattern=r"^[^\r\n]+$")
    timezone: Zone = "UTC"
    schedule: str = "0 2 * * *"
    simulated: bool = False
    price_per_kwh: float | None = Field(None, ge=0)
    currency: str = "EUR"
    email: Email = Email()
    releases: Url = "releases"
    remote: Url | None = Field(None, pattern="://|^/")
    keep: Duration = timedelta(days=90)
    registry: Url | None = None
    broker: Url | None = Field(None, pattern="^mqtts?://.")
    defaults: dict[str, Any] = {}
    machines: dict[Name, Machine] = Field(min_length=1)

    _share = model_validator(mode="before")(with_defaults)

    @field_validator("schedule")
    @classmethod
    def _cron(cls, schedule: str) -> str:
        from croniter import croniter

        if not croniter.is_valid(schedule):
            raise ValueError(f'`{schedule}` is not a cron expression. Each night at two is "0 2 * * *"')
        return schedule

    @property
    def zone(self) -> tzinfo:
        return parse_zone(self.timezone)

    @cached_property
    def models(self) -> dict[str, ModelSpec[Detector]]:
        return {model.name: model for machine in self.machines for model in self.models_of(machine)}

    def models_of(self, name: str) -> Iterator[ModelSpec[Detector]]:
        machine = self.machine(name)
        for label, detector in machine.detectors.items():
            if isinstance(detector, FaultCodes):
                for pool, codes in detector.codes.items():
                    yield ModelSpec(f"{name}.{label}.{pool}", name, machine, detector, self, tuple(codes))
            else:
                yield ModelSpec(f"{name}.{label}", name, machine, detector, self)

    def excerpt(self, machine: str) -> dict[str, Any]:
        """As JSON, a config of only what training needs for one machine."""
        keys: Any = dict.fromkeys(["timezone", "simulated", "price_per_kwh", "currency", "remote", "registry"], True)
        only, private = keys | {"machines": {machine}}, {"machines": {machine: {"notify"}}}
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True, include=only, exclude=private)

    def machine(self, name: str) -> Machine:
        if name not in self.machines:
            raise UsageError(f"There is no machine `{name}`. {suggest(name, self.machines)}")
        return self.machines[name]

    def model(self, name: str) -> ModelSpec[Detector]:
        if name not in self.models:
            raise UsageError(f"There is no model `{name}`. {suggest(name, self.models)}")
        return self.models[name]
