"""Posting new and ended items to a webhook. Those that fail wait for the next run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from pydantic import BaseModel

from forewarn.config.notifications import Webhook
from forewarn.documents import VersionedDocument
from forewarn.errors import ForewarnError
from forewarn.notifications.errors import DeliveryError
from forewarn_edge.webhooks import Receiver, WebhookError, url_of

WEBHOOK_DOWN = "webhook_down"
MAX_CHAT_MESSAGES = 8
"""A night's further events are summed up in one message. A program gets every event."""
MAX_WAITING = 5000
_WEB_SCHEMES = {"http": "http", "https": "https", "json": "http", "jsons": "https"}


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
        except (ForewarnError, WebhookError) as error:
            advice = f"Check the URL in {self.webhook.variable}. Its messages are kept for the next run."
            message = f"The webhook `{self.webhook.name}` cannot be reached: {error}."
            return DeliveryError(WEBHOOK_DOWN, self.webhook.name, message, advice)
        return None

    def _send(self, events: list[Event]) -> None:
        url = url_of(self.webhook.name)
        if not events:
            return
        receiver = Receiver(url)
        if not receiver.is_program:
            events = _summed_up(events)
        failed: list[Event] = []
        errors: list[WebhookError] = []
        for place, event in enumerate(events):
            # A receiver may refuse one event for good, so one failure does not hold up the other items.
            if len(failed) >= 3 or any(each.fields["id"] == event.fields["id"] for each in failed):
                failed.append(event)
                continue
            try:
                has_ended = event.fields["event"] == "ended"
                receiver.post(event.title, event.text, "success" if has_ended else "warning", event.fields)
            except WebhookError as error:
                failed.append(event)
                errors.append(error)
            else:
                self._keep(failed + events[place + 1 :])
        if errors:
            raise errors[-1]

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


def try_webhook(webhook: Webhook) -> None:
    """Raise ForewarnError unless a webhook's URL is valid and its server answers. No message is posted.

    The server is asked for its root, without the secret. Most of Apprise's own URLs name no server to ask.
    """
    import requests

    try:
        service = Receiver(url := url_of(webhook.name)).service
        address = urlsplit(url)
        if scheme := _WEB_SCHEMES.get(address.scheme):
            server = address.netloc.rpartition("@")[2]
            requests.head(f"{scheme}://{server}/", timeout=10, verify=service.verify_certificate)
    except WebhookError as error:
        raise ForewarnError(f"{error}. Check {webhook.variable}.") from None
    except requests.RequestException as error:  # its text holds a part of the URL
        is_tls = isinstance(error, requests.exceptions.SSLError)
        cause = "TLS failed, as when its certificate is not trusted" if is_tls else "the connection failed"
        raise ForewarnError(f"{cause}. Check {webhook.variable}.") from None


def _summed_up(events: list[Event]) -> list[Event]:
    if len(events) <= MAX_CHAT_MESSAGES + 1:
        return events
    rest = events[MAX_CHAT_MESSAGES:]
    title, text = f"{len(rest)} more items have opened or ended", "The email and `forewarn status` list them."
    return [*events[:MAX_CHAT_MESSAGES], rest[0].model_copy(update={"title": title, "text": text})]
