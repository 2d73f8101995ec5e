"""Getting the report to its readers: who gets what, and what to do when it does not get through."""

from dataclasses import dataclass, field, replace
from email.message import EmailMessage

from forewarn.notifications.errors import DeliveryError
from forewarn.notifications.mail_queue import ADDRESS_REFUSED, MailQueue, MailResult
from forewarn.notifications.smtp import mailbox_of
from forewarn.notifications.webhooks import WEBHOOK_DOWN, Event, WebhookQueue
from forewarn.plant import Plant
from forewarn.reporting.email import compose
from forewarn.reporting.nightly_report import NightlyReport
from forewarn.reporting.open_items import REMIND_AFTER, OpenItem, by_urgency, update_items
from forewarn.reporting.rendering import local
from forewarn.reporting.state import ReportState
from forewarn.results import Problem
from forewarn.times import DAY
from forewarn_edge.files import write_atomically

DELIVERY = "delivery"
"""The `step` of the items that say that a message did not get through."""


@dataclass
class Delivery:
    """One night's mail and webhook messages. They are stored first, so that a crash or an outage loses none."""

    plant: Plant
    reached: list[str] = field(default_factory=list)
    """The files that were put in the outbox, or the addresses that were sent to."""
    _mail: MailResult = field(default_factory=MailResult)
    _webhook_errors: list[DeliveryError] = field(default_factory=list)
    _accepted: set[str] = field(default_factory=set)

    @property
    def error(self) -> str | None:
        """What went wrong tonight, in sentences."""
        return " ".join(f"{error.message} {error.advice}" for error in self._errors) or None

    def enqueue(self, nightly: NightlyReport) -> None:
        """Store tonight's messages. Without an SMTP server, mail goes straight to the outbox."""
        for name, message in self._mails(nightly).items():
            if self.plant.config.email.smtp:
                self._queue.add(name, message)
            else:
                path = self._queue.outbox / f"{name}.eml"
                write_atomically(path, message.as_bytes())
                self.reached.append(path.relative_to(self.plant.root).as_posix())
        self._enqueue_events(nightly)

    def announce_own_items(self, nightly: NightlyReport, items: list[OpenItem]) -> None:
        """Tell the webhooks at once that a message did not get through, since the mail may be unable to."""
        self._enqueue_events(replace(nightly, items=items, new_ids={item.id for item in items}, ended=[]))
        failed = {error.subject for error in self._webhook_errors}
        for queue in self._webhooks:
            if queue.webhook.name not in failed:
                queue.send_all()

    def send(self) -> None:
        """Send all that waits. A mail server that was down a moment ago is not waited for a second time."""
        if self.plant.config.email.smtp and not self._mail.is_server_down:
            refusals = {key: error for key, error in self._mail.errors.items() if error.kind == ADDRESS_REFUSED}
            self._note(self._queue.send_all())
            self._mail.errors = refusals | self._mail.errors
        self._webhook_errors = [error for queue in self._webhooks if (error := queue.send_all())]

    def send_from_memory(self, nightly: NightlyReport) -> None:
        """Send tonight's mail without storing it."""
        if self.plant.config.email.smtp:
            self._note(self._queue.send_now(list(self._mails(nightly).values())))

    def update_items(self, state: ReportState, now: int) -> ReportState:
        """The state, with an item for each message that did not get through, and without those that now have."""
        problems = [Problem(step=DELIVERY, **error._asdict()) for error in self._errors]
        own = [item for item in state.items if item.step == DELIVERY]
        changes = update_items(own, problems, self._was_tried, now, state.report)
        for item in changes.open:
            item.checked = True  # a refused address stays refused until mail reaches it
        for item in changes.new:
            item.announced -= REMIND_AFTER - DAY // 2  # it came too late for tonight's mail, so tomorrow's announces it
        others = [item for item in state.items if item.step != DELIVERY]
        return state.model_copy(
            update={"items": by_urgency(others + changes.open), "ended": state.ended + changes.ended}
        )

    def _was_tried(self, item: OpenItem) -> bool:
        """Other messages are tried again on every run, but one for a refused address may have been dropped."""
        if item.kind != ADDRESS_REFUSED or not self.plant.config.email.smtp:
            return True
        return item.subject in self._accepted or item.subject not in map(mailbox_of, self._queue.addresses)

    def _mails(self, nightly: NightlyReport) -> dict[str, EmailMessage]:
        """One mail to `to` on everything, and one to each set of `notify` addresses on their machines. By name."""
        email = self.plant.config.email
        editions = {nightly.name: (nightly, email.to)}
        for number, (machines, addresses) in enumerate(self._audiences().items(), start=1):
            editions[f"{nightly.name}-{number}"] = nightly.about(machines), addresses
        return {
            name: compose(edition, email.sender, recipients)
            for name, (edition, recipients) in editions.items()
            if email.when == "always" or edition.has_changes
        }

    def _enqueue_events(self, nightly: NightlyReport) -> None:
        for queue in self._webhooks:
            queue.add(_events(nightly.about(queue.webhook.machines) if queue.webhook.machines else nightly))

    def _audiences(self) -> dict[tuple[str, ...], list[str]]:
        """The `notify` addresses, grouped by the machines that they hear of."""
        machines_by_address: dict[str, list[str]] = {}
        for name, machine in self.plant.config.machines.items():
            for address in machine.notify:
                machines_by_address.setdefault(address, []).append(name)
        audiences: dict[tuple[str, ...], list[str]] = {}
        for address, names in machines_by_address.items():
            if address not in self.plant.config.email.to:
                audiences.setdefault(tuple(names), []).append(address)
        return audiences

    def _note(self, result: MailResult) -> None:
        self._mail = result
        self.reached += result.reached
        self._accepted |= result.accepted

    @property
    def _errors(self) -> list[DeliveryError]:
        return [*self._mail.errors.values(), *self._webhook_errors]

    @property
    def _queue(self) -> MailQueue:
        config = self.plant.config
        addresses = {*config.email.to, *(address for each in config.machines.values() for address in each.notify)}
        return MailQueue(self.plant.store / "unsent", self.plant.reports / "outbox", config.email, addresses)

    @property
    def _webhooks(self) -> list[WebhookQueue]:
        return [WebhookQueue(each, self.plant.store / "unsent" / "webhooks") for each in self.plant.config.webhooks]


def _events(nightly: NightlyReport) -> list[Event]:
    new = [item for item in nightly.items if item.id in nightly.new_ids]
    changes = [(item, "opened") for item in new] + [(item, "ended") for item in nightly.ended]
    return [_event(nightly, item, event) for item, event in changes if item.kind != WEBHOOK_DOWN]


def _event(nightly: NightlyReport, item: OpenItem, event: str) -> Event:
    place = f"{nightly.plant}, {item.machine}" if item.machine else nightly.plant
    fields = {"event": event, "plant": nightly.plant} | item.summary().model_dump(
        exclude={"message", "acknowledged_by"}
    )
    if event == "ended":
        return Event(
            title=f"Ended: {item.title} ({place})", text=f"This no longer holds: {item.message}", fields=fields
        )
    text = f"{item.message} {item.advice}".strip() + f" Since {local(item.since, nightly.zone)}. Item {item.id}."
    return Event(title=f"{item.title.capitalize()} ({place})", text=text, fields=fields)
