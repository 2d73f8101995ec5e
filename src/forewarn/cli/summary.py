"""Printing a night's summary."""

from pathlib import Path
from typing import TYPE_CHECKING

from forewarn.cli.terminal import say, tabulate

if TYPE_CHECKING:
    from forewarn.plant import Plant
    from forewarn.summary import Summary


def print_summary(summary: "Summary", plant: "Plant", folder: Path) -> None:
    machines = summary.machines.items()
    tabulate(
        ["machine", "status", "new rows", "drift"],
        [[name, each.status, f"{each.new_rows:,}", each.drift["verdict"]] for name, each in machines],
        "Simulated data" if plant.config.simulated else "",
    )
    if summary.models:
        rows = [[name, each.decision, each.champion, each.reason] for name, each in summary.models.items()]
        tabulate(["model", "decision", "champion", "why"], rows)
    for name, machine in machines:
        for sentences, style in [(machine.problems, "red"), (machine.notes[:10], "")]:
            for sentence in sentences:
                say(f"{name}: {sentence}", style)
    for problem in summary.problems:
        say(problem, "red")
    say(f"Report: {folder / summary.report}")
    mail = [f"sent to {each}" if plant.config.email.smtp else str(folder / each) for each in summary.mail]
    say(f"Email:  {', '.join(mail) or ('waiting' if summary.mail_error else 'none, as there is nothing new to tell')}")
