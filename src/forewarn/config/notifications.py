"""Who is told of a night, and how."""

from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from forewarn.config.values import Address, ConfigModel, ListOrOne, Url


class Email(ConfigModel):
    to: ListOrOne[Address] = []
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
