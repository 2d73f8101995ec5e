"""What MLflow runs to score a table. It is copied into each version, so it may import nothing from `forewarn`."""

from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from forewarn_edge.bundle import TableBundle
from forewarn_edge.grid import SensorFrame
from forewarn_edge.kinds import load_bundle

TIME = "timestamp"


class TableModel:
    """Takes the table of `forewarn export`, and returns the table of `forewarn score`."""

    def __init__(self, onnx: bytes) -> None:
        self.bundle = cast(TableBundle, load_bundle(onnx))

    def predict(self, table: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """Score rows that lie on the model's grid. A time without a zone is in UTC."""
        schema = self.bundle.metadata.input_schema
        times = pd.DatetimeIndex(pd.to_datetime(table[TIME], utc=True, format="ISO8601")).as_unit("ns").asi8
        if (times % schema.every).any() or (np.diff(times) <= 0).any():
            step = pd.Timedelta(schema.every).total_seconds()
            raise ValueError(f"The times must ascend, on whole steps of {step:g} s, as `forewarn export` writes them.")
        sensors = {name: table[name].to_numpy(np.float32, na_value=np.nan) for name in self.bundle.columns}
        rows = SensorFrame(times // schema.every, sensors, schema.every, schema.stale_after)
        steps, scores = self.bundle.score_table(rows)
        return pd.DataFrame({TIME: pd.to_datetime(steps * schema.every, unit="ns", utc=True), **scores})


def _load_pyfunc(path: str) -> TableModel:
    """MLflow calls this by name."""
    return TableModel(Path(path).read_bytes())
