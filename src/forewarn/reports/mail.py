"""The nightly email: composing it, and sending it or keeping it for later."""

import os
import smtplib
import ssl
from email import message_from_bytes, policy
from email.message import EmailMessage
from email.utils import formatdate, parseaddr
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import unquote, urlsplit

from forewarn.errors import ForewarnError
from forewarn.files import digest as digest_of
from forewarn.reports.digest import Digest
from forewarn.reports.pages import render

PASSWORD = "FOREWARN_SMTP_PASSWORD"
HTML_BYTES = 95_000
"""Mail programs cut off what is longer than about 100 KB."""
CHARTS = 8


def compose(digest: Digest, sender: str, recipients: list[str]) -> EmailMessage:
    message = EmailMessage(policy.SMTP)
    message["Subject"], message["From"], message["Date"] = digest.subject, sender, formatdate(localtime=True)
    if recipients:
        message["To"] = ", ".join(recipients)
    # If a crash makes this go out twice, mail programs know it for the same message.
    message["Message-ID"] = f"<{digest_of(digest.report, recipients)}@{parseaddr(sender)[1].partition('@')[2]}>"
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(render("email.txt", digest=digest))
    findings = [(machine, finding) for machine in digest.machines for finding in machine.new_findings[:2]]
    charted = {f"chart{place}@forewarn": pair for place, pair in enumerate(findings[:CHARTS])}
    charts = {(machine.name, finding.sensor): f"cid:{cid}" for cid, (machine, finding) in charted.items()}
    message.add_alternative(_html(digest, charts), subtype="html")
    html = message.get_body(("html",))
    for cid, (_, finding) in charted.items():
        from forewarn.reports.charts import trend  # most nights need no chart, nor the wait for matplotlib

        html.add_related(trend(finding.trend), "image", "png", cid=f"<{cid}>")  # type: ignore[union-attr]
    return message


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


def _html(digest: Digest, charts: dict[tuple[str, str], str]) -> str:
    """Machines with news come first. Those that do not fit are named, and left to the report."""
    machines = sorted(digest.machines, key=lambda machine: (not machine.todo, machine.is_quiet))
    shown = len(machines)
    while True:
        html = render("email.html", digest=digest, machines=machines[:shown], others=machines[shown:], charts=charts)
        if len(html.encode()) <= HTML_BYTES or shown == 0:
            return html
        shown = shown * 4 // 5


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
