"""Printing a night's summary."""

from pathlib import Path
from typing import TYPE_CHECKING

from forewarn.cli.terminal import say, tabulate

if TYPE_CHECKING:
    from forewarn.plant import Plant
    from forewarn.summary import ItemSummary, Summary


def print_summary(summary: "Summary", plant: "Plant", folder: Path) -> None:
    """Print a night's machines, models and open items. Paths are shown under `folder`, as the user typed it."""
    machines = summary.machines.items()
    tabulate(
        ["machine", "status", "new rows", "drift"],
        [[name, _condition(name, summary), f"{each.new_rows:,}", each.drift["verdict"]] for name, each in machines],
        "Simulated data" if plant.config.simulated else "",
    )
    if summary.models:
        rows = [[name, each.decision, each.champion, each.reason] for name, each in summary.models.items()]
        tabulate(["model", "decision", "champion", "why"], rows)
    for name, machine in machines:
        for note in machine.notes[:10]:
            if all(item.message != note for item in summary.open):
                say(f"{name}: {note}")
    print_items(summary.open)
    say(f"Report: {folder / summary.report}")
    say(f"Email:  {_mail_line(summary, plant, folder)}")


def print_items(items: "list[ItemSummary]") -> None:
    """Print the open items, one a line."""
    for item in items:
        say(item, "yellow" if item.acknowledged_by else "red")


def _mail_line(summary: "Summary", plant: "Plant", folder: Path) -> str:
    if not summary.mail:
        return "not sent" if summary.mail_error or summary.broken else "none, as there is nothing new to tell"
    if plant.config.email.smtp:
        return ", ".join(f"sent to {addresses}" for addresses in summary.mail)
    return ", ".join(str(folder / path) for path in summary.mail)


def _condition(machine: str, summary: "Summary") -> str:
    """A machine with an open item is not called ok."""
    status = summary.machines[machine].status
    has_items = any(item.machine == machine for item in summary.open)
    return "needs attention" if has_items and status != "failed" else status
