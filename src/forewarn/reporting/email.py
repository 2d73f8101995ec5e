"""Composing the nightly email. It holds all that a reader needs, and loads nothing from anywhere."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from email.message import EmailMessage
from email.utils import formatdate

from forewarn.hashing import short_hash
from forewarn.notifications.smtp import SEVEN_BIT, mailbox_of
from forewarn.reporting.nightly_report import NightlyReport
from forewarn.reporting.open_items import OpenItem
from forewarn.reporting.rendering import render

MAX_HTML_BYTES = 80_000
"""Gmail cuts a message off at about 100 KB, and encoding it for the way adds up to a fifth."""
MAX_CHARTS = 20


@dataclass(frozen=True)
class MailLimits:
    """How many of each thing the mail has room for. The others are counted, and left to the report."""

    cards: int
    """Items in full."""
    lines: int
    """Further items, in one line each."""
    machines: int
    """Machines with their models' decisions."""
    names: int
    """Further machines, by name."""


def compose(nightly: NightlyReport, sender: str, recipients: list[str]) -> EmailMessage:
    """The report as a message in plain text and in HTML, with a chart for each finding."""
    message = EmailMessage(SEVEN_BIT)
    message["Subject"] = " ".join(nightly.subject.split())
    message["From"] = sender
    message["Date"] = formatdate(localtime=True)
    if recipients:
        message["To"] = ", ".join(recipients)
    # If a crash makes this go out twice, mail programs know it for the same message.
    domain = mailbox_of(sender).rpartition("@")[2]
    message["Message-ID"] = f"<{short_hash(nightly.report, recipients)}@{domain}>"
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(render("email.txt", nightly=nightly))
    html, charts = _html(nightly)
    message.add_alternative(html, subtype="html")
    body = message.get_body(("html",))
    for item_id, png in charts.items():
        body.add_related(png, "image", "png", cid=f"<{item_id}@forewarn>", disposition="inline")  # type: ignore[union-attr]
    return message


def _html(nightly: NightlyReport) -> tuple[str, dict[str, bytes]]:
    """The fullest HTML that fits, and the charts in it by the id of their item."""
    urgent = _one_machine_after_another([item for item in nightly.items if not item.acknowledgement])
    troubled = {item.machine for item in nightly.items}
    machines = sorted(nightly.machines, key=lambda machine: (not machine.has_changes, machine.name not in troubled))
    charted = [item.id for item in urgent if item.id in nightly.charts][:MAX_CHARTS]
    sources = {item_id: f"cid:{item_id}@forewarn" for item_id in charted}
    for room in _rooms(len(urgent), len(nightly.items) + len(nightly.ended), len(machines)):
        html = render("email.html", nightly=nightly, urgent=urgent, machines=machines, room=room, charts=sources)
        if len(html.encode()) <= MAX_HTML_BYTES:
            break
    return html, {item_id: nightly.charts[item_id] for item_id in charted if sources[item_id] in html}


def _rooms(urgent: int, items: int, machines: int) -> Iterator[MailLimits]:
    """Ever less room. Machines' details go first, and the first few items last."""
    room = MailLimits(cards=min(urgent, 50), lines=min(items, 300), machines=min(machines, 80), names=machines)
    yield room
    for part, least in [
        ("machines", 5),
        ("cards", 12),
        ("lines", 40),
        ("machines", 0),
        ("lines", 0),
        ("cards", 1),
        ("names", 0),
    ]:
        while getattr(room, part) > least:
            room = replace(room, **{part: max(least, getattr(room, part) * 3 // 4)})
            yield room


def _one_machine_after_another(items: list[OpenItem]) -> list[OpenItem]:
    """Each machine's first three items come before any machine's fourth, so that one cannot crowd out the rest."""
    seen: Counter[str | None] = Counter()
    rounds = {}
    for item in items:
        rounds[item.id] = seen[item.machine] // 3
        seen[item.machine] += 1
    return sorted(items, key=lambda item: rounds[item.id])
