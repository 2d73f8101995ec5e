"""The tables that users take away: the clean data with its labels, and a model's scores."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from forewarn.config import Forecaster, ModelSpec
from forewarn.errors import ForewarnError, UsageError
from forewarn.labels.cycle_classes import UNLABELLED
from forewarn.pipeline.control import version_of
from forewarn.pipeline.cycles import classes_of, cycle_rows
from forewarn.pipeline.label import History, load_history, truth_of
from forewarn.pipeline.records import history_of, registry_of
from forewarn.pipeline.snapshot import open_snapshot
from forewarn.plant import Plant
from forewarn.store.snapshot import Snapshot
from forewarn.store.tables import TIME, UTC_NS
from forewarn_edge.bundle import Bundle, Scores
from forewarn_edge.diagnosis import Diagnoser
from forewarn_edge.drivers import drivers
from forewarn_edge.files import write_atomically
from forewarn_edge.grid import NEVER, Rows, step_of
from forewarn_edge.policy import likeliest
from forewarn_edge.runtime import kind_of

_FORMULA = r"^([=+@\t\r-])"


def export(plant: Plant, machine: str, snapshot: str | None = None) -> pa.Table:
    config, data = plant.config.machine(machine), open_snapshot(plant, snapshot)
    history = load_history(data, machine, config, exact=True)
    labels = {f"label:{model.name}": _labels(model, history, data) for model in plant.config.models_of(machine)}
    return _table(history.rows.times, {**history.rows.sensors, **labels})


def _labels(model: ModelSpec[Any], history: History, snapshot: Snapshot) -> pa.Array:
    if isinstance(model.detector, Forecaster):
        return pa.array(truth_of(model, history).y, from_pandas=True).cast(pa.int8())
    names = classes_of(model, snapshot).at(history.rows.steps)
    return pa.array(names, pa.string(), mask=names == UNLABELLED)


def score(plant: Plant, model: str, version: str = "champion", since: int = -NEVER, explain: bool = False) -> pa.Table:
    """A row for each one in which the machine runs. With `explain`, each warning's first row names its drivers."""
    number = version_of(plant, model, version)
    onnx = registry_of(plant).bundle(model, number)
    if kind_of(onnx) == "cycles":
        return _diagnosed(plant, plant.config.model(model), Diagnoser(onnx), since)
    bundle = Bundle(onnx)
    rows, part, scores = _scored(plant, model, bundle, since)
    columns: dict[str, Any] = {name: getattr(scores, name) for name in ("probability", "uncertainty")}
    columns["warning"] = scores.warning.astype(np.int8)
    if explain:
        columns["sensors"] = np.full(len(scores.warning), None)
        for row in np.flatnonzero(np.diff(scores.warning.astype(int), prepend=0) > 0):
            columns["sensors"][row] = "; ".join(drivers(bundle, rows, part.start + row))
    return _table(rows[part].times, columns).filter(~np.isnan(scores.probability))


def score_machine(plant: Plant, machine: str, version: str = "champion", since: int = -NEVER) -> pa.Table:
    """The machine's forecasters merged: in each row, the most probable of those that warn."""
    if version not in ("champion", "challenger"):
        raise UsageError("Versions are numbered per model. For a machine, say `champion` or `challenger`.")
    forecasters = [model.name for model in plant.config.models_of(machine) if isinstance(model.detector, Forecaster)]
    versions = {name: number for name in forecasters if (number := getattr(history_of(plant, name), version))}
    if not versions:
        raise UsageError(f"No forecaster of {machine} has a {version}.")
    registry = registry_of(plant)
    scored = [_scored(plant, name, Bundle(registry.bundle(name, number)), since) for name, number in versions.items()]
    (rows, part, _), all_scores = scored[0], [scores for *_, scores in scored]
    best = likeliest([scores.probability for scores in all_scores], [scores.warning for scores in all_scores])
    columns = {"model": pa.array(versions).take(pa.array(best, mask=best < 0))}
    for name in ("probability", "uncertainty"):
        values = np.array([getattr(scores, name) for scores in all_scores])
        columns[name] = np.where(best < 0, np.nan, values[best, np.arange(len(best))])
    return _table(rows[part].times, {**columns, "warning": (best >= 0).astype(np.int8)})


def check_format(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise UsageError(f"{path} must end in .csv or .parquet.")


def write(table: pa.Table, path: Path) -> None:
    check_format(path)
    content = pa.BufferOutputStream()
    if path.suffix.lower() == ".csv":
        pyarrow.csv.write_csv(_for_spreadsheets(table), content)
    else:
        pyarrow.parquet.write_table(table, content)
    write_atomically(path, content.getvalue().to_pybytes())


def _scored(plant: Plant, name: str, bundle: Bundle, since: int) -> tuple[Rows, slice, Scores]:
    rows = _history_for(plant, plant.config.model(name), bundle).rows
    part = slice(rows.position(step_of(since, rows.every)), len(rows))
    return rows, part, bundle.score(rows, part)


def _diagnosed(plant: Plant, model: ModelSpec[Any], bundle: Diagnoser, since: int) -> pa.Table:
    """Each cycle is timed at its start."""
    cycles = bundle.card.cutter.cut(cycle_rows(model, _history_for(plant, model, bundle)))
    cycles = cycles[cycles.first >= step_of(since, bundle.card.wiring.every)]
    said, times = bundle.diagnose(cycles), (cycles.first * bundle.card.wiring.every).astype("datetime64[ns]")
    return _table(times, {"class": said.classes, "probability": said.probability})


def _history_for(plant: Plant, model: ModelSpec[Any], bundle: Bundle | Diagnoser) -> History:
    history = load_history(open_snapshot(plant), model.machine_name, model.machine)
    if history.rows.every != bundle.card.wiring.every:
        raise ForewarnError(f"That version of {model.name} was trained with another `every`.")
    if gone := [sensor for sensor in bundle.sensors if sensor not in history.rows.sensors]:
        raise ForewarnError(f"That version of {model.name} needs `{gone[0]}`, which the machine no longer has.")
    return history


def _table(times: Any, columns: Mapping[str, Any]) -> pa.Table:
    """NaN becomes empty."""
    arrays = {
        name: pa.array(values, from_pandas=True) if isinstance(values, np.ndarray) else values
        for name, values in columns.items()
    }
    return pa.table({TIME: pa.array(times).cast(UTC_NS), **arrays})


def _for_spreadsheets(table: pa.Table) -> pa.Table:
    """Times to the second where that loses nothing, and no text that a spreadsheet would run as a formula."""
    times = table[TIME].cast(pa.int64()).to_numpy()
    unit = "s" if not (times % 10**9).any() else "ms" if not (times % 10**6).any() else "ns"
    columns = [table[TIME].cast(pa.timestamp(unit, "UTC"))] + [
        pc.replace_substring_regex(column, _FORMULA, r"'\1") if pa.types.is_string(column.type) else column
        for column in table.columns[1:]
    ]
    return pa.table(columns, names=[re.sub(_FORMULA, r"'\1", name) for name in table.column_names])
