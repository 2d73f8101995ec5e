"""Talking to an SMTP server. Everything is sent as 7-bit text, unless an address itself needs SMTPUTF8."""

import os
import smtplib
import ssl
from base64 import b64encode
from collections.abc import Sequence
from email import policy
from email.message import EmailMessage
from email.utils import parseaddr
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from forewarn.errors import ForewarnError

PASSWORD = "FOREWARN_SMTP_PASSWORD"
SEVEN_BIT = policy.SMTP.clone(cte_type="7bit")
_TIMEOUT = 30


class Reply(NamedTuple):
    """A server's refusal."""

    code: int
    text: str

    @property
    def is_permanent(self) -> bool:
        """Whether trying again is pointless until something is changed."""
        return self.code >= 500

    def __str__(self) -> str:
        return f"{self.code} {self.text}"


class MessageRefused(ForewarnError):
    """The server refused the sender or the content, and so nobody got the message."""


def try_server(url: str) -> None:
    """Connect and log in. Raises ForewarnError if that fails."""
    try:
        connect(url).quit()
    except OSError as error:
        raise ForewarnError(f"{url} cannot be used: {error}") from error


def connect(url: str) -> smtplib.SMTP:
    """A connection that is ready for mail, over TLS if the server offers it. Raises OSError."""
    address, tls = urlsplit(url), ssl.create_default_context()
    host = address.hostname or ""
    if address.scheme == "smtps":
        server: smtplib.SMTP = smtplib.SMTP_SSL(host, address.port or 465, timeout=_TIMEOUT, context=tls)
    else:
        server = smtplib.SMTP(host, address.port or 25, timeout=_TIMEOUT)
    try:
        server.ehlo_or_helo_if_needed()
        if server.has_extn("starttls") and address.scheme == "smtp":
            server.starttls(context=tls)
            server.ehlo()
        if address.username:
            _log_in(server, host, unquote(address.username))
    except OSError:
        server.close()
        raise
    return server


def send(server: smtplib.SMTP, message: EmailMessage, sender: str, recipients: Sequence[str]) -> dict[str, Reply]:
    """Send a message, and return the replies for the recipients who did not get it.

    Raises MessageRefused if the connection can still be used, and OSError if not.
    """
    mailboxes = {recipient: mailbox_of(recipient) for recipient in recipients}
    refused = {}
    if not server.has_extn("smtputf8"):
        reply = Reply(553, "the address is not ASCII, and the server does not offer SMTPUTF8")
        if not mailbox_of(sender).isascii():
            raise MessageRefused(f"refused the sender {sender}: {reply}")
        refused = {recipient: reply for recipient, mailbox in mailboxes.items() if not mailbox.isascii()}
    possible = [mailbox for recipient, mailbox in mailboxes.items() if recipient not in refused]
    if not possible:
        return refused
    try:
        replies = server.send_message(message, mailbox_of(sender), possible)
    except smtplib.SMTPRecipientsRefused as error:
        # After a 421, smtplib stops asking. Those that it had not refused by then have not got the message either.
        replies = dict.fromkeys(possible, (421, b"the server closed the connection")) | error.recipients
    except smtplib.SMTPSenderRefused as error:
        raise MessageRefused(f"refused the sender {sender}: {_reply(error.smtp_code, error.smtp_error)}") from error
    except smtplib.SMTPDataError as error:
        raise MessageRefused(f"refused the message: {_reply(error.smtp_code, error.smtp_error)}") from error
    return refused | {each: _reply(*replies[mailbox]) for each, mailbox in mailboxes.items() if mailbox in replies}


def mailbox_of(address: str) -> str:
    """An address without its display name, and with its domain in ASCII."""
    user, _, domain = parseaddr(address)[1].rpartition("@")
    try:
        return f"{user}@{domain.encode('idna').decode()}"
    except UnicodeError:  # no domain at all, which the server will say
        return f"{user}@{domain}"


def _log_in(server: smtplib.SMTP, host: str, user: str) -> None:
    if not isinstance(server.sock, ssl.SSLSocket) and not _is_loopback(host):
        raise smtplib.SMTPNotSupportedError("the server offers no TLS, so the password would travel in the clear")
    if PASSWORD not in os.environ:
        raise smtplib.SMTPException(f"{PASSWORD} is not set")
    password = os.environ[PASSWORD]
    if (user + password).isascii():
        server.login(user, password)
        return
    credentials = b64encode(f"\0{user}\0{password}".encode()).decode()  # smtplib's login knows only ASCII
    code, text = server.docmd("AUTH", f"PLAIN {credentials}")
    if code != 235:
        raise smtplib.SMTPAuthenticationError(code, text)


def _reply(code: int, text: bytes | str) -> Reply:
    words = (text.decode(errors="replace") if isinstance(text, bytes) else text).split()
    return Reply(code, " ".join(words)[:300].rstrip("."))


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
