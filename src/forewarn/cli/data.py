"""Commands on a machine's files and names."""

from dataclasses import asdict
from json import dumps
from typing import TYPE_CHECKING, Annotated

import typer

from forewarn.cli.terminal import HERE, Json, Machine, PlantFolder, complain, open_plant, progress, say, tabulate
from forewarn.errors import ForewarnError
from forewarn.times import format_time, to_datetime
from forewarn.wording import counted, listed

if TYPE_CHECKING:
    from forewarn.plant import Plant
    from forewarn.results import RunState

app = typer.Typer()


@app.command()
def ingest(plant: PlantFolder = HERE) -> None:
    """Run only the first steps of a night: ingest, validate and snapshot."""
    night = run_intake(open_plant(plant))
    for name, result in night.validated.items():
        say(f"{name}: {result.rows:,} rows")
        for change in result.changes:
            say(f"{name}: {change}")
    for problem in night.problems:
        complain(str(problem))
    if night.failures or not all(result.rows for result in night.validated.values()):
        raise ForewarnError("\n".join(map(str, night.failures)) or "A machine has no usable rows.")
    say(f"Snapshot {night.snapshot}")


@app.command()
def files(machine: Machine, plant: PlantFolder = HERE, json: Json = False) -> None:
    """List every version of every file that was taken in, and what became of it."""
    from forewarn.commands.files import list_files

    opened = open_plant(plant)
    found = list_files(opened, machine)
    if json:
        described = [asdict(file) for file in found]
        for file in described:
            file |= {
                key: to_datetime(file[key]).isoformat() for key in ("arrived", "first", "last") if file[key] is not None
            }
        print(dumps(described, indent=1))
        return
    if not found:
        say(f"No file of {machine} has been taken in yet.")
        return

    def local(time: int | None) -> str:
        return "" if time is None else format_time(time, opened.config.zone)

    rows = [
        [f.id, f.name, local(f.arrived), f.status, f.rows and f"{f.rows:,}", local(f.first), local(f.last), f.note]
        for f in found
    ]
    tabulate(
        ["id", "file", "arrived", "status", "rows", "from", "to", ""], rows, f"Times are in {opened.config.timezone}."
    )


@app.command()
def forget(
    machine: Machine,
    file: Annotated[str, typer.Argument(metavar="FILE", help="A name, a pattern, or the id of one version.")],
    undo: Annotated[bool, typer.Option("--undo", help="Put its rows back.")] = False,
    with_earlier: Annotated[bool, typer.Option("--with-earlier", help="Also the versions that it grew from.")] = False,
    plant: PlantFolder = HERE,
) -> None:
    """Take a file's rows out of the clean table. The file stays in the archive."""
    from forewarn.commands.files import forget

    opened = open_plant(plant)
    versions = forget(opened, machine, file, undo, with_earlier)
    names = listed(version.name for version in versions)
    say(f"{'Put back' if undo else 'Forgot'} {counted(len(versions), 'version')} of {names}.")
    night = run_intake(opened, only=machine)
    if night.failures:
        raise ForewarnError("\n".join(map(str, night.failures)))
    say(f"{machine} now has {counted(night.validated[machine].rows, 'row')}. The next night trains on them.")


@app.command()
def rename(
    old: Annotated[str, typer.Argument(metavar="OLD", help="A machine, or MACHINE.DETECTOR.")],
    new: Annotated[str, typer.Argument(metavar="NEW")],
    plant: PlantFolder = HERE,
) -> None:
    """Move a machine's or a detector's data, models and history to a new name, in the config too."""
    from shlex import quote

    from forewarn.commands.rename import rename

    with progress() as show:
        show("rename", old)
        renamed = rename(open_plant(plant), old, new)
    say(f"{old} is now {new}, with {counted(len(renamed.models), 'model')}.")
    for name in renamed.set_aside:
        say(f"What had already been trained under the new name is kept in the registry as {name}.")
    if "." in old:
        say("Warnings name the model by its new name, from the devices' next update on.")
        return
    for failure in run_intake(renamed.plant, only=new).failures:
        complain(str(failure))
    if renamed.models and renamed.release:
        say(f"Devices know a machine by its name, and release {renamed.release} has no model for {old}.", "bold")
        say(f"Run `forewarn enrol {quote(new)}`, enrol them again, and publish readings under the new name.", "bold")


def run_intake(plant: "Plant", only: str | None = None) -> "RunState":
    """Ingest, validate and snapshot. With `only`, that machine is validated, and no source is listed."""
    from forewarn.pipeline.graph import INTAKE
    from forewarn.pipeline.runner import run_night
    from forewarn.pipeline.worker import StepWorker

    with progress() as show, StepWorker() as worker:
        return run_night(
            plant, steps=INTAKE[1:] if only else INTAKE, on_start=show, runner=worker, machines=[only] if only else None
        )
