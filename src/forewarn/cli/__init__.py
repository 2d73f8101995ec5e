"""The `forewarn` command. Commands parse, call the pipeline and print; each imports what it needs itself."""

import atexit
import gc
import sys

import typer

from forewarn.cli import edge, nights, registry, setup, studies, tables
from forewarn.cli.terminal import complain
from forewarn.errors import ForewarnError, UsageError

app = typer.Typer(
    help="Early warnings for factory machines, retrained every night.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
)
for commands in (setup, nights, registry, tables, studies, edge):
    app.add_typer(commands.app)


def main() -> None:
    gc.set_threshold(100_000)  # the libraries make millions of lasting objects as they load; do not keep sifting them
    atexit.register(gc.freeze)
    try:
        app(prog_name="forewarn")
    except (ForewarnError, OSError) as error:
        complain(str(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)
