"""The expectations of a machine's readings, and what becomes of the readings that miss them."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from forewarn.config import Machine, Sensor
from forewarn.data.quality.expectations import apply_expectations, own_expectation
from forewarn.data.quality.runner import SUITE, failures, save_suite
from forewarn.data.readings import DataIssue, Readings
from forewarn.errors import suggest


def validate(named_files: Sequence[tuple[str, Readings]], machine: Machine, folder: Path) -> None:
    """Check files, given with their names, against the config's columns, ranges and `expectations`.

    Failures are added to each file, and readings that fail become missing. The suite and its results are stored
    in the folder, in Great Expectations' own format. One run of a suite has a fixed cost, so the columns and
    ranges of files with the same columns are checked together.
    """
    if not named_files:
        return
    if not (machine.expectations or _declared(machine)):  # importing the library takes seconds
        (folder / SUITE).unlink(missing_ok=True)
        return
    own = [own_expectation(expectation) for expectation in machine.expectations]
    save_suite(folder, [*_expectations(machine, list(machine.sensors), complete=True), *own])
    groups = defaultdict(list)
    for _, file in named_files:
        groups[
            tuple(name for name in _declared(machine) if name in file.columns), file.is_last and not file.is_partial
        ].append(file)
    for (columns, must_be_complete), group in groups.items():
        built_in = _expectations(machine, columns, must_be_complete)
        for failure in failures(_frame(group, columns), built_in, folder, f"{len(group)} files"):
            name, result = failure.expectation_config.kwargs["column"], failure.result
            if name in columns:
                _blank(group, name, machine.sensors[name], np.array(result["unexpected_index_list"]))
            else:
                for file in group:
                    cause = f"it has no column `{name}`. {suggest(name, file.columns)}"
                    file.errors.append(DataIssue(f"no {name}", 1, 1, 0, cause))
    for name, file in named_files if own else []:
        apply_expectations(file, name, machine, folder)


def _required(machine: Machine) -> list[str]:
    names = map(machine.spelled, [*machine.required_sensors, *machine.label_columns])
    return [name for name in names if name not in machine.optional_label_columns]


def _declared(machine: Machine) -> list[str]:
    return list(dict.fromkeys([*_required(machine), *machine.sensors]))


def _expectations(machine: Machine, columns: Sequence[str], complete: bool) -> list[Any]:
    from great_expectations.expectations.core import ExpectColumnToExist, ExpectColumnValuesToBeBetween

    present = [ExpectColumnToExist(column=name) for name in _required(machine) if complete]
    in_range = [
        ExpectColumnValuesToBeBetween(column=name, min_value=sensor.min, max_value=sensor.max)
        for name, sensor in machine.sensors.items()
        if name in columns and (sensor.min is not None or sensor.max is not None)
    ]
    return [*present, *in_range]


def _frame(files: Sequence[Readings], columns: Sequence[str]) -> pd.DataFrame:
    """Each column's readings, file after file. Label columns have none, but they must exist."""
    return pd.DataFrame(
        {
            name: pd.Series(np.concatenate([[], *(f.sensors[name].values for f in files if name in f.sensors)]))
            for name in columns
        }
    )


def _blank(files: Sequence[Readings], name: str, sensor: Sensor, unexpected: Any) -> None:
    start = 0
    for file in files:
        if (series := file.sensors.get(name)) is None:
            continue
        bad = np.zeros(len(series.values), bool)
        bad[unexpected[(start <= unexpected) & (unexpected < start + len(bad))] - start] = True
        start += len(bad)
        if bad.any():
            value = series.values[bad.argmax()]
            low = sensor.min is not None and value < sensor.min
            bound = f"below its `min` of {sensor.min:g}" if low else f"above its `max` of {sensor.max:g}"
            file.errors.append(
                DataIssue.where("range", bad, file.lines[series.records], f"`{name}` is {value:g}, {bound}", name)
            )
            series.values = np.where(bad, np.nan, series.values)
