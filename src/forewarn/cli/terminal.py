"""Options and output that commands share."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from forewarn.times import parse_time

if TYPE_CHECKING:
    from forewarn.plant import Plant

HERE = Path()
PlantFolder = Annotated[Path, typer.Option("--plant", metavar="DIR", help="The folder with forewarn.yaml.")]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
Model = Annotated[str, typer.Argument(metavar="MODEL", help="Such as compressor-1.leak.")]
Machine = Annotated[str, typer.Argument(metavar="MACHINE")]

_COLOURS = {
    "green": ("ok", "promoted", "stable"),
    "yellow": ("held", "awaiting_approval", "changed"),
    "red": ("failed", "sensor_fault"),
}


def open_plant(folder: Path) -> "Plant":
    """The plant in a folder."""
    from forewarn.plant import Plant

    return Plant.open(folder)


def time_in(plant: "Plant", text: str) -> int:
    """A time that the user typed, in nanoseconds since 1970. Without an offset it is in the plant's zone."""
    return parse_time(text, plant.config.zone)


def plain(value: object, style: str = "") -> Text:
    """A value as plain text: a user's text brings no markup or control codes to the terminal."""
    text = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", "" if value is None else str(value))
    return Text(text, style or next((colour for colour, words in _COLOURS.items() if text in words), ""))


def say(text: object, style: str = "") -> None:
    """Print a line."""
    Console(soft_wrap=True).print(plain(text, style))


def complain(text: str) -> None:
    """Print an error."""
    Console(stderr=True, soft_wrap=True).print(plain(text, "red"))


def tabulate(header: Iterable[str], rows: Iterable[Iterable[object]], title: str = "") -> None:
    """Print a table. Outside a terminal, no row is wrapped."""
    if title:
        say(title, "bold")
    table = Table(box=None, pad_edge=False, header_style="dim")
    for name in header:
        table.add_column(plain(name), overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    console = Console()
    if not console.is_terminal:
        console.width = 1000  # for grep
    with console.capture() as captured:
        console.print(table)
    console.file.write(re.sub(r" +\n", "\n", captured.get()))
    console.print()


@contextmanager
def progress() -> Iterator[Callable[[str, str], None]]:
    """A spinner on a terminal, or a line a step elsewhere. Whatever libraries print goes to stderr too."""
    console = Console(stderr=True)
    with console.status("Starting") as status, redirect_stdout(sys.stderr):

        def show(step: str, subject: str) -> None:
            (status.update if console.is_terminal else console.print)(plain(f"{step} {subject}".strip(), "dim"))

        yield show
