"""People's verdicts on warnings. They are a maintenance log like any other, so they are versioned with the data."""

import csv
import io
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
    """The champion's last warnings with their verdicts, least certain first."""
    gate_result, verdicts = history_of(plant, model).last_night, _read(_path(plant, model))
    warnings = sorted(gate_result.warnings if gate_result else [], key=lambda warning: -warning.uncertainty)
    return [(warning, verdicts.get((model, _isoformat(warning.start)), {}).get("kind")) for warning in warnings]


def mark(plant: Plant, model: str, start: int, verdict: FeedbackLabel, actor: str) -> None:
    """Record a person's verdict on the warning that began at `start`, in nanoseconds."""
    with plant.lock("feedback"):
        warning = next((each for each, _ in recent_warnings(plant, model) if each.start == start), None)
        if warning is None:
            raise UsageError(f"{model} has no recent warning at that time.")
        verdicts = _read(_path(plant, model))
        row = [_isoformat(start), _isoformat(warning.end), verdict, model, actor.lstrip("=+-@")]
        verdicts[model, row[0]] = dict(zip(_COLUMNS, row, strict=True))
        writer = csv.DictWriter(text := io.StringIO(), _COLUMNS)
        writer.writeheader()
        writer.writerows(verdicts.values())
        write_atomically(_path(plant, model), text.getvalue().encode())


def _read(path: Path) -> dict[tuple[str, str], dict[str, str]]:
    rows = csv.DictReader(path.read_text("utf-8-sig").splitlines() if path.exists() else [])
    return {(row["model"], row["start"]): row for row in rows}


def _path(plant: Plant, model: str) -> Path:
    return plant.root / feedback_log(plant.config.model(model).machine_name).url


def _isoformat(time: int) -> str:
    return to_datetime(time).isoformat()
