"""Commands that review, steer and audit the registry."""

import getpass
from json import dumps
from pathlib import Path
from typing import Annotated

import typer

from forewarn.cli.terminal import HERE, Json, Model, PlantFolder, open_plant, say, tabulate, time_in
from forewarn.times import to_datetime

app = typer.Typer()
Reason = Annotated[str, typer.Option(help="Why, for the history.")]


@app.command()
def models(plant: PlantFolder = HERE, json: Json = False) -> None:
    """List each model's champion and challenger."""
    from forewarn.commands.review import overview

    opened = open_plant(plant)
    described = overview(opened)
    if json:
        print(dumps(described, indent=1))
        return
    rows = []
    for name, model in described.items():
        names = {each["version"]: f"v{each['version']} {each.get('candidate', '')}" for each in model["versions"]}
        devices = ", ".join(f"{device} v{version}" for device, version in model["devices"].items())
        rows.append(
            [
                name,
                names.get(model["champion"]),
                names.get(model["challenger"]),
                devices,
                model["decision"],
                model["reason"],
            ]
        )
    header = ["model", "champion", "challenger", "on devices", "last decision", "why"]
    tabulate(header, rows, "Simulated data" if opened.config.simulated else "")


@app.command()
def metrics(
    model: Model,
    out: Annotated[Path | None, typer.Argument(metavar="[OUT]", help="A .json file. Default: print.")] = None,
    version: Annotated[str, typer.Option(metavar="V", help="A number or an alias.")] = "champion",
    plant: PlantFolder = HERE,
) -> None:
    """Give a version's metrics as JSON."""
    from forewarn.commands.promotion import version_of
    from forewarn.stores import registry_of
    from forewarn_edge.files import write_atomically

    opened = open_plant(plant)
    number = version_of(opened, model, version)
    text = dumps(registry_of(opened).metrics(model, number), indent=1, sort_keys=True)
    if out:
        write_atomically(out, f"{text}\n".encode())
    else:
        print(text)


@app.command()
def promote(
    model: Model,
    number: Annotated[str | None, typer.Argument(metavar="[V]", help="The same as --version.")] = None,
    version: Annotated[str, typer.Option(metavar="V", help="A number or an alias.")] = "challenger",
    reason: Annotated[str, typer.Option(help="Why, for the history. Overruling the gate needs one.")] = "",
    plant: PlantFolder = HERE,
) -> None:
    """Make a version the champion, and release it."""
    from forewarn.commands.promotion import promote

    entry = promote(open_plant(plant), model, number or version, getpass.getuser(), reason)
    say(f"Version {entry.champion} of {model} is the champion, and is released.")


@app.command()
def rollback(
    model: Model,
    version: Annotated[str | None, typer.Option(metavar="V", help="Default: the champion before.")] = None,
    reason: Reason = "Rolled back by hand.",
    plant: PlantFolder = HERE,
) -> None:
    """Release an earlier champion again. It stays until someone promotes."""
    from forewarn.commands.promotion import rollback

    entry = rollback(open_plant(plant), model, version, getpass.getuser(), reason)
    say(f"Version {entry.champion} of {model} is the champion again, until someone runs `forewarn promote`.")


@app.command()
def withdraw(model: Model, reason: Reason = "Withdrawn by hand.", plant: PlantFolder = HERE) -> None:
    """Take a champion off the devices, without a successor. None follows until someone promotes."""
    from forewarn.commands.promotion import withdraw

    entry = withdraw(open_plant(plant), model, getpass.getuser(), reason)
    say(f"Version {entry.gate_result.against} of {model} is withdrawn. Devices stop using it with their next update.")


@app.command()
def history(
    model: Annotated[str | None, typer.Argument(metavar="[MODEL]", help="Default: all.")] = None,
    at: Annotated[str | None, typer.Option(metavar="TIME", help="Show the champions at that time.")] = None,
    plant: PlantFolder = HERE,
    json: Json = False,
) -> None:
    """Show who decided what, when and why."""
    from forewarn.commands.review import champions_at, entries, on_devices
    from forewarn.reporting.devices import fleet_of

    opened = open_plant(plant)
    found = champions_at(opened, model, to_datetime(time_in(opened, at))) if at else entries(opened, model)
    rows: list[dict[str, object]] = [
        {
            "time": entry.time.astimezone(opened.config.zone).isoformat(timespec="seconds"),
            "model": entry.model,
            "by": entry.actor,
            "decision": entry.outcome,
            "champion": entry.champion,
            "reason": entry.gate_result.reason,
        }
        for entry in found
    ]
    if at:
        fleet_of(opened)
        for row in rows:
            row["devices"] = on_devices(opened, str(row["model"]), to_datetime(time_in(opened, at)))
    if json:
        print(dumps(rows, indent=1))
    elif rows:
        tabulate(rows[0], [row.values() for row in rows])
    else:
        say("No model had a champion then." if at else "Nothing has been decided yet.")
