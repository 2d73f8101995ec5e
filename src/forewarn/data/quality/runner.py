"""Running Great Expectations on a table, and storing its suite and results in its own JSON."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from forewarn_edge.files import write_atomically

SUITE = "suite.json"


def failures(frame: pd.DataFrame, expectations: Sequence[Any], folder: Path, subject: str) -> list[Any]:
    """The results of the expectations that the table misses. `subject` says in the stored result what was checked."""
    if not expectations:
        return []
    outcome = _batches().get_batch({"dataframe": frame}).validate(_suite(expectations), result_format="COMPLETE")
    failed = [result for result in outcome.results if not result.success]
    complete = [result.result for result in outcome.results]
    for result in outcome.results:  # the stored copy keeps only the first few readings that failed
        result.result = {
            key: value
            for key, value in result.result.items()
            if not key.startswith("unexpected_") or not isinstance(value, list)
        }
    stored = outcome.to_json_dict()
    for result, whole in zip(outcome.results, complete, strict=True):
        result.result = whole
    stored["meta"]["checked"] = subject
    write_atomically(folder / f"{datetime.now(UTC):%Y-%m-%d-%H%M%S-%f}.json", json.dumps(stored, default=str).encode())
    return failed


def save_suite(folder: Path, expectations: Sequence[Any]) -> None:
    """Store a machine's whole suite."""
    write_atomically(folder / SUITE, json.dumps(_suite(expectations).to_json_dict(), indent=1).encode())


def _suite(expectations: Sequence[Any]) -> Any:
    from great_expectations import ExpectationSuite

    _batches()  # a suite needs a context
    return ExpectationSuite("readings", list(expectations))


@cache
def _batches() -> Any:
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig

    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("files").add_dataframe_asset("readings")
    return asset.add_batch_definition_whole_dataframe("tonight")
