"""Posting new and ended items to Teams, Slack or any program, through Apprise.

A webhook's URL is its password. It comes from the environment, and is kept out of every log and message.
"""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, Literal
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import BaseModel

from forewarn.config.notifications import Webhook
from forewarn.documents import VersionedDocument
from forewarn.errors import ForewarnError
from forewarn.notifications.errors import DeliveryError

WEBHOOK_DOWN = "webhook_down"
MAX_CHAT_MESSAGES = 8
"""A night's further events are summed up in one message. A program gets every event."""
MAX_WAITING = 5000
_NO_MARKUP = str.maketrans("<>&[]@*", "‹›＆［］＠∗")  # noqa: RUF001


class Event(BaseModel):
    """An item has opened or ended."""

    title: str
    text: str
    fields: dict[str, str | None]
    """What a program gets besides the title and the text. `id` and `event` identify it."""


class WaitingEvents(VersionedDocument):
    """The events that one webhook has not yet taken, oldest first."""

    format: Literal[1] = 1
    events: list[Event] = []


@dataclass(frozen=True)
class WebhookQueue:
    """One webhook, and its waiting events, which are stored in `folder`."""

    webhook: Webhook
    folder: Path

    def add(self, events: list[Event]) -> None:
        """Store events, to be sent by `send_all`. One that already waits is not added again."""
        if events:
            waiting = {(each.fields["id"], each.fields["event"]): each for each in [*self._waiting(), *events]}
            self._keep(list(waiting.values())[-MAX_WAITING:])

    def send_all(self) -> DeliveryError | None:
        """Post the waiting events in order. Those that fail wait for the next run."""
        try:
            self._send(self._waiting())
        except ForewarnError as error:
            advice = f"Check the URL in {self.webhook.variable}. Its messages are kept for the next run."
            message = f"The webhook `{self.webhook.name}` cannot be reached: {error}."
            return DeliveryError(WEBHOOK_DOWN, self.webhook.name, message, advice)
        return None

    def _send(self, events: list[Event]) -> None:
        if not (url := os.environ.get(self.webhook.variable, "").strip()):
            raise ForewarnError("its URL is not set")
        if not events:
            return
        with _captured_log() as log:
            service = _service(url)
            if not _is_program(service):
                events = _summed_up(events)
            failed: list[Event] = []
            for place, event in enumerate(events):
                # A receiver may refuse one event for good, so one failure does not hold up the other items.
                must_wait = len(failed) >= 3 or any(each.fields["id"] == event.fields["id"] for each in failed)
                if must_wait or not _post(service, event):
                    failed.append(event)
                else:
                    self._keep(failed + events[place + 1 :])
            if failed:
                raise ForewarnError(_reason(log))

    def _waiting(self) -> list[Event]:
        return WaitingEvents.load(self._path).events

    def _keep(self, events: list[Event]) -> None:
        if events:
            WaitingEvents(events=events).save(self._path)
        else:
            self._path.unlink(missing_ok=True)

    @property
    def _path(self) -> Path:
        return self.folder / f"{self.webhook.name}.json"


def _service(url: str) -> Any:
    """Apprise's service for a URL. A web address that is not Teams' or Slack's gets plain JSON."""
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
        raise ForewarnError("its URL is neither a web address nor one that Apprise knows")
    service.include_image = False  # it would be fetched from Apprise's own site
    service.redirects = False  # a redirected POST becomes a GET, which succeeds and delivers nothing
    return service


def _is_program(service: Any) -> bool:
    return service.protocol == "json"


def _post(service: Any, event: Event) -> bool:
    from apprise import Apprise, NotifyFormat, NotifyType

    title, text = event.title, event.text
    if _is_program(service):
        service.payload_extras.update(event.fields)
    else:  # a name in a plant's files must not become a link or a mention
        title, text = title.translate(_NO_MARKUP), text.translate(_NO_MARKUP)
    kind = NotifyType.SUCCESS if event.fields["event"] == "ended" else NotifyType.WARNING
    return bool(Apprise(service).notify(text, title, kind, body_format=NotifyFormat.TEXT))


def _summed_up(events: list[Event]) -> list[Event]:
    if len(events) <= MAX_CHAT_MESSAGES + 1:
        return events
    rest = events[MAX_CHAT_MESSAGES:]
    title, text = f"{len(rest)} more items have opened or ended", "The email and `forewarn status` list them."
    return [*events[:MAX_CHAT_MESSAGES], rest[0].model_copy(update={"title": title, "text": text})]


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
