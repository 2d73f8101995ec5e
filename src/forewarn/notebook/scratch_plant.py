"""DataFrames as the one machine of a temporary plant, so that they are read, checked and cleaned as files are."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import pyarrow as pa
from pydantic import ValidationError

from forewarn import CONFIG
from forewarn.config import Config, Machine
from forewarn.config.loading import cause_of
from forewarn.data.ingest.infer_config import infer_config
from forewarn.data.store.snapshot import Snapshot
from forewarn.errors import BadFile, ForewarnError, UsageError
from forewarn.pipeline.graph import INTAKE
from forewarn.pipeline.runner import run_night, run_step
from forewarn.plant import Plant
from forewarn.stores import open_snapshot

logger = logging.getLogger(__name__)
MACHINE, DETECTOR = "machine", "detector"
_EXPORTED = ("label:", "cycle:")
"""The columns that `forewarn export` adds. As sensors, the labels would give the answer away."""
_SAMPLE_ROWS = 20_000


def config_for(
    tables: Mapping[str, pd.DataFrame], detector: Mapping[str, Any], timezone: str, keys: Mapping[str, Any]
) -> Config:
    """The config of a plant with these tables, by their key. Raises UsageError, with the key of each mistake."""
    machine = {**keys, "detectors": {DETECTOR: dict(detector)}}
    for key in tables:
        machine[key] = {**keys.get(key, {}), "url": f"{key}.parquet"}
    if "every" not in machine:
        machine["every"] = _step_of(tables["source"])
    try:
        return Config.model_validate({"timezone": timezone, "machines": {MACHINE: machine}})
    except ValidationError as error:
        raise UsageError("\n".join(dict.fromkeys(map(_explain, error.errors())))) from None


@contextmanager
def snapshot_of(tables: Mapping[str, pd.DataFrame], config: Config) -> Iterator[Snapshot]:
    """The clean data of the tables, for the length of a `with` block. What was left out of them is logged."""
    with TemporaryDirectory(prefix="forewarn-") as folder:
        plant = Plant(Path(folder).resolve(), config)
        (plant.root / CONFIG).touch()  # a snapshot keeps a copy of this file
        for key, table in tables.items():
            (plant.root / f"{key}.parquet").write_bytes(_as_parquet(_inputs(table, config.machine(MACHINE))))
        night = run_night(plant, steps=INTAKE, runner=run_step)
        if refused := [problem.message for problem in night.problems if problem.kind == "file_set_aside"]:
            raise ForewarnError("\n".join(refused))
        for finding in [*night.problems, *night.validated[MACHINE].notes]:
            logger.warning("%s", finding)
        yield open_snapshot(plant, night.snapshot)


def _inputs(table: pd.DataFrame, machine: Machine) -> pd.DataFrame:
    added = [name for name in table if str(name).startswith(_EXPORTED) and name not in machine.label_columns]
    return table.drop(columns=added)


def _as_parquet(table: pd.DataFrame) -> bytes:
    if isinstance(table.index, pd.DatetimeIndex) and (name := table.index.name or "timestamp") not in table:
        table = table.reset_index(names=name)
    try:
        return table.rename(columns=str).to_parquet(index=False)
    except (pa.ArrowException, ValueError) as error:
        raise UsageError(f"The table needs distinct names, and one type in each column: {error}") from None


def _step_of(table: pd.DataFrame) -> pd.Timedelta:
    """The distance between the first rows, rounded as `forewarn init` does."""
    try:
        return pd.Timedelta(infer_config([("source.parquet", _as_parquet(table[:_SAMPLE_ROWS]))], "-").every)
    except BadFile as error:
        raise UsageError(f"The table cannot be read. {error}") from None


def _explain(fault: Any) -> str:
    """A mistake under the name that the caller gave it."""
    keys = [key for key in fault["loc"] if isinstance(key, str) and key not in ("machines", MACHINE, "detectors")]
    return ": ".join(filter(None, [".".join(keys), cause_of(fault)]))
