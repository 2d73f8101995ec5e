"""Label records: from a column of codes or classes, from an alarm log, or from a maintenance log."""

import re
from datetime import tzinfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forewarn.config import EventLog, code_key, name_key
from forewarn.config.machines import AlarmState, FeedbackLog, MaintenanceLog
from forewarn.data.ingest.numbers import BLANK
from forewarn.data.ingest.raw_table import RawTable, map_texts, matches
from forewarn.data.ingest.timestamps import UNKNOWN, read_times
from forewarn.data.readings import (
    LABEL_RECORDS,
    LOG,
    MAINTENANCE,
    MAINTENANCE_KINDS,
    VERDICTS,
    DataIssue,
    Readings,
    verdict_column,
)
from forewarn.errors import BadFile, suggest
from forewarn_edge.grid import Ints

_NO_LABEL = {*BLANK, "bad input", "i/o timeout", "no data", "comm fail", "scan off", "pt created", "intf shut"} - {
    "none"
}
_WENT = re.compile(r"went|go|clear|off|inact|out|end|ge|g$|-|0|rtn|ret|normal|res")
_ACKNOWLEDGED = re.compile(r"ack|quit")
_STATE_NAME = re.compile(r".*(state|status|event|transition|direction|active|zustand).*")


def label_records(times: Ints, column: str, cells: pa.ChunkedArray, ends: Ints | None = None) -> pa.Table:
    """One record for each cell of a column."""
    values = map_texts(cells, lambda text: "" if code_key(text) in _NO_LABEL else code_key(text))
    return _records(times, column, values, ends)


def _records(times: Ints, column: str, values: pa.Array, ends: Ints | None) -> pa.Table:
    end = pa.nulls(len(times), pa.int64()) if ends is None else pa.array(ends, mask=ends == UNKNOWN)
    return pa.table([times, pa.repeat(column, len(times)), values, end], schema=LABEL_RECORDS)


def log_records(raw: RawTable, readings: Readings, log: EventLog, zone: tzinfo) -> pa.Table:
    """One record for each entry of a log. With `state`, an alarm ends at the next row that says it went."""
    times, ends = readings.times, None
    if log.end:
        cells = raw.table[raw.find(log.end, "end")]
        ends = read_times(cells, raw.lines, zone, log.time_format, sparse=True)
        if (unread := (ends == UNKNOWN) & matches(cells, ".*[1-9].*")).any():
            cause = f"`{cells[unread.argmax()]}` is no time, so its entry has no end"
            readings.warnings.append(DataIssue.where("end", unread, raw.lines, cause, log.end))
    if isinstance(log, MaintenanceLog):
        return _maintenance_entries(raw, times, ends, log)
    alarms = label_records(times, LOG, raw.table[raw.find(log.code, "code")], ends)
    if log.state:
        alarms = _paired(alarms, raw.table[raw.find(log.state.column, "state")], log.state)
    elif not log.end:
        _refuse_rows_of_states(raw, alarms)
    return alarms.filter(pc.not_equal(alarms["value"], ""))


def _maintenance_entries(raw: RawTable, times: Ints, ends: Ints | None, log: MaintenanceLog) -> pa.Table:
    kinds = map_texts(raw.table[raw.find(log.code, "kind")], lambda kind: kind.strip().casefold())
    for kind, line in zip(kinds.to_pylist(), raw.lines.tolist(), strict=True):
        if kind not in MAINTENANCE_KINDS:
            raise BadFile(f"`{kind[:40]}` is no kind of entry. {suggest(kind, MAINTENANCE_KINDS)}", line)
    entries = _records(times, MAINTENANCE, kinds, ends)
    if not isinstance(log, FeedbackLog) or "model" not in map(name_key, raw.table.column_names):
        return entries
    # A verdict on a warning concerns only the model that gave it.
    models = raw.table[raw.find("model", "model")]
    scopes = map_texts(models, lambda model: verdict_column(model.strip()) if model.strip() else MAINTENANCE)
    is_verdict = pc.is_in(entries["value"], pa.array(VERDICTS))
    return entries.set_column(1, "column", pc.if_else(is_verdict, scopes, MAINTENANCE))


def _paired(alarms: pa.Table, cells: pa.ChunkedArray, state: AlarmState) -> pa.Table:
    states, times = map_texts(cells, code_key).to_pylist(), alarms["time"].to_pylist()
    came, went = set(map(code_key, state.came)), set(map(code_key, state.went))
    if len(others := {each for each in states if not _ACKNOWLEDGED.match(each)}) > 1 and not others & (came | went):
        raise BadFile(f"`{state.column}` holds none of the words under `state`, but {', '.join(sorted(others)[:5])}.")
    ends: list[int | None] = [None] * len(alarms)
    open_rows: dict[str, int] = {}
    for row, code in enumerate(alarms["value"].to_pylist()):
        if states[row] in came:
            open_rows[code] = row
        elif states[row] in went and code in open_rows:
            ends[open_rows.pop(code)] = times[row]
    return alarms.set_column(3, "end", pa.array(ends, pa.int64())).filter([each in came for each in states])


def _refuse_rows_of_states(raw: RawTable, alarms: pa.Table) -> None:
    """Refuse a log in which each code's rows go round the same two or three states, as in came, went, came, went."""
    order = pc.sort_indices(alarms["value"])
    codes = alarms["value"].take(order).to_numpy()
    for name in raw.table.column_names:
        states = map_texts(raw.table[name], code_key).take(order).to_numpy(zero_copy_only=False)
        in_order = [state for state in dict.fromkeys(states.tolist()) if state]
        changes = (states[1:] != states[:-1])[codes[1:] == codes[:-1]]
        ends = [state for state in in_order if _WENT.match(state)]
        is_named = _STATE_NAME.fullmatch(name_key(name)) or (len(ends) == 1 and len(changes) >= 3)
        if is_named and 2 <= len(in_order) <= 4 and len(changes) and np.mean(changes) > 0.8:
            turns = sorted(in_order, key=ends.__contains__)
            went = next((state for state in turns[:0:-1] if not _ACKNOWLEDGED.match(state)), turns[-1])
            raise BadFile(
                f"`{name}` shows that it has a row when an alarm comes, and more when it changes or goes. "
                "Check which state is which.",
                fix={"state": {"column": name, "came": turns[0], "went": went}},
            )
