"""The nightly email: composing it, and sending it or keeping it for later."""

from email import policy
from email.message import EmailMessage
from email.utils import formatdate, parseaddr

from forewarn.hashing import short_hash
from forewarn.reporting.nightly_report import NightlyReport
from forewarn.reporting.rendering import render

HTML_BYTES = 95_000
"""Mail programs cut off what is longer than about 100 KB."""
CHARTS = 8


def compose(nightly: NightlyReport, sender: str, recipients: list[str]) -> EmailMessage:
    message = EmailMessage(policy.SMTP)
    message["Subject"], message["From"], message["Date"] = nightly.subject, sender, formatdate(localtime=True)
    if recipients:
        message["To"] = ", ".join(recipients)
    # If a crash makes this go out twice, mail programs know it for the same message.
    message["Message-ID"] = f"<{short_hash(nightly.report, recipients)}@{parseaddr(sender)[1].partition('@')[2]}>"
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(render("email.txt", nightly=nightly))
    findings = [(machine, finding) for machine in nightly.machines for finding in machine.new_findings[:2]]
    charted = {f"chart{place}@forewarn": pair for place, pair in enumerate(findings[:CHARTS])}
    charts = {(machine.name, finding.sensor): f"cid:{cid}" for cid, (machine, finding) in charted.items()}
    message.add_alternative(_html(nightly, charts), subtype="html")
    html = message.get_body(("html",))
    for cid, (_, finding) in charted.items():
        from forewarn.reporting.charts import trend

        html.add_related(trend(finding.trend), "image", "png", cid=f"<{cid}>")  # type: ignore[union-attr]
    return message


def _html(nightly: NightlyReport, charts: dict[tuple[str, str], str]) -> str:
    """Machines with news come first. Those that do not fit are named, and left to the report."""
    machines = sorted(nightly.machines, key=lambda machine: (not machine.todo, machine.is_quiet))
    shown = len(machines)
    while True:
        html = render("email.html", nightly=nightly, machines=machines[:shown], others=machines[shown:], charts=charts)
        if len(html.encode()) <= HTML_BYTES or shown == 0:
            return html
        shown = shown * 4 // 5
