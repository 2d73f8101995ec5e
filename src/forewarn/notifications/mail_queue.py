"""Mail that waits for the server. No message, and no recipient, ever holds up another.

A message is a file `NAME.eml`. Once some of its recipients have it, `NAME.json` lists those who still wait.
"""

import smtplib
import time
from collections.abc import Collection
from contextlib import closing, suppress
from dataclasses import dataclass, field
from email import message_from_bytes
from email.message import EmailMessage
from pathlib import Path
from typing import Literal

from forewarn.config.notifications import Email
from forewarn.documents import VersionedDocument
from forewarn.notifications.errors import DeliveryError
from forewarn.notifications.smtp import SEVEN_BIT, MessageRefused, Reply, connect, mailbox_of, send
from forewarn_edge.files import write_atomically

ADDRESS_REFUSED = "address_refused"
MAX_WAIT = 30 * 86_400
"""Seconds. Later mail lists all that is still open, so nothing is lost by giving up on older mail."""


class MailEnvelope(VersionedDocument):
    """The recipients who still wait for a message."""

    format: Literal[1] = 1
    recipients: list[str] = []


@dataclass
class MailResult:
    """What came of sending some mail."""

    reached: list[str] = field(default_factory=list)
    """For each message, the addresses that got it, with commas between them."""
    accepted: set[str] = field(default_factory=set)
    """The mailboxes that the server took mail for."""
    errors: dict[tuple[str, str], DeliveryError] = field(default_factory=dict)
    is_server_down: bool = False

    def add_error(self, error: DeliveryError) -> None:
        """Keep one error of each kind and subject."""
        self.errors[error.kind, error.subject] = error


@dataclass(frozen=True)
class MailQueue:
    """The waiting mail in `folder`. Mail that is given up on moves to `outbox`.

    `addresses` are all that the config names. The sender, too, is the config's at the time of sending, so
    correcting the config also corrects the mail that waits.
    """

    folder: Path
    outbox: Path
    email: Email
    addresses: Collection[str]

    def add(self, name: str, message: EmailMessage) -> None:
        """Store a message, to be sent by `send_all`."""
        write_atomically(self.folder / f"{name}.eml", message.as_bytes())

    def send_all(self) -> MailResult:
        """Try each waiting message, oldest first."""
        result = MailResult()
        paths = sorted(self.folder.glob("*.eml"), key=lambda path: (path.stat().st_mtime_ns, path.name))
        if not paths:
            return result
        try:
            with closing(connect(self.email.smtp or "")) as server:
                self._send_each(server, paths, result)
                with suppress(OSError):
                    server.quit()
        except OSError as error:
            result.is_server_down = True
            result.add_error(self._server_error(f"{error}. It is kept for the next run"))
        return result

    def send_now(self, messages: list[EmailMessage]) -> MailResult:
        """Send messages without touching the disk. What does not get through is lost."""
        result = MailResult()
        try:
            with connect(self.email.smtp or "") as server:
                for message in messages:
                    self._send(server, message, _recipients_of(message), result)
        except OSError as error:
            result.add_error(self._server_error(str(error)))
        return result

    def _send_each(self, server: smtplib.SMTP, paths: list[Path], result: MailResult) -> None:
        refused: dict[Path, set[str]] = {}
        for path in paths:
            message = message_from_bytes(path.read_bytes(), policy=SEVEN_BIT)
            recipients = self._waiting_for(path, message)
            if not recipients or time.time() - path.stat().st_mtime > MAX_WAIT:
                self._give_up(path)
                continue
            replies = self._send(server, message, recipients, result)
            deferred = [recipient for recipient, reply in (replies or {}).items() if not reply.is_permanent]
            if replies is None or len(replies) == len(recipients):
                if not deferred:
                    refused[path] = set(recipients)
                continue
            if deferred:
                MailEnvelope(recipients=deferred).save(path.with_suffix(".json"))
            else:
                _delete(path)
            # The server takes mail for these people, so what it refused before was that message's own fault.
            for older in [older for older, people in refused.items() if people <= set(recipients)]:
                self._give_up(older)
                del refused[older]
        if not refused:
            result.errors.pop(("mail_refused", ""), None)

    def _send(
        self, server: smtplib.SMTP, message: EmailMessage, recipients: list[str], result: MailResult
    ) -> dict[str, Reply] | None:
        """The replies for the recipients who did not get the message, or None if it was refused as a whole."""
        del message["From"]
        message["From"] = self.email.sender
        try:
            replies = send(server, message, self.email.sender, recipients)
        except MessageRefused as refusal:
            advice = "Check `from` under `email`, and that the server lets this host send as that address."
            result.add_error(DeliveryError("mail_refused", "", f"{self.email.smtp} {refusal}.", advice))
            return None
        for recipient, reply in replies.items():
            result.add_error(self._recipient_error(recipient, reply))
        if reached := [recipient for recipient in recipients if recipient not in replies]:
            result.reached.append(", ".join(reached))
            result.accepted.update(reached)
        return replies

    def _waiting_for(self, path: Path, message: EmailMessage) -> list[str]:
        """The mailboxes to send to. If nobody has the message and its addresses have left the config, `to` gets it."""
        known, envelope = set(map(mailbox_of, self.addresses)), path.with_suffix(".json")
        if envelope.exists():
            return [recipient for recipient in MailEnvelope.load(envelope).recipients if recipient in known]
        if recipients := [recipient for recipient in _recipients_of(message) if recipient in known]:
            return recipients
        del message["To"]
        message["To"] = ", ".join(self.email.to)
        return list(map(mailbox_of, self.email.to))

    def _give_up(self, path: Path) -> None:
        write_atomically(self.outbox / path.name, path.read_bytes())
        _delete(path)

    def _server_error(self, cause: str) -> DeliveryError:
        message = f"Mail could not be sent through {self.email.smtp}: {cause}."
        return DeliveryError("mail_down", "", message, "Check the server, and try it with `forewarn check`.")

    def _recipient_error(self, recipient: str, reply: Reply) -> DeliveryError:
        if reply.is_permanent:
            message = f"{self.email.smtp} refused mail to {recipient}: {reply}."
            return DeliveryError(ADDRESS_REFUSED, recipient, message, "Correct the address, or remove it.")
        message = f"{self.email.smtp} put off mail to {recipient}: {reply}. It is kept for the next run."
        return DeliveryError("mail_deferred", recipient, message, "If this lasts, check that mailbox.")


def _recipients_of(message: EmailMessage) -> list[str]:
    return [mailbox_of(address.addr_spec) for address in message["To"].addresses] if message["To"] else []


def _delete(path: Path) -> None:
    path.unlink()
    path.with_suffix(".json").unlink(missing_ok=True)
