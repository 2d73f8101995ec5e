"""Commands about edge devices."""

from typing import Annotated

import typer

from forewarn.cli.terminal import HERE, PlantFolder, open_plant, say

app = typer.Typer()
keys = typer.Typer(help="Change the key that signs releases.", no_args_is_help=True)
app.add_typer(keys, name="keys")


@app.command()
def enrol(machines: Annotated[list[str], typer.Argument(metavar="MACHINE...")], plant: PlantFolder = HERE) -> None:
    """Print the command that enrols a device for some machines."""
    from forewarn.commands.enrol import enrolment

    print(enrolment(open_plant(plant), machines))


@app.command("retire")
def retire_device(device: str, plant: PlantFolder = HERE) -> None:
    """Stop expecting reports from a device. If it reports again, it is listed again."""
    from forewarn.reporting.devices import retire

    retire(open_plant(plant), device)
    say(f"{device} is retired. Its open items end with the next night.")


@keys.command()
def rotate(plant: PlantFolder = HERE) -> None:
    """Make a new key, and publish a release that hands it to the devices."""
    from forewarn.pipeline.steps.release import release
    from forewarn.stores import keys_of

    opened = open_plant(plant)
    with opened.lock("history"):
        keys_of(opened).add()
        number = release(opened, new_key=True).release
    say(f"Back up {keys_of(opened).folder}. Once every device runs release {number}, run `forewarn keys retire`.")


@keys.command()
def retire(plant: PlantFolder = HERE) -> None:
    """Delete all keys but the newest. A device that has not learned it must be enrolled again."""
    from forewarn.stores import keys_of

    say(f"Keys retired: {keys_of(open_plant(plant)).retire()}.")
