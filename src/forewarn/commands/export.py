"""`forewarn export`: a machine's clean table, with its labels."""

from collections.abc import Iterator

import pyarrow as pa

from forewarn.data.output import timed_table
from forewarn.data.pieces import load_pieces
from forewarn.detectors.protocol import kind_of
from forewarn.plant import Plant
from forewarn.stores import open_snapshot

_LABEL_MARGIN = 20_000
"""In steps. A label depends on the rows up to one horizon later, and this is twice the longest horizon."""


def export(plant: Plant, machine: str, snapshot_id: str | None = None) -> pa.Table:
    """The machine's rows in a snapshot, by default the newest, with a column of labels for each model."""
    return pa.concat_tables(export_parts(plant, machine, snapshot_id))


def export_parts(plant: Plant, machine: str, snapshot_id: str | None = None) -> Iterator[pa.Table]:
    """The same table as `export`, in parts that each fit in memory."""
    config, snapshot = plant.config.machine(machine), open_snapshot(plant, snapshot_id)
    kinds = [kind_of(model, snapshot) for model in plant.config.models_of(machine)]
    for piece in load_pieces(snapshot, machine, config, _LABEL_MARGIN, exact=True):
        data = piece.data
        extra = {name: values for kind in kinds for name, values in kind.extra_columns(data).items()}
        labels = {f"label:{kind.model.name}": kind.labels(data) for kind in kinds}
        yield piece.without_margins(timed_table(data.rows.times, {**data.rows.sensors, **extra, **labels}))
