"""What the logs and people's verdicts say about a machine's running."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from forewarn.config import ModelSpec
from forewarn.data.machine_data import MachineData
from forewarn.data.readings import verdict_column
from forewarn.detectors.anomaly.config import Anomaly
from forewarn.detectors.anomaly.periods import merged, periods_of, rows_in
from forewarn.labels import intervals_of
from forewarn.times import DAY
from forewarn_edge.anomaly.bundle import Period
from forewarn_edge.grid import Mask

LONGEST_MARGIN = DAY // 4
"""A machine is not quite normal for some time before an event. Nor does an alarm that stays on count for longer."""
_MARGINS_SHARE = 0.1


@dataclass(frozen=True)
class KnownEvents:
    """One model's view of a machine's label records."""

    model: ModelSpec[Anomaly]
    data: MachineData

    @cached_property
    def failures(self) -> list[Period]:
        """What it should warn of: logged faults, warnings that were judged real, and the flags in its `column`."""
        column = self.model.detector.column
        return merged([*self.verdicts("fault", "real"), *(self._flagged(column) if column else [])])

    @cached_property
    def alarms(self) -> list[Period]:
        """The entries of the alarm log, and of the other detectors' alarm columns."""
        log = self.data.label_records_in(None)
        found = list(zip(log["time"].to_pylist(), pc.coalesce(log["end"], log["time"]).to_pylist(), strict=True))
        for column in {name for detector in self.model.machine.detectors.values() for name in detector.alarm_columns}:
            found += self._flagged(column)
        return merged((first, min(last, first + LONGEST_MARGIN)) for first, last in found)

    @cached_property
    def margin(self) -> int:
        """The steps before an event that belong to it. With many events it shrinks, or they would take all rows."""
        rows, count = self.data.rows, len(self.failures) + len(self.alarms)
        return min(LONGEST_MARGIN // rows.every, int(_MARGINS_SHARE * len(rows) / max(count, 1)))

    @cached_property
    def abnormal(self) -> Mask:
        """The rows in or near an event, or in a warning that somebody acted on."""
        return rows_in(
            self.data.rows, [*self.failures, *self.alarms, *self.verdicts("acted")], self.margin, self.margin // 4
        )

    def verdicts(self, *kinds: str) -> list[Period]:
        """The entries of some kinds in the maintenance log, and among the verdicts on this model's warnings."""
        return periods_of(self.data.logged(kinds, verdict_column(self.model.name)))

    def _flagged(self, column: str) -> list[Period]:
        records = self.data.label_records_in(column)
        values = records["value"].to_numpy().astype(str)
        flagged = intervals_of(records["time"].to_numpy(), values, set(np.unique(values).tolist()) - {"", "0"})
        return [(first, max(first, last - self.data.rows.every)) for first, last in periods_of(flagged)]
