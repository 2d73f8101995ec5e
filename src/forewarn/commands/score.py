"""`forewarn score`: a model's scores on the plant's data."""

from typing import Any

import numpy as np
import pyarrow as pa

from forewarn.commands.promotion import version_of
from forewarn.config import Detector, ModelSpec
from forewarn.data.machine_data import MachineData
from forewarn.data.output import timed_table
from forewarn.data.pieces import Piece, load_pieces
from forewarn.data.store.resampling import times_of
from forewarn.data.store.snapshot import Snapshot
from forewarn.detectors.protocol import DetectorKind, kind_of
from forewarn.errors import ForewarnError, UsageError
from forewarn.plant import Plant
from forewarn.stores import bundle_of, history_of, open_snapshot
from forewarn_edge.bundle import Bundle
from forewarn_edge.grid import FAR_FUTURE
from forewarn_edge.kinds import load_bundle

_MERGED = ("probability", "uncertainty", "warning")
"""Models whose scores have these columns can be merged."""


def score(
    plant: Plant, name: str, version: str = "champion", since: int = -FAR_FUTURE, explain: bool = False
) -> pa.Table:
    """A version's scores from the time `since`. With `explain`, each warning's first row names its sensors."""
    return score_bundle(_load(plant, name, version), plant.config.model(name), open_snapshot(plant), since, explain)


def score_bundle(
    bundle: Bundle, model: ModelSpec[Detector], snapshot: Snapshot, since: int = -FAR_FUTURE, explain: bool = False
) -> pa.Table:
    """The scores of one of a model's bundles on a snapshot."""
    kind = kind_of(model, snapshot)
    pieces = load_pieces(snapshot, model.machine_name, model.machine, _margin(bundle, kind), since)
    tables = (_score(bundle, kind, piece, since, explain) for piece in pieces)
    return pa.concat_tables(tables, promote_options="default")


def check_usable(bundle: Bundle, kind: DetectorKind[Any], data: MachineData) -> None:
    """Raise ForewarnError if a version cannot score a machine's rows under today's config."""
    name = kind.model.name
    if data.rows.every != bundle.metadata.input_schema.every:
        raise ForewarnError(f"That version of {name} was trained with another `every`.")
    if gone := [sensor for sensor in bundle.sensors if sensor not in data.rows.sensors]:
        raise ForewarnError(f"That version of {name} needs `{gone[0]}`, which the machine no longer has.")


def score_machine(plant: Plant, machine: str, version: str = "champion", since: int = -FAR_FUTURE) -> pa.Table:
    """The machine's forecasters merged: in each row, the most probable of those that warn."""
    if version not in ("champion", "challenger"):
        raise UsageError("Versions are numbered per model. For a machine, say `champion` or `challenger`.")
    snapshot = open_snapshot(plant)
    names = [
        model.name
        for model in plant.config.models_of(machine)
        if kind_of(model, snapshot).score_columns == _MERGED and getattr(history_of(plant, model.name), version)
    ]
    if not names:
        raise UsageError(f"No forecaster of {machine} has a {version}.")
    scorers = {name: (_load(plant, name, version), kind_of(plant.config.model(name), snapshot)) for name in names}
    margin = max(_margin(*scorer) for scorer in scorers.values())
    return pa.concat_tables(
        _most_probable(piece, {name: _score(*scorer, piece, since) for name, scorer in scorers.items()})
        for piece in load_pieces(snapshot, machine, plant.config.machine(machine), margin, since)
    )


def _load(plant: Plant, name: str, version: str) -> Bundle:
    return load_bundle(bundle_of(plant, name, version_of(plant, name, version)))


def _margin(bundle: Bundle, kind: DetectorKind[Any]) -> int:
    if not isinstance(bundle, kind.bundle_type):
        raise ForewarnError(f"That version of {kind.model.name} was trained as another `kind`.")
    return kind.margin(bundle)


def _score(bundle: Bundle, kind: DetectorKind[Any], piece: Piece, since: int, explain: bool = False) -> pa.Table:
    """A later piece is scored from a row earlier, so that a warning which goes on is not taken for a new one."""
    check_usable(bundle, kind, piece.data)
    start = since if piece.start == since else max(since, piece.last_running_before)
    return piece.without_margins(kind.score(bundle, piece.data, start, explain))


def _most_probable(piece: Piece, scores: dict[str, pa.Table]) -> pa.Table:
    times = piece.data.rows.steps * piece.data.rows.every
    winner = np.full(len(times), -1)
    probability, uncertainty = np.full((2, len(times)), np.nan, np.float32)
    for number, table in enumerate(scores.values()):
        warnings = table.filter(table["warning"].cast(pa.bool_()))
        rows = np.searchsorted(times, times_of(warnings))
        wins = ~(probability[rows] >= warnings["probability"].to_numpy())  # NaN, where no model warned yet, loses
        winner[rows[wins]] = number
        probability[rows[wins]] = warnings["probability"].to_numpy()[wins]
        uncertainty[rows[wins]] = warnings["uncertainty"].to_numpy()[wins]
    columns = {
        "model": pa.array(list(scores)).take(pa.array(winner, mask=winner < 0)),
        "probability": probability,
        "uncertainty": uncertainty,
        "warning": (winner >= 0).astype(np.int8),
    }
    return piece.without_margins(timed_table(times.astype("datetime64[ns]"), columns))
