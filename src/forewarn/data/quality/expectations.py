"""The plant's own checks: any of Great Expectations' expectations, from a machine's `expectations`."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from forewarn.config import Machine, name_key
from forewarn.config.machines import Expectation
from forewarn.data.quality.runner import failures
from forewarn.data.readings import DataIssue, Readings
from forewarn.errors import UsageError, suggest

_COLUMN_KEYS = ("column", "column_A", "column_B")


def own_expectation(config: Expectation) -> Any:
    """The expectation that an entry of the config names. Raises UsageError if it or its arguments are unknown."""
    from great_expectations import expectations

    known = {name_key(name).removeprefix("expect"): name for name in dir(expectations) if name.startswith("Expect")}
    kind = getattr(expectations, known.get(name_key(config.expect).removeprefix("expect"), ""), None)
    if not getattr(kind, "expectation_type", None):
        names = (getattr(getattr(expectations, name), "expectation_type", "") for name in known.values())
        choices = [name.removeprefix("expect_") for name in names if name]
        raise UsageError(f"There is no expectation `{config.expect}`. {suggest(config.expect, choices)}")
    assert kind is not None
    try:
        return kind(**config.arguments, meta={"on_failure": config.on_failure})
    except ValueError as error:
        raise UsageError(f"The expectation `{config.expect}` is wrong: {' '.join(str(error).split())}") from None


def apply_expectations(file: Readings, name: str, machine: Machine, folder: Path) -> None:
    """Check one file by itself, since an expectation may be about a whole column, and act on each failure."""
    if not len(file.times):
        return
    applicable = [
        config
        for config in machine.expectations
        if not file.is_partial or _has_columns(file, _columns(config.arguments))
    ]
    expectations = [own_expectation(config) for config in applicable]
    wanted = [column for config in applicable for column in _columns(config.arguments)]
    for failure in failures(_frame(file, wanted), expectations, folder, name):
        config, result = failure.expectation_config, failure.result
        columns, action = _columns(config.kwargs), config.meta["on_failure"]
        what = config.type.removeprefix("expect_") + "".join(f" `{column}`" for column in columns)
        cause = f"the expectation {what} failed: {_observed(failure)}"
        if action == "set_aside":
            file.errors.append(DataIssue(what, 1, 1, 0, cause))
            continue
        file.reports[what] = f"{cause}."
        if action == "blank":
            # An expectation about a whole column, such as its mean, names no rows, and so blanks them all.
            _blank(file, columns, np.array(result.get("unexpected_index_list", range(len(file.times))), int), cause)


def _columns(arguments: dict[str, Any]) -> list[str]:
    return [*(arguments[key] for key in _COLUMN_KEYS if key in arguments), *(arguments.get("column_list") or [])]


def _has_columns(file: Readings, columns: list[str]) -> bool:
    return set(map(name_key, columns)) <= {"timestamp", *map(name_key, file.sensors)}


def _frame(file: Readings, wanted: list[str]) -> pd.DataFrame:
    """A row for each record, with the sensors spelled as in `wanted`. In change-only files, values hold."""
    spelled = {name_key(name): name for name in wanted}
    columns = {"timestamp": pd.Series(pd.to_datetime(file.times, utc=True))}
    for name, series in file.sensors.items():
        if name_key(name) in spelled or not file.holds:
            values = pd.Series(series.values, series.records)
            columns[spelled.get(name_key(name), name)] = values.reindex(range(len(file.times)), method="ffill")
    return pd.DataFrame(columns)


def _observed(failure: Any) -> str:
    result = failure.result
    if "unexpected_count" in result:
        return f"{result['unexpected_count']:,} of {result['element_count']:,} rows are not as expected"
    if "observed_value" in result:
        return f"it is {str(result['observed_value'])[:100]}"
    return "it could not be checked. Is its column there?"


def _blank(file: Readings, columns: list[str], rows: np.ndarray, cause: str) -> None:
    for name, series in file.sensors.items():
        if name_key(name) in map(name_key, columns) and (bad := np.isin(series.records, rows)).any():
            file.warnings.append(DataIssue.where(cause, bad, file.lines[series.records], cause, name))
            series.values = np.where(bad, np.nan, series.values)
