"""The expectations of a machine's readings, and what becomes of the readings that miss them."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from forewarn.config import Machine, Sensor
from forewarn.data.readings import DataIssue, Readings
from forewarn.errors import suggest


def validate(files: Sequence[Readings], machine: Machine) -> None:
    """Add to each file's errors, and make its out-of-range readings missing.

    One run of a suite has a fixed cost, so files with the same columns are validated together.
    """
    groups = defaultdict(list)
    for file in files:
        groups[
            tuple(name for name in _declared(machine) if name in file.columns), file.is_last and not file.is_partial
        ].append(file)
    for (columns, must_be_complete), group in groups.items():
        for expectation, result in _failures(_frame(group, columns), _suite(machine, columns, must_be_complete)):
            name = expectation.kwargs["column"]
            if name in columns:
                _blank(group, name, machine.sensors[name], np.array(result["unexpected_index_list"]))
            else:
                for file in group:
                    cause = f"it has no column `{name}`. {suggest(name, file.columns)}"
                    file.errors.append(DataIssue(f"no {name}", 1, 1, 0, cause))


def _required(machine: Machine) -> list[str]:
    names = map(machine.spelled, [*machine.required_sensors, *machine.label_columns])
    return [name for name in names if name not in machine.optional_label_columns]


def _declared(machine: Machine) -> list[str]:
    return list(dict.fromkeys([*_required(machine), *machine.sensors]))


def _suite(machine: Machine, columns: Sequence[str], complete: bool) -> Any:
    from great_expectations import ExpectationSuite
    from great_expectations.expectations.core import ExpectColumnToExist, ExpectColumnValuesToBeBetween

    _batches()  # a suite needs a context
    present = [ExpectColumnToExist(column=name) for name in _required(machine) if complete]
    in_range = [
        ExpectColumnValuesToBeBetween(column=name, min_value=sensor.min, max_value=sensor.max)
        for name, sensor in machine.sensors.items()
        if name in columns and (sensor.min is not None or sensor.max is not None)
    ]
    return ExpectationSuite("readings", [*present, *in_range])


def _frame(files: Sequence[Readings], columns: Sequence[str]) -> pd.DataFrame:
    """Each column's readings, file after file. Label columns have none, but they must exist."""
    return pd.DataFrame(
        {
            name: pd.Series(np.concatenate([[], *(f.sensors[name].values for f in files if name in f.sensors)]))
            for name in columns
        }
    )


@cache
def _batches() -> Any:
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig

    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("files").add_dataframe_asset("readings")
    return asset.add_batch_definition_whole_dataframe("tonight")


def _failures(frame: pd.DataFrame, suite: Any) -> list[tuple[Any, dict[str, Any]]]:
    outcome = _batches().get_batch({"dataframe": frame}).validate(suite, result_format="COMPLETE")
    return [(each.expectation_config, each.result) for each in outcome.results if not each.success]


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
