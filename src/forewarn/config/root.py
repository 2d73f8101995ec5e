"""The top of the config, and the models that it asks for."""

from collections.abc import Iterator
from datetime import timedelta, tzinfo
from functools import cached_property
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from forewarn.config.defaults import with_defaults
from forewarn.config.detectors import Detector
from forewarn.config.machines import Machine
from forewarn.config.models import ModelSpec
from forewarn.config.notifications import Email, Webhook
from forewarn.config.values import ConfigSection, Duration, ListOrOne, Name, Url, Zone
from forewarn.errors import UsageError, suggest
from forewarn_edge.live import Live
from forewarn_edge.zones import parse_zone


class Config(ConfigSection):
    """All of `forewarn.yaml`."""

    plant: str = Field("Forewarn", pattern=r"^[^\r\n]+$")
    timezone: Zone = "UTC"
    schedule: str = "0 2 * * *"
    simulated: bool = False
    price_per_kwh: float | None = Field(None, ge=0)
    currency: str = "EUR"
    email: Email = Email()
    webhooks: ListOrOne[Webhook] = []
    releases: Url = "releases"
    remote: Url | None = Field(None, pattern="://|^/")
    keep: Duration = timedelta(days=90)
    time_limit: Duration = timedelta(hours=2)
    registry: Url | None = None
    broker: Url | None = Field(None, pattern="^mqtts?://.")
    defaults: dict[str, Any] = {}
    machines: dict[Name, Machine] = Field(min_length=1)

    _apply_defaults = model_validator(mode="before")(with_defaults)

    @field_validator("schedule")
    @classmethod
    def _is_cron(cls, schedule: str) -> str:
        from croniter import croniter

        if not croniter.is_valid(schedule):
            raise ValueError(f'`{schedule}` is not a cron expression. Each night at two is "0 2 * * *"')
        return schedule

    @model_validator(mode="after")
    def _webhooks_are_consistent(self) -> Self:
        names = [webhook.name for webhook in self.webhooks]
        for webhook in self.webhooks:
            if names.count(webhook.name) > 1:
                raise ValueError(f"has two webhooks called `{webhook.name}`")
            for machine in webhook.machines:
                if machine not in self.machines:
                    hint = suggest(machine, self.machines)
                    raise ValueError(f"has no machine `{machine}`, which the webhook `{webhook.name}` names. {hint}")
        return self

    @property
    def zone(self) -> tzinfo:
        """The plant's time zone."""
        return parse_zone(self.timezone)

    @cached_property
    def models(self) -> dict[str, ModelSpec[Detector]]:
        """Every model of every machine, by name."""
        return {model.name: model for machine in self.machines for model in self.models_of(machine)}

    @property
    def live(self) -> dict[str, Live]:
        """The `live` block of each machine that has one, as a release holds it."""
        return {
            name: machine.live.released(machine.source[0].timezone or self.timezone)
            for name, machine in self.machines.items()
            if machine.live
        }

    def models_of(self, name: str) -> Iterator[ModelSpec[Detector]]:
        """The models of one machine."""
        machine = self.machine(name)
        for label, detector in machine.detectors.items():
            yield from detector.models(ModelSpec(f"{name}.{label}", name, machine, detector, self))

    def excerpt(self, machine: str) -> dict[str, Any]:
        """As JSON, a config of only what training needs for one machine."""
        keys: Any = dict.fromkeys(["timezone", "simulated", "price_per_kwh", "currency", "remote", "registry"], True)
        only, private = keys | {"machines": {machine}}, {"machines": {machine: {"notify"}}}
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True, include=only, exclude=private)

    def machine(self, name: str) -> Machine:
        """A machine by name. Raises UsageError if there is none."""
        if name not in self.machines:
            raise UsageError(f"There is no machine `{name}`. {suggest(name, self.machines)}")
        return self.machines[name]

    def model(self, name: str) -> ModelSpec[Detector]:
        """A model by name. Raises UsageError if there is none."""
        if name not in self.models:
            raise UsageError(f"There is no model `{name}`. {suggest(name, self.models)}")
        return self.models[name]
