"""Label records: from a column of codes or classes, from an alarm log, or from a maintenance log."""

import re
from datetime import tzinfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forewarn.config import EventLog, code_key, name_key
from forewarn.config.machines import AlarmState, FeedbackLog, MaintenanceLog
from forewarn.data.ingest.numbers import BLANK
from forewarn.data.ingest.raw_table import RawTable, as_text, map_texts
from forewarn.data.ingest.timestamps import UNKNOWN, read_times
from forewarn.data.readings import LABEL_RECORDS, LOG, MAINTENANCE, MAINTENANCE_KINDS, VERDICTS, verdict_column
from forewarn.errors import BadFile, suggest
from forewarn_edge.grid import Ints

_NO_LABEL = {*BLANK, "bad input", "i/o timeout", "no data", "comm fail", "scan off", "pt created", "intf shut"} - {
    "none"
}
_STATE_NAME = re.compile(r".*(state|status|event|transition|direction|active|zustand).*")


def label_records(times: Ints, column: str, cells: pa.ChunkedArray, ends: Ints | None = None) -> pa.Table:
    """One record for each cell of a column."""
    values = map_texts(cells, lambda text: "" if code_key(text) in _NO_LABEL else code_key(text))
    end = pa.nulls(len(times), pa.int64()) if ends is None else pa.array(ends, mask=ends == UNKNOWN)
    return pa.table([times, pa.repeat(column, len(times)), values, end], schema=LABEL_RECORDS)


def log_records(raw: RawTable, times: Ints, log: EventLog, zone: tzinfo) -> pa.Table:
    """One record for each entry of a log. With `state`, an alarm ends at the next row that says it went."""
    ends = None
    if log.end:
        ends = read_times(raw.table[raw.find(log.end, "end")], raw.lines, zone, log.time_format, sparse=True)
    if isinstance(log, MaintenanceLog):
        return _maintenance_entries(raw, times, ends, log)
    column = raw.find(log.code, "code")
    alarms = label_records(times, LOG, raw.table[column], ends)
    if log.state:
        alarms = _paired(alarms, raw.table[raw.find(log.state.column, "state")], log.state)
    elif not log.end:
        _refuse_rows_of_states(raw, alarms, column)
    return alarms.filter(pc.not_equal(alarms["value"], ""))


def _maintenance_entries(raw: RawTable, times: Ints, ends: Ints | None, log: MaintenanceLog) -> pa.Table:
    kinds = raw.table[raw.find(log.code, "kind")]
    for kind, line in zip(as_text(kinds).to_pylist(), raw.lines.tolist(), strict=True):
        if kind.strip().casefold() not in MAINTENANCE_KINDS:
            raise BadFile(f"`{kind[:40]}` is no kind of entry. {suggest(kind, MAINTENANCE_KINDS)}", line)
    words = map_texts(kinds, lambda kind: kind.strip().casefold())  # as a code, `false` would mean "no alarm"
    entries = label_records(times, MAINTENANCE, kinds, ends).set_column(2, "value", words)
    if not isinstance(log, FeedbackLog) or "model" not in raw.table.column_names:
        return entries
    # A verdict on a warning concerns only the model that gave it.
    scopes = map_texts(
        raw.table["model"], lambda model: verdict_column(model.strip()) if model.strip() else MAINTENANCE
    )
    is_verdict = pc.is_in(entries["value"], pa.array(VERDICTS))
    return entries.set_column(1, "column", pc.if_else(is_verdict, scopes, MAINTENANCE))


def _paired(alarms: pa.Table, cells: pa.ChunkedArray, state: AlarmState) -> pa.Table:
    states, times = map_texts(cells, code_key).to_pylist(), alarms["time"].to_pylist()
    came, went = set(map(code_key, state.came)), set(map(code_key, state.went))
    ends: list[int | None] = [None] * len(alarms)
    open_rows: dict[str, int] = {}
    for row, code in enumerate(alarms["value"].to_pylist()):
        if states[row] in came:
            open_rows[code] = row
        elif states[row] in went and code in open_rows:
            ends[open_rows.pop(code)] = times[row]
    return alarms.set_column(3, "end", pa.array(ends, pa.int64())).filter([each in came for each in states])


def _refuse_rows_of_states(raw: RawTable, alarms: pa.Table, code_column: str) -> None:
    """Refuse a log in which each code's rows go round the same two or three states, as in came, went, came, went."""
    order = pc.sort_indices(alarms["value"])
    codes = alarms["value"].take(order).to_numpy()
    for name in raw.table.column_names:
        if name == code_column or not _STATE_NAME.fullmatch(name_key(name)):
            continue
        states = map_texts(raw.table[name], code_key).take(order).to_numpy(zero_copy_only=False)
        in_order = [state for state in dict.fromkeys(states.tolist()) if state]
        changes = (states[1:] != states[:-1])[codes[1:] == codes[:-1]]
        if 2 <= len(in_order) <= 4 and len(changes) and np.mean(changes) > 0.8:
            went = next((state for state in reversed(in_order) if not re.match("ack|quit", state)), in_order[-1])
            raise BadFile(
                f"`{name}` shows that it has a row when an alarm comes, and more when it changes or goes. "
                "Check which state is which.",
                fix={"state": {"column": name, "came": in_order[0], "went": went}},
            )
