"""The `forewarn` command. Commands parse, call the pipeline and print; each imports what it needs itself."""

import sys

import typer

from forewarn.cli import data, devices, experiments, export, registry, run, setup, status
from forewarn.cli.terminal import complain
from forewarn.errors import ForewarnError, UsageError
from forewarn.gc_tuning import tune_gc
from forewarn.telemetry import disable_telemetry

app = typer.Typer(
    help="Early warnings for factory machines, retrained every night.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
)
for commands in (setup, run, data, status, registry, export, experiments, devices):
    app.add_typer(commands.app)


def main() -> None:
    """Run the command. An error that a user can mend is printed without a traceback."""
    disable_telemetry()
    tune_gc()
    try:
        app(prog_name="forewarn")
    except (ForewarnError, OSError) as error:
        from forewarn.pipeline.runner import describe

        complain(describe(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)
