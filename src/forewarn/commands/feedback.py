"""People's verdicts on warnings. They are a maintenance log like any other, so they are versioned with the data."""

import csv
import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal

from forewarn.config.machines import feedback_log
from forewarn.errors import UsageError
from forewarn.evaluation.metrics import WarningEpisode
from forewarn.plant import Plant
from forewarn.stores import history_of
from forewarn.times import to_datetime
from forewarn_edge.files import write_atomically

FeedbackLabel = Literal["real", "false", "acted"]
_COLUMNS = ["start", "end", "kind", "model", "by"]


def recent_warnings(plant: Plant, model: str) -> list[tuple[WarningEpisode, str | None]]:
    """The champion's last warnings with their verdicts, least certain first, and then newest first."""
    gate_result = history_of(plant, model).last_night
    warnings = sorted(gate_result.warnings if gate_result else [], key=lambda each: (-each.uncertainty, -each.start))
    return list(zip(warnings, verdicts_on(plant, model, [warning.start for warning in warnings]), strict=True))


def verdicts_on(plant: Plant, model: str, starts: Iterable[int]) -> list[str | None]:
    """The verdict, if any, on each of the warnings that began at some times, in nanoseconds."""
    verdicts = {_key(row): row.get("kind") for row in _reader(_path(plant, model))}
    return [verdicts.get((model, _isoformat(start))) for start in starts]


def mark(plant: Plant, model: str, start: int, verdict: FeedbackLabel, actor: str) -> None:
    """Record a person's verdict on the warning that began at `start`, in nanoseconds."""
    with plant.lock("feedback"):
        warning = next((each for each, _ in recent_warnings(plant, model) if each.start == start), None)
        if warning is None:
            raise UsageError(f"{model} has no recent warning at that time.")
        path = _path(plant, model)
        reader = _reader(path)
        rows, columns = list(reader), list(dict.fromkeys([*(reader.fieldnames or []), *_COLUMNS]))
        if "start" not in (reader.fieldnames or _COLUMNS) or any(None in row for row in rows):
            raise UsageError(f"{path} is not a table with the header `{','.join(_COLUMNS)}`. Mend it first.")
        cells = [_isoformat(start), _isoformat(warning.end), verdict, model, actor.lstrip("=+-@")]
        new = dict(zip(_COLUMNS, cells, strict=True))
        writer = csv.DictWriter(text := io.StringIO(), columns, dialect=reader.reader.dialect)
        writer.writeheader()
        writer.writerows([*(row for row in rows if _key(row) != _key(new)), new])
        write_atomically(path, text.getvalue().encode(errors="surrogateescape"))


def _reader(path: Path) -> "csv.DictReader[str]":
    """The file's rows. A spreadsheet may have saved it, with its own separator and more columns."""
    text = path.read_text("utf-8-sig", "surrogateescape") if path.exists() else ""
    reader = csv.DictReader(io.StringIO(text), delimiter=max(",;\t", key=text.partition("\n")[0].count))
    own = {name: name.strip().casefold() for name in reader.fieldnames or []}
    reader.fieldnames = [plain if plain in _COLUMNS else name for name, plain in own.items()] or None
    return reader


def _key(row: Mapping[str, str]) -> tuple[str | None, str | None]:
    return row.get("model"), row.get("start")


def _path(plant: Plant, model: str) -> Path:
    return plant.root / feedback_log(plant.config.model(model).machine_name).url


def _isoformat(time: int) -> str:
    return to_datetime(time).isoformat()
