"""Reading a machine's history piece by piece, so that memory does not grow with it. Times are in nanoseconds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from forewarn.config import Machine
from forewarn.data import limits
from forewarn.data.machine_data import MachineData, as_configured
from forewarn.data.store.history_sample import RowCounts
from forewarn.data.store.resampling import times_of
from forewarn.data.store.snapshot import Snapshot
from forewarn_edge.grid import FAR_FUTURE, Floats


@dataclass(frozen=True)
class Piece:
    """The rows from `start` until just before `end`. Its `data` also has some rows on each side."""

    data: MachineData
    start: int
    end: int

    @property
    def last_running_before(self) -> int:
        """The time of the last row before `start` in which the machine ran, or else `start`."""
        times = self.data.rows.steps[self.data.running] * self.data.rows.every
        earlier = times[times < self.start]
        return int(earlier[-1]) if len(earlier) else self.start

    def without_margins(self, table: pa.Table) -> pa.Table:
        """The piece's own part of a table that was made from its data."""
        first, stop = times_of(table).searchsorted([self.start, self.end])
        return table[first:stop]


def load_pieces(
    snapshot: Snapshot, name: str, machine: Machine, margin: int, since: int = -FAR_FUTURE, exact: bool = False
) -> Iterator[Piece]:
    """A machine's rows from the time `since`, in one piece at least. Each has `margin` more steps on both sides.

    Before it, each also has a quarter of a piece, as a warning may carry over a stop of the machine.
    """
    index, newest = snapshot.contents(name), snapshot.newest(name)
    counts, every = RowCounts(index), index.every or 1
    last, reach = newest // every, (margin + index.stale_after) * every
    room = limits.PIECE_CELLS // (len(snapshot.columns(name)) + limits.ROW_CELLS)
    later_rows = np.arange(room, counts.within([(since // every, last)]), room)
    borders = [counts.start_of_last(rows, last) * every for rows in later_rows[::-1]]
    for start, end in pairwise([since, *borders, FAR_FUTURE]):
        own = min(start, newest)
        lead_in = min(own - reach, counts.start_of_last(room / 4, own // every) * every)
        data = load_period(snapshot, name, machine, lead_in, end + reach, exact)
        if len(data.rows):
            yield Piece(data, start, end)


def load_period(
    snapshot: Snapshot, name: str, machine: Machine, start: int, end: int = FAR_FUTURE, exact: bool = False
) -> MachineData:
    """A machine's rows in a period, with all its label records. A sensor that is silent then is still there, as NaN."""
    dtype = np.float64 if exact else np.float32
    rows = snapshot.rows(name, start, dtype, end)
    missing: Floats = np.full(len(rows), np.nan, dtype)
    sensors = {sensor: rows.sensors.get(sensor, missing) for sensor in snapshot.sensors(name, known=rows.sensors)}
    return as_configured(name, machine, replace(rows, sensors=sensors), snapshot.label_records(name))
