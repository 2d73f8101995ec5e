"""`forewarn export`: a machine's clean table, with its labels."""

import pyarrow as pa

from forewarn.data.machine_data import load_machine_data
from forewarn.data.output import timed_table
from forewarn.detectors.protocol import kind_of
from forewarn.plant import Plant
from forewarn.stores import open_snapshot


def export(plant: Plant, machine: str, snapshot_id: str | None = None) -> pa.Table:
    """The machine's rows in a snapshot, by default the newest, with a column of labels for each model."""
    config, snapshot = plant.config.machine(machine), open_snapshot(plant, snapshot_id)
    data = load_machine_data(snapshot, machine, config, exact=True)
    kinds = [kind_of(model, snapshot) for model in plant.config.models_of(machine)]
    extra = {name: values for kind in kinds for name, values in kind.extra_columns(data).items()}
    labels = {f"label:{kind.model.name}": kind.labels(data) for kind in kinds}
    return timed_table(data.rows.times, {**data.rows.sensors, **extra, **labels})
