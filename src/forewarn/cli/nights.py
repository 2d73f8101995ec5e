"""Commands that run a night."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forewarn.cli.terminal import (
    HERE,
    Json,
    Machine,
    PlantFolder,
    complain,
    open_plant,
    progress,
    say,
    tabulate,
    time_in,
)
from forewarn.errors import ForewarnError

if TYPE_CHECKING:
    from forewarn.outcomes import Summary
    from forewarn.plant import Plant

app = typer.Typer()


@app.command()
def demo(
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="Default: demo.")] = None,
    plant: Annotated[Path, typer.Option(metavar="DIR", help="The same as DIR.")] = Path("demo"),
) -> None:
    """Make a simulated plant and run its Airflow DAG."""
    from forewarn.pipeline.demo import make_demo, replay_unseen_day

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
    airflow: Annotated[bool, typer.Option("--airflow", help="Run the Airflow DAG, not this process.")] = False,
    json: Json = False,
) -> None:
    """Run one night: ingest, validate, snapshot, check drift, retrain, gate, release and email."""
    from forewarn.airflow.embedded import run_dag
    from forewarn.pipeline.night import run_night

    opened = open_plant(plant)
    with progress() as show:
        night = (run_dag if airflow else run_night)(opened, time_in(opened, until) if until else None, on_start=show)
    if night.summary is None:
        raise ForewarnError("\n".join(str(failure) for failure in night.failures))
    if json:
        print(night.summary.model_dump_json(indent=1))
    else:
        _show(night.summary, opened, plant)
    if night.summary.mail_error:
        complain(night.summary.mail_error)
    if night.summary.failed:
        raise typer.Exit(1)


@app.command()
def ingest(plant: PlantFolder = HERE) -> None:
    """Run only the first steps of a night: ingest, validate and snapshot."""
    from forewarn.pipeline.night import run_night
    from forewarn.pipeline.steps import INTAKE

    with progress() as show:
        night = run_night(open_plant(plant), steps=INTAKE, on_start=show)
    for name, intake in night.intakes.items():
        say(f"{name}: {intake.rows:,} rows")
        for problem in night.problems_of(name):
            complain(problem)
    if night.failures or not all(intake.rows for intake in night.intakes.values()):
        raise ForewarnError("\n".join(map(str, night.failures)) or "A machine has no usable rows.")
    say(f"Snapshot {night.snapshot}")


@app.command()
def accept(machine: Machine, plant: PlantFolder = HERE) -> None:
    """Take a machine's reported change as the new normal."""
    from forewarn.pipeline.drift import accept

    findings = accept(open_plant(plant), machine).findings
    say("\n".join(f"Accepted: {finding.sentence}" for finding in findings) or f"{machine} has nothing to accept.")


def _show(summary: "Summary", plant: "Plant", folder: Path) -> None:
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
