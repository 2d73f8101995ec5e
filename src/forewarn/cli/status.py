"""Commands about what needs a person's attention."""

import typer

from forewarn.cli.terminal import HERE, Machine, PlantFolder, open_plant, say

app = typer.Typer()


@app.command()
def accept(machine: Machine, plant: PlantFolder = HERE) -> None:
    """Take a machine's reported change as the new normal."""
    from forewarn.commands.accept import accept

    findings = accept(open_plant(plant), machine).findings
    say("\n".join(f"Accepted: {finding.sentence}" for finding in findings) or f"{machine} has nothing to accept.")
