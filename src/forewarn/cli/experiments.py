"""Commands that experiment on the plant's data, and leave the registry alone."""

import time
from dataclasses import asdict
from functools import partial
from json import dumps
from typing import Annotated

import typer

from forewarn.cli.terminal import HERE, Json, Machine, Model, PlantFolder, open_plant, progress, say, tabulate
from forewarn.errors import ForewarnError, UsageError
from forewarn.times import SECOND, format_duration, parse_duration

app = typer.Typer()


@app.command()
def backtest(
    model: Annotated[str | None, typer.Argument(metavar="[MODEL]", help="Default: every forecaster.")] = None,
    nights: Annotated[int, typer.Option(min=1, help="How many of the last nights to replay.")] = 14,
    plant: PlantFolder = HERE,
    json: Json = False,
) -> None:
    """Replay past nights: nightly retraining against a frozen model."""
    from forewarn.commands.backtest import backtest
    from forewarn.evaluation.decision import STRATEGIES
    from forewarn.pipeline.runner import current_snapshot
    from forewarn.reporting.backtest_summary import BacktestSummary

    opened = open_plant(plant)
    models = [opened.config.model(model)] if model else list(opened.config.models.values())
    results = {}
    with progress() as show:
        snapshot = current_snapshot(opened, show)
        for each in models:
            if result := backtest(opened, each, snapshot, nights, partial(show, each.name)):
                results[each.name] = result
    if not results:
        raise UsageError(
            "Only detectors that are retrained nightly, such as `blow_off` and `fault_codes`, can be replayed."
        )
    if json:
        described = {
            name: {"report": str(page), "nights": list(map(asdict, found))} for name, (found, page) in results.items()
        }
        print(dumps(described, indent=1))
        return
    for name, (found, page) in results.items():
        summary = BacktestSummary(found)
        rows = [[way, f"{summary.caught(way)} of {summary.events}", summary.false_warnings(way)] for way in STRATEGIES]
        title = f"{name}, nights: {len(found)}, promotions: {summary.promotions}"
        tabulate(["", "events caught", "false warnings"], rows, title)
        say(summary.sentence)
        say(f"Report: {page}")


@app.command()
def compare(
    model: Model,
    grid: Annotated[bool, typer.Option("--grid", help="Add the papers' sensitivity grids.")] = False,
    budget: Annotated[str, typer.Option(metavar="DURATION", help="No cell is started after this.")] = "10min",
    plant: PlantFolder = HERE,
    json: Json = False,
) -> None:
    """Print the papers' tables on your data: classifiers by samplers, or by signals."""
    opened = open_plant(plant)
    spec = opened.config.model(model)
    try:
        deadline = time.monotonic() + parse_duration(budget).total_seconds()
    except ValueError as error:
        raise UsageError(f"--budget: {error}.") from None
    with progress() as show:
        from forewarn.commands.compare import compare
        from forewarn.detectors.time_budget import TimeBudget
        from forewarn.pipeline.runner import current_snapshot

        cells = TimeBudget(deadline, lambda name: show("compare", name))
        tables = list(compare(spec, current_snapshot(opened, show), cells, grid))
    if json:
        print(
            dumps(
                {"tables": [each.model_dump(exclude={"on_card"}) for each in tables], "footnotes": cells.footnotes},
                indent=1,
            )
        )
        return
    for table in tables:
        tabulate(
            table.header, table.rows, f"{table.title} (simulated data)" if opened.config.simulated else table.title
        )
    for number, footnote in enumerate(cells.footnotes, start=1):
        say(f"({number}) {footnote}")


@app.command()
def survey(
    machine: Machine,
    column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column of alarm codes, if no detector names it.")
    ] = None,
    plant: PlantFolder = HERE,
    json: Json = False,
) -> None:
    """Rank a machine's alarm codes by how well and how far ahead they can be foreseen."""
    opened = open_plant(plant)
    step = opened.config.machine(machine).step
    with progress() as show:
        from forewarn.commands.survey import survey
        from forewarn.pipeline.runner import current_snapshot

        result = survey(opened, machine, current_snapshot(opened, show), column, partial(show, "survey"))
    if json:
        print(dumps(asdict(result), indent=1))
        return
    rows: list[list[object]] = []
    for each in result.codes:
        if each.verdict != "too_few_events":
            rows.append([each.code, each.verdict, each.events])
        if each.horizon_steps:
            horizon, lead = map(format_duration, (each.horizon_steps * step, int((each.lead_seconds or 0) * SECOND)))
            rows[-1] += [horizon, f"{each.caught_share:.0%}", f"{each.false_per_day:.1f}", lead]
    header = ["code", "verdict", "events", "horizon", "caught", "false a day", "typical lead"]
    tabulate(header, rows, f"{machine}: on rows that each model had not learned")
    if rare := len(result.codes) - len(rows):
        say(f"Codes with too few events to learn from: {rare}.")
    if result.config:
        say(f"Add this to `{machine}` in forewarn.yaml:", "bold")
        say(result.config)
    else:
        say("No code can be foreseen well enough from these sensors.")


@app.command()
def reproduce(
    model: Model,
    version: Annotated[str, typer.Option(metavar="V", help="A number or an alias.")] = "champion",
    plant: PlantFolder = HERE,
) -> None:
    """Train a version again from its snapshot and settings, and compare the metrics."""
    opened = open_plant(plant)
    with progress() as show:
        from forewarn.commands.promotion import version_of
        from forewarn.commands.reproduce import reproduce

        show("retrain", model)
        result = reproduce(opened, model, version_of(opened, model, version))
    tabulate(
        ["metric", "registered", "now"],
        [[name, f"{then:.4f}", f"{now:.4f}"] for name, (then, now) in result.metrics.items()],
    )
    if not result.matches:
        cause = "" if result.same_code else " So does the code: see its tag `code`."
        raise ForewarnError(f"The metrics differ.{cause}")
    say("The metrics match.")
