"""Posting to Teams, Slack or any program, through Apprise. The plant and the device both do.

A webhook's URL is its password. It comes from the environment, and is kept out of every log and message.
"""

import logging
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from typing import Any, Literal
from urllib.parse import parse_qsl, unquote, urlsplit

NAME = "[a-z][a-z0-9_]{0,39}"
Tone = Literal["warning", "success", "failure"]
_NO_MARKUP = str.maketrans("<>&[]@*", "‹›＆［］＠∗")  # noqa: RUF001


class WebhookError(Exception):
    """A webhook cannot be used. The message says why, and holds no part of the URL."""


def variable_of(name: str) -> str:
    """The environment variable that holds a webhook's URL."""
    return f"FOREWARN_WEBHOOK_{name.upper()}"


def url_of(name: str) -> str:
    """A webhook's URL. Raises WebhookError."""
    if not (url := os.environ.get(variable_of(name), "").strip()):
        raise WebhookError("its URL is not set")
    return url


class Receiver:
    """What is behind a URL. A web address that is not Teams' or Slack's is a program, and gets plain JSON."""

    def __init__(self, url: str) -> None:
        with _captured_log():
            self.service = _service(url)
        self.is_program: bool = self.service.protocol == "json"
        self._own_fields = dict(self.service.payload_extras) if self.is_program else {}

    def post(self, title: str, text: str, tone: Tone, fields: Mapping[str, Any]) -> None:
        """Post one message, or raise WebhookError. Only a program gets the `fields`."""
        from apprise import Apprise, NotifyFormat, NotifyType

        if self.is_program:
            self.service.payload_extras = {**self._own_fields, **fields}
        else:  # a name in a plant's files must not become a link or a mention
            title, text = title.translate(_NO_MARKUP), text.translate(_NO_MARKUP)
        with _captured_log() as log:
            if not Apprise(self.service).notify(text, title, NotifyType(tone), body_format=NotifyFormat.TEXT):
                raise WebhookError(_reason(log))


def _service(url: str) -> Any:
    """Apprise's service for a URL."""
    from apprise import Apprise
    from apprise.plugins.custom_json import NotifyJSON
    from apprise.plugins.slack import NotifySlack
    from apprise.plugins.workflows import NotifyWorkflows

    is_web_address = url.lower().startswith(("http://", "https://"))
    if not is_web_address or NotifySlack.parse_native_url(url) or NotifyWorkflows.parse_native_url(url):
        service: Any = Apprise.instantiate(url)
    else:
        try:
            address = urlsplit(url)
            service = NotifyJSON(
                schema="json",
                host=address.hostname,
                port=address.port,
                secure=address.scheme == "https",
                user=address.username and unquote(address.username),
                password=address.password and unquote(address.password),
                fullpath=address.path,
                params=dict(parse_qsl(address.query, keep_blank_values=True)),
            )
        except ValueError:
            service = None
    if service is None:
        raise WebhookError("its URL is neither a web address nor one that Apprise knows")
    service.include_image = False  # it would be fetched from Apprise's own site
    service.redirects = False  # a redirected POST becomes a GET, which succeeds and delivers nothing
    return service


@contextmanager
def _captured_log() -> Iterator[list[logging.LogRecord]]:
    """Apprise logs URLs, or parts of them, so its log is kept from every other handler."""
    logger, handler = logging.getLogger("apprise"), BufferingHandler(capacity=10**6)
    handlers, propagate = logger.handlers, logger.propagate
    logger.handlers, logger.propagate = [handler], False
    try:
        yield handler.buffer
    finally:
        logger.handlers, logger.propagate = handlers, propagate


def _reason(log: list[logging.LogRecord]) -> str:
    """The HTTP status in Apprise's log, if there is one. The rest of that log may hold the secret."""
    statuses = re.findall(r"error=(\d{3})\b", " ".join(record.getMessage() for record in log))
    return f"it answered with HTTP status {statuses[-1]}" if statuses else "the connection failed"
