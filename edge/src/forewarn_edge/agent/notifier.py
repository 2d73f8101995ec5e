"""Posting a device's warnings to webhooks: spooled, in order, and not so often that people mute the channel."""

import json
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from forewarn_edge.agent.problems import Problems
from forewarn_edge.agent.spool import Spool
from forewarn_edge.agent.worker import Worker
from forewarn_edge.stream.scorer import CANNOT_JUDGE, STOPPED, WARNING, Event
from forewarn_edge.webhooks import Receiver, Tone, WebhookError, url_of, variable_of

CHAT_LIMIT, PROGRAM_LIMIT = (5, 600), (10, 1)
"""The most posts within so many seconds. A chat gets what has waited in one message."""
_LINES = 10
_LONGEST_WAIT = 60
_TONES: dict[str, Tone] = {WARNING: "warning", CANNOT_JUDGE: "failure"}
_RENAMED = {"type": "state", "version": "model_version"}
"""Apprise's JSON has fields of its own with these names."""


@dataclass
class _Webhook:
    name: str
    spool: Spool
    receiver: Receiver | None = None
    posted: deque[float] = field(default_factory=lambda: deque(maxlen=max(CHAT_LIMIT[0], PROGRAM_LIMIT[0])))
    retry_at: float = 0
    failures: int = 0


class Notifier(Worker):
    """Posts each warning and each `cannot_judge`, and the event that ends it. A start or a stop is no news."""

    def __init__(self, home: Path, names: Iterable[str], problems: Problems, unsettled: Iterable[str]) -> None:
        """`unsettled` are the models whose last post, before the agent started, still awaits its end."""
        super().__init__("notifier", problems)
        self.unsettled = set(unsettled)
        self._webhooks = [_Webhook(name, Spool(home / f"webhook-{name}.db", problems)) for name in names]

    def add(self, event: Event) -> int:
        """Queue an event, if it is news. Returns how many old ones were dropped to make room."""
        if event["type"] not in _TONES and event["event"] not in self.unsettled:
            return 0
        (self.unsettled.add if event["type"] in _TONES else self.unsettled.discard)(event["event"])
        return sum(webhook.spool.add(webhook.name, json.dumps(event)) for webhook in self._webhooks)

    def mend(self) -> None:
        """Write to the spools what could not be written before."""
        for webhook in self._webhooks:
            webhook.spool.mend()

    def work(self) -> None:
        self._stopping.wait(0.1)
        for webhook in self._webhooks:
            if time.monotonic() < webhook.retry_at:
                continue
            part = f"webhook {webhook.name}"
            try:
                self._post(webhook)
            except WebhookError as error:
                webhook.failures += 1
                webhook.retry_at = time.monotonic() + min(2 ** (webhook.failures - 1), _LONGEST_WAIT)
                advice = f"Check {variable_of(webhook.name)}. Its warnings wait"
                self._problems.report(part, f"The webhook `{webhook.name}` cannot be reached: {error}. {advice}.")
            else:
                webhook.failures = 0
                self._problems.report(part, None)

    def _post(self, webhook: _Webhook) -> None:
        if webhook.receiver is None:
            if not find_spec("apprise"):
                raise WebhookError("the agent is installed without its extra `webhooks`")
            webhook.receiver = Receiver(url_of(webhook.name))
        most, seconds = PROGRAM_LIMIT if webhook.receiver.is_program else CHAT_LIMIT
        while webhook.spool and sum(time.monotonic() - at < seconds for at in webhook.posted) < most:
            waiting = webhook.spool.waiting()[: 1 if webhook.receiver.is_program else None]
            events = [json.loads(payload) for _, (_, payload) in waiting]
            fields = {_RENAMED.get(key, key): value for key, value in events[-1].items()}
            webhook.receiver.post(*_worded(events), _TONES.get(events[-1]["type"], "success"), fields)
            webhook.posted.append(time.monotonic())
            webhook.spool.remove([number for number, _ in waiting])


def _worded(events: list[Event]) -> tuple[str, str]:
    """A title and a text. Of several events, the title has the newest."""
    lines = [f"{_headline(event)} at {event['time'][:19].replace('T', ' ')} UTC{_details(event)}." for event in events]
    earlier = [f"{len(lines) - _LINES:,} earlier events are in the device's log."] if len(lines) > _LINES else []
    return _headline(events[-1]), "\n".join([*earlier, *lines[-_LINES:]])


def _headline(event: Event) -> str:
    words = {WARNING: "Warning from {}", CANNOT_JUDGE: "{} cannot judge", STOPPED: "The machine of {} is stopped"}
    return words.get(event["type"], "{} is clear again").format(event["event"])


def _details(event: Event) -> str:
    """A kind's own words, its `reason` or `explanation`, take the place of the bare fields."""
    details = [event.get("reason") or event.get("explanation", "").rstrip(".")]
    if event["type"] == WARNING and not any(details):
        details += [
            event.get("class"),
            event.get("probability") and f"probability {event['probability']:.0%}",
            event.get("sensors") and f"look at {', '.join(event['sensors'])}",
        ]
    details.append(event.get("missing") and f"no reading of {', '.join(event['missing'])}")
    return f": {'; '.join(filter(None, details))}" if any(details) else ""
