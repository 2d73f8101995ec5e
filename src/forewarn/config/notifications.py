"""Who is told of a night, and how."""

import os
import re
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from forewarn.config.values import Address, ConfigSection, ListOrOne, Name, Url
from forewarn_edge.webhooks import NAME, variable_of


class Email(ConfigSection):
    """The nightly email: who gets it, through which server, and when."""

    to: ListOrOne[Address] = []
    sender: Address = Field("forewarn@localhost", alias="from")
    smtp: Url | None = None
    public_url: Url | None = Field(default_factory=lambda: os.environ.get("FOREWARN_PUBLIC_URL") or None)
    when: Literal["always", "on_change"] = "always"

    @model_validator(mode="after")
    def _has_recipients(self) -> Self:
        if self.smtp and not self.to:
            raise ValueError("has an `smtp` server, but nobody in `to`")
        return self

    @field_validator("smtp")
    @classmethod
    def _is_smtp_url(cls, url: str) -> str:
        server = urlsplit(url)
        if server.scheme not in ("smtp", "smtps") or not server.hostname or server.port == 0:
            raise ValueError("must look like smtp://mail.example.com:587 or smtps://user@mail.example.com")
        return url


class Webhook(ConfigSection):
    """A chat channel or another program that hears of new and ended items. Its URL is a secret, so it has no key."""

    name: str
    machines: ListOrOne[Name] = []
    """If any are named, it hears only of these."""

    @model_validator(mode="before")
    @classmethod
    def _from_bare_name(cls, given: object) -> object:
        return {"name": given} if isinstance(given, str) else given

    @field_validator("name")
    @classmethod
    def _is_no_url(cls, name: str) -> str:
        if not re.fullmatch(NAME, name):
            raise ValueError(
                "must be a short name of small letters, digits and _, such as `teams`. "
                "The URL is a secret, and goes in the variable FOREWARN_WEBHOOK_TEAMS"
            )
        return name

    @property
    def variable(self) -> str:
        """The environment variable that holds its URL."""
        return variable_of(self.name)
