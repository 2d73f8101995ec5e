"""Commands that set a plant up, and start its servers."""

from pathlib import Path
from typing import Annotated

import typer

from forewarn.cli.data import run_intake
from forewarn.cli.terminal import HERE, PlantFolder, complain, open_plant, progress, say, tabulate
from forewarn.errors import ForewarnError

app = typer.Typer()


@app.command()
def init(
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="Default: the current folder.")] = None,
    url: Annotated[str | None, typer.Option("--from", metavar="URL", help="A folder, glob or database.")] = None,
    query: Annotated[str | None, typer.Option(metavar="SQL", help="For a database: its rows from `:since` on.")] = None,
    plant: PlantFolder = HERE,
) -> None:
    """Make a plant, drafting its config from sample files."""
    with progress():
        from forewarn.commands.init import init

        config = init(folder or plant, url, query)
    say(config.read_text())
    say(f"Wrote {config}. Read it through, then run `forewarn check --plant {config.parent}`.", "bold")


@app.command()
def check(plant: PlantFolder = HERE) -> None:
    """Try the config, sources, storage and mail, and show how the files were read."""
    opened = open_plant(plant)
    night = run_intake(opened)
    problems = [*map(str, night.failures), *(str(problem) for problem in night.problems if not problem.once)]
    with progress() as show:
        from forewarn.commands.check import describe, try_services
        from forewarn.reporting.model_card import Table
        from forewarn.stores import open_snapshot

        tables: list[Table] = []
        for name in night.validated:
            show("check", name)
            try:
                tables += describe(opened, open_snapshot(opened, night.snapshot), name)
            except ForewarnError as error:
                problems.append(str(error))
        services = try_services(opened)
    for table in tables:
        tabulate(table.header, table.rows, table.title)
    tabulate(["service", "", ""], [[name, "failed" if fault else "ok", fault] for name, fault in services.items()])
    for note in [note for result in night.validated.values() for note in result.changes + result.notes][:10]:
        say(note)
    for event in (problem for problem in night.problems if problem.once):
        say(event, "yellow")
    for problem in problems:
        complain(problem)
    raise typer.Exit(bool(problems) or any(services.values()))


@app.command()
def up(
    plant: PlantFolder = HERE,
    port: Annotated[int, typer.Option(min=1, max=65535, help="Of Airflow and the plant page.")] = 8080,
    mlflow_port: Annotated[int, typer.Option(min=1, max=65535)] = 5000,
) -> None:
    """Start the scheduler, Airflow's UI and MLflow's, on loopback, until Ctrl-C."""
    from forewarn.airflow.servers import Servers
    from forewarn.registry.links import models_link

    opened = open_plant(plant)
    with Servers(opened, port, mlflow_port) as servers:
        with progress() as show:
            show("start", "Airflow and MLflow")
            servers.start()
        say(f"Airflow  {servers.airflow}  (the plant page is Forewarn in its menu)")
        say(f"MLflow   {models_link(servers.mlflow)}")
        say(f"Log in as admin, or as viewer. The passwords are in {servers.passwords}")
        say(f'The night runs at "{opened.config.schedule}" ({opened.config.timezone}). Ctrl-C stops everything.')
        servers.wait()
