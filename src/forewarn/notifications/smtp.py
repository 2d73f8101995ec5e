"""Sending mail over SMTP."""

import os
import smtplib
import ssl
from email import message_from_bytes, policy
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import unquote, urlsplit

from forewarn.errors import ForewarnError

PASSWORD = "FOREWARN_SMTP_PASSWORD"


def send_waiting(folder: Path, url: str) -> list[str]:
    """Send each message in a folder, oldest first, and delete it. Returns who got mail."""
    paths, reached = sorted(folder.glob("*.eml")), []
    if not paths:
        return []
    refused: list[str] = []
    try:
        with _connect(url) as server:
            for path in paths:
                message = message_from_bytes(path.read_bytes(), policy=policy.SMTP)
                try:
                    refused += server.send_message(message)
                    reached.append(str(message["To"]))
                except smtplib.SMTPRecipientsRefused as error:
                    if any(code < 500 for code, _ in error.recipients.values()):
                        raise
                    refused += error.recipients  # for good, so it must not block the mail behind it
                path.unlink()
    except OSError as error:
        raise ForewarnError(f"Mail could not be sent through {url}: {error}. It is kept for the next run.") from error
    if refused:
        raise ForewarnError(f"{url} refused mail to {', '.join(refused)}. Check the addresses.")
    return reached


def try_server(url: str) -> None:
    try:
        _connect(url).quit()
    except OSError as error:
        raise ForewarnError(f"{url} cannot be used: {error}") from error


def _connect(url: str) -> smtplib.SMTP:
    address, tls = urlsplit(url), ssl.create_default_context()
    host = address.hostname or ""
    if address.scheme == "smtps":
        server: smtplib.SMTP = smtplib.SMTP_SSL(host, address.port or 465, timeout=30, context=tls)
    else:
        server = smtplib.SMTP(host, address.port or 25, timeout=30)
    try:
        server.ehlo()
        if server.has_extn("starttls"):
            server.starttls(context=tls)
        if address.username:
            if not isinstance(server.sock, ssl.SSLSocket) and not _is_loopback(host):
                raise smtplib.SMTPNotSupportedError(
                    "the server offers no TLS, so the password would travel in the clear"
                )
            if PASSWORD not in os.environ:
                raise smtplib.SMTPException(f"{PASSWORD} is not set")
            server.login(unquote(address.username), os.environ[PASSWORD])
    except OSError:
        server.close()
        raise
    return server


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
