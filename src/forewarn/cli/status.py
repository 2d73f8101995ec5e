"""Commands about what needs a person's attention."""

import getpass
from json import dumps
from typing import Annotated

import typer

from forewarn.cli.summary import print_items
from forewarn.cli.terminal import HERE, Json, Machine, PlantFolder, open_plant, say, tabulate

app = typer.Typer()


@app.command()
def status(plant: PlantFolder = HERE, json: Json = False) -> None:
    """List the open items, and what each model's devices run."""
    from forewarn.commands.status import status

    current = status(open_plant(plant))
    if json:
        print(dumps(current.as_json(), indent=1))
        return
    say(current.headline, "bold")
    print_items([item.summary() for item in current.items])
    say("")
    rows = []
    for model, champion in current.champions.items():
        devices = [f"{device} v{version}" for device, version in current.fleet.versions_of(model).items()]
        rows.append([model, f"v{champion}" if champion else "none", ", ".join(devices)])
    if rows:
        tabulate(["model", "champion", "on devices"], rows)
    if current.reported.report:
        say(f"Report: {plant / 'reports' / current.reported.report}")


@app.command()
def acknowledge(
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="From the email, or from `forewarn status`.")],
    note: Annotated[str, typer.Option(metavar="TEXT", help="Such as a work order's number.")] = "",
    plant: PlantFolder = HERE,
) -> None:
    """Say that you are dealing with an open item. It stays listed, but no longer heads the email."""
    from forewarn.commands.status import acknowledge

    print_items([item.summary() for item in acknowledge(open_plant(plant), ids, getpass.getuser(), note)])


@app.command()
def drift(machine: Machine, plant: PlantFolder = HERE) -> None:
    """Write Evidently's report on every sensor of a machine, as of the last snapshot."""
    from forewarn.commands.drift_report import write_drift_report

    say(f"Report: {write_drift_report(open_plant(plant), machine)}")


@app.command()
def accept(
    machine: Machine,
    sensors: Annotated[list[str] | None, typer.Argument(metavar="[SENSOR]...", help="Default: all.")] = None,
    plant: PlantFolder = HERE,
) -> None:
    """Take a machine's reported change, or its anomaly warning, as the new normal."""
    from forewarn.commands.accept import accept

    accepted = accept(open_plant(plant), machine, sensors or [], getpass.getuser())
    say("\n".join(f"Accepted: {sentence}" for sentence in accepted) or f"{machine} has nothing to accept.")
