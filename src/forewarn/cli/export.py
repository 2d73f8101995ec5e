"""Commands that write a table."""

from pathlib import Path
from typing import Annotated

import typer

from forewarn.cli.terminal import HERE, Machine, PlantFolder, open_plant, say, time_in

app = typer.Typer()
Out = Annotated[Path, typer.Argument(metavar="OUT", help="A .csv or .parquet file.")]


@app.command()
def export(
    machine: Machine,
    out: Out,
    snapshot: Annotated[str | None, typer.Option(metavar="ID", help="Default: the newest.")] = None,
    plant: PlantFolder = HERE,
) -> None:
    """Write a machine's clean table, with a column of labels per model."""
    from forewarn.commands.export import export_parts
    from forewarn.data.output import check_format, write

    check_format(out)
    rows = write(export_parts(open_plant(plant), machine, snapshot), out)
    say(f"Wrote {rows:,} rows to {out}")


@app.command()
def score(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="Or a machine, to merge its forecasters.")],
    out: Out,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Default: the first row.")] = None,
    version: Annotated[str, typer.Option(metavar="V", help="A number or an alias.")] = "champion",
    explain: Annotated[bool, typer.Option("--explain", help="Name the sensors behind each warning.")] = False,
    plant: PlantFolder = HERE,
) -> None:
    """Write a model's probability, uncertainty and warning for each row, or its class for each cycle."""
    from forewarn.commands.score import score, score_machine
    from forewarn.data.output import check_format, write
    from forewarn_edge.grid import FAR_FUTURE

    check_format(out)
    opened = open_plant(plant)
    first = time_in(opened, since) if since else -FAR_FUTURE
    if model in opened.config.machines:
        table = score_machine(opened, model, version, first)
    else:
        table = score(opened, model, version, first, explain)
    write([table], out)
    say(f"Wrote {len(table):,} rows to {out}")
