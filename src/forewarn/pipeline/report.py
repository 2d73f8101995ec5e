"""The last step: the report page and the email. It runs whatever else has failed."""

from dataclasses import replace
from datetime import datetime

from forewarn.errors import ForewarnError
from forewarn.files import digest as digest_of
from forewarn.outcomes import Night, Summary
from forewarn.pipeline.devices import fleet_of
from forewarn.pipeline.exhibits import add_exhibits
from forewarn.pipeline.news import digest_for, finding_key, summarise
from forewarn.pipeline.records import history_of
from forewarn.pipeline.snapshot import commit
from forewarn.pipeline.told import MachineTold, Told
from forewarn.plant import Plant
from forewarn.reports.digest import Digest
from forewarn.reports.mail import compose, send_waiting
from forewarn.reports.pages import render
from forewarn_edge.files import write_atomically


def report(plant: Plant, night: Night) -> Summary:
    with plant.lock("history"):
        told = Told.of(plant)
        fleet, troubles = fleet_of(plant)
        now = _once_told(plant, night, told, troubles)
        # The same inputs on the same day have been told already. An edited alias leaves no trace in them.
        repeat = (now.date, now.state) == (told.date, told.state) and not (night.release and night.release.problems)
        digest = digest_for(plant, night, told, now.date, told.report if repeat else now.report)
        digest.problems += troubles
        for machine in digest.machines:
            machine.devices = [status for status in fleet.devices.values() if machine.name in status.machines]
        summary = summarise(digest)
        if not repeat:
            add_exhibits(plant, digest)
            write_atomically(plant.reports / digest.report, render("report.html", digest=digest).encode())
            summary.mail = _post(plant, digest)
            for machine in digest.machines:
                now.machines[machine.name] = now.machine(machine.name).model_copy(update={"status": machine.status})
            now.save(Told.path(plant))
        if server := plant.config.email.smtp:
            try:
                summary.mail = send_waiting(plant.store / "unsent", server)
            except ForewarnError as error:
                summary.mail, summary.mail_error = [], str(error)
        commit(plant, f"Night of {now.date}")
        return summary


def _once_told(plant: Plant, night: Night, told: Told, troubles: list[str]) -> Told:
    machines = dict(told.machines)
    for name, intake in night.intakes.items():
        drift = night.drifts.get(name)
        findings = list(map(finding_key, drift.findings)) if drift else told.machine(name).findings
        machines[name] = MachineTold(rows=intake.rows, serial=intake.serial, findings=findings)
    entries = {name: len(history_of(plant, name).entries) for name in plant.config.models}
    problems = [troubles, *map(night.problems_of, plant.config.machines)]
    state = digest_of(
        night.snapshot,
        night.until,
        [(name, each.rows, each.serial, each.findings) for name, each in sorted(machines.items()) if each.serial],
        entries,
        problems,
        sorted(map(str, night.failures)),
    )
    date = f"{datetime.now(plant.config.zone):%Y-%m-%d}"
    report = f"{date}-{digest_of(state, told.report)[:8]}/index.html"
    return Told(date=date, state=state, report=report, machines=machines, entries=entries)


def _post(plant: Plant, digest: Digest) -> list[str]:
    """One mail to `to` on everything, and one to each set of `notify` addresses on their machines."""
    email, machines = plant.config.email, plant.config.machines
    audiences: dict[tuple[str, ...], list[str]] = {}
    for address in dict.fromkeys(address for machine in machines.values() for address in machine.notify):
        if address not in email.to:
            audiences.setdefault(tuple(name for name in machines if address in machines[name].notify), []).append(
                address
            )
    mails = [(digest, email.to)] + [
        (replace(digest, problems=[], machines=[each for each in digest.machines if each.name in names]), addresses)
        for names, addresses in audiences.items()
    ]
    folder, paths = plant.store / "unsent" if email.smtp else plant.reports / "outbox", []
    for place, (news, recipients) in enumerate(mails):
        if email.when == "always" or not news.is_quiet:
            paths.append(folder / f"{digest.report.partition('/')[0]}{f'-{place}' if place else ''}.eml")
            write_atomically(paths[-1], compose(news, email.sender, recipients).as_bytes())
    return [path.relative_to(plant.root).as_posix() for path in paths]
