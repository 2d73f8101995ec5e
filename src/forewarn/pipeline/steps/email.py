"""The last step: the report page and the email. It runs whatever else has failed."""

from dataclasses import replace
from datetime import datetime

from forewarn.errors import ForewarnError
from forewarn.hashing import short_hash
from forewarn.notifications.smtp import send_waiting
from forewarn.plant import Plant
from forewarn.reporting.attachments import add_attachments
from forewarn.reporting.builder import build_report, finding_key, summarise
from forewarn.reporting.devices import fleet_of
from forewarn.reporting.email import compose
from forewarn.reporting.nightly_report import NightlyReport
from forewarn.reporting.rendering import render
from forewarn.reporting.state import MachineReportState, ReportState
from forewarn.results import RunState
from forewarn.stores import commit, history_of
from forewarn.summary import Summary
from forewarn_edge.files import write_atomically


def run(plant: Plant, night: RunState, _: str) -> RunState:
    """Write the report, and send the email."""
    return RunState(summary=report(plant, night))


def report(plant: Plant, night: RunState) -> Summary:
    with plant.lock("history"):
        reported = ReportState.of(plant)
        fleet, troubles = fleet_of(plant)
        now = _once_told(plant, night, reported, troubles)
        # The same inputs on the same day have been told already. An edited alias leaves no trace in them.
        repeat = (now.date, now.state) == (reported.date, reported.state) and not (night.problems_of(None))
        nightly = build_report(plant, night, reported, now.date, reported.report if repeat else now.report)
        nightly.problems += troubles
        for machine in nightly.machines:
            machine.devices = [status for status in fleet.devices.values() if machine.name in status.machines]
        summary = summarise(nightly)
        if not repeat:
            add_attachments(plant, nightly)
            write_atomically(plant.reports / nightly.report, render("report.html", nightly=nightly).encode())
            summary.mail = _post(plant, nightly)
            for machine in nightly.machines:
                now.machines[machine.name] = now.machine(machine.name).model_copy(update={"status": machine.status})
            now.save(ReportState.path(plant))
        if server := plant.config.email.smtp:
            try:
                summary.mail = send_waiting(plant.store / "unsent", server)
            except ForewarnError as error:
                summary.mail, summary.mail_error = [], str(error)
        commit(plant, f"Night of {now.date}")
        return summary


def _once_told(plant: Plant, night: RunState, reported: ReportState, troubles: list[str]) -> ReportState:
    machines = dict(reported.machines)
    for name, validation in night.validated.items():
        drift = night.drifts.get(name)
        findings = list(map(finding_key, drift.findings)) if drift else reported.machine(name).findings
        machines[name] = MachineReportState(rows=validation.rows, serial=validation.serial, findings=findings)
    entries = {name: len(history_of(plant, name).entries) for name in plant.config.models}
    problems = [troubles, *map(night.problems_of, plant.config.machines)]
    state = short_hash(
        night.snapshot,
        night.until,
        [(name, each.rows, each.serial, each.findings) for name, each in sorted(machines.items()) if each.serial],
        entries,
        problems,
        sorted(map(str, night.failures)),
    )
    date = f"{datetime.now(plant.config.zone):%Y-%m-%d}"
    report = f"{date}-{short_hash(state, reported.report)[:8]}/index.html"
    snapshot = night.snapshot or reported.snapshot
    return ReportState(date=date, state=state, report=report, snapshot=snapshot, machines=machines, entries=entries)


def _post(plant: Plant, nightly: NightlyReport) -> list[str]:
    """One mail to `to` on everything, and one to each set of `notify` addresses on their machines."""
    email, machines = plant.config.email, plant.config.machines
    audiences: dict[tuple[str, ...], list[str]] = {}
    for address in dict.fromkeys(address for machine in machines.values() for address in machine.notify):
        if address not in email.to:
            audiences.setdefault(tuple(name for name in machines if address in machines[name].notify), []).append(
                address
            )
    mails = [(nightly, email.to)] + [
        (replace(nightly, problems=[], machines=[each for each in nightly.machines if each.name in names]), addresses)
        for names, addresses in audiences.items()
    ]
    folder, paths = plant.store / "unsent" if email.smtp else plant.reports / "outbox", []
    for place, (news, recipients) in enumerate(mails):
        if email.when == "always" or not news.is_quiet:
            paths.append(folder / f"{nightly.report.partition('/')[0]}{f'-{place}' if place else ''}.eml")
            write_atomically(paths[-1], compose(news, email.sender, recipients).as_bytes())
    return [path.relative_to(plant.root).as_posix() for path in paths]
