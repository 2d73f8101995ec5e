"""Commands that run a night."""

from pathlib import Path
from typing import Annotated

import typer

from forewarn.cli.summary import print_summary
from forewarn.cli.terminal import HERE, Json, PlantFolder, complain, open_plant, progress, say, tabulate, time_in
from forewarn.errors import ForewarnError

app = typer.Typer()


@app.command()
def demo(
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="Default: demo.")] = None,
    plant: Annotated[Path, typer.Option(metavar="DIR", help="The same as DIR.")] = Path("demo"),
) -> None:
    """Make a simulated plant and run its Airflow DAG."""
    from forewarn.commands.demo import make_demo, replay_unseen_day

    with progress() as show:
        show("simulate", "")
        make_demo(folder or plant)
    run(folder or plant, airflow=True)
    warnings = replay_unseen_day(open_plant(folder or plant))
    rows = [
        [each["time"], f"{each['probability']:.2f} ± {each['uncertainty']:.2f}", ", ".join(each["sensors"])]
        for each in warnings
    ]
    say("")
    tabulate(
        ["warning at", "probability", "driven by"], rows[:6], f"The edge agent on an unseen day: {len(rows)} warnings"
    )


@app.command()
def run(
    plant: PlantFolder = HERE,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Ingest all, but use only earlier rows.")] = None,
    airflow: Annotated[bool, typer.Option("--airflow", help="Run the steps through the Airflow DAG.")] = False,
    json: Json = False,
) -> None:
    """Run one night: ingest, validate, snapshot, check drift, retrain, gate, release and email."""
    from forewarn.airflow.embedded import run_dag
    from forewarn.pipeline.runner import run_night
    from forewarn.pipeline.worker import StepWorker

    opened = open_plant(plant)
    before = time_in(opened, until) if until else None
    with progress() as show, StepWorker(trains=True) as worker:
        night = run_dag(opened, before, show) if airflow else run_night(opened, before, on_start=show, runner=worker)
    if night.summary is None:
        raise ForewarnError("\n".join(str(failure) for failure in night.failures))
    if json:
        print(night.summary.model_dump_json(indent=1))
    else:
        print_summary(night.summary, opened, plant)
    if night.summary.mail_error:
        complain(night.summary.mail_error)
    if night.summary.failed:
        raise typer.Exit(1)
