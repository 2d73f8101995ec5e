"""Checks that a table has the shape that its source says. Each refusal names the keys that settle it."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forewarn.config import code_key, name_key
from forewarn.data.ingest.file_context import FileContext
from forewarn.data.ingest.query import quoted
from forewarn.data.ingest.raw_table import RawTable, as_text, distinct, map_texts, matches
from forewarn.errors import BadFile, SeveralMachines
from forewarn_edge.grid import Ints

MACHINE_NAME = re.compile(r"(machine|asset|device)(id|name)?|equipment|host(name)?")
SENSOR_NAME = re.compile(
    r"name|(tag|var|variable|sensor|signal|point|channel|item|metric|entity|node)(name|id|path)?|field"
)
VALUE_NAME = re.compile(r"(var|tag|float|double)?val(ue)?([(\[].*)?|v")
_SURE_NAMES = ("name", "tag", "tagname", "sensor")
_IDENTIFIER = re.compile(r".*(id|no|nr|number|unit|line|station)")
_NUMBER = r"\s*[+-]?[\d.,]+"
_SAMPLE = 2000


def refuse_named_machines(raw: RawTable, context: FileContext) -> None:
    """Refuse a file in which a column such as `machine` has more than one value."""
    for name in raw.table.column_names:
        if MACHINE_NAME.fullmatch(name_key(name)):
            machines = context.machines.setdefault(name, [])
            known = {"", code_key(name), *map(code_key, machines)}
            found = {code_key(text): text.strip() for text in pc.unique(as_text(raw.table[name])).to_pylist()}
            machines += [text for key, text in found.items() if key not in known]
            if len(machines) > 1:
                raise SeveralMachines(name, machines)


def refuse_records(raw: RawTable) -> None:
    """Refuse, as a wide file, one that has a column of sensors' names and one of their values."""
    if columns := record_columns(raw):
        cause = f"its columns `{columns[0]}` and `{columns[1]}` look like records of several sensors."
        raise BadFile(cause, fix={"layout": "long", "name": columns[0], "value": columns[1]})


def record_columns(raw: RawTable) -> tuple[str, str] | None:
    """The columns of names and of values, if the table has a record for each reading."""
    values = [name for name in raw.table.column_names if VALUE_NAME.fullmatch(name_key(name))]
    named = [name for name in raw.table.column_names if SENSOR_NAME.fullmatch(name_key(name))]
    if not (values or named):
        return None
    head = {name: as_text(raw.table[name][:_SAMPLE]) for name in raw.table.column_names}
    numeric = [name for name, cells in head.items() if matches(cells, _NUMBER).mean() > 0.5]
    is_named = bool(named) and (name_key(named[0]) in _SURE_NAMES or _alternates(head[named[0]], 0))
    if len(values) == 1 and is_named:
        return named[0], values[0]
    # Otherwise one of the two must have a usual name, and the names must keep changing from row to row.
    if len(values or numeric) == 1:
        texts = [name for name in head if name not in numeric + values]
        others = [name for name in texts if not re.search("status|quality|unit", name_key(name))]
        for name in named or (others if values else []):
            if _alternates(head[name], 0 if named else 0.5):
                return name, (values or numeric)[0]
    return None


def refuse_shared_times(
    raw: RawTable, times: Ints, clock: str, sensor_column: str | None = None, value_column: str | None = None
) -> None:
    """Refuse a file in which readings of one sensor keep sharing a time, and another column tells them apart."""
    others = [name for name in raw.table.column_names if name not in (sensor_column, value_column)]
    if len(times) < 4 or not others or not (np.diff(times) == 0).any():
        return
    groups: Ints = np.cumsum(np.diff(times, prepend=times[:1]) > 0, dtype=np.int64)
    if sensor_column:
        sensors, which = distinct(raw.table[sensor_column])
        groups = np.unique(groups * len(sensors) + which, return_inverse=True)[1]
    sizes = np.bincount(groups)
    shared = np.flatnonzero(sizes[groups] > 1)
    is_mostly_shared = len(times) >= 1.5 * len(sizes)
    if len(shared) < (4 if is_mostly_shared else 10):
        return
    for name in others:
        kinds, which = distinct(raw.table[name].take(shared))
        if not 1 < len(kinds) <= 1.5 * sizes.max() or "" in kinds:
            continue
        # Where few rows share a time, a switch that flips within one second must not pass for two machines.
        is_identifier = _IDENTIFIER.fullmatch(name_key(name)) or not any(re.match(_NUMBER, kind) for kind in kinds)
        is_stable = is_mostly_shared or (is_identifier and _mostly_in_one_run(shared))
        if is_stable and len(np.unique(groups[shared] * len(kinds) + which)) > 0.99 * len(shared):
            if re.match(r"\d\d?:\d\d", kinds[0]):
                raise BadFile(f"its time of day is in `{name}`.", fix={"time": [clock, name]})
            raise SeveralMachines(name, kinds)


def refuse_alarm_word(name: str, cells: pa.ChunkedArray) -> None:
    """Refuse, as a column of alarm codes, a word in which each bit is an alarm."""
    if not re.search("word|wort|bits|mask", name_key(name)):
        return
    codes = map_texts(cells, lambda text: code_key(text) if re.fullmatch(r"\d{1,18}", code_key(text)) else "0")
    words = codes.cast(pa.int64()).to_numpy()
    before, added = words[:-1], words[:-1] ^ words[1:]
    one_more_bit = (before > 0) & (added > 0) & (added & before == 0) & (added & (added - 1) == 0)
    if one_more_bit.any():
        bit, column = added[one_more_bit][0], quoted(name)
        raise BadFile(
            f"`{name}` looks like a word of alarm bits, so {bit} would be missed while another is on. Pick a bit.",
            fix={"query": f"select * replace ({column}::bigint & {bit} as {column}) from file"},
        )


def _alternates(cells: pa.ChunkedArray, share: float) -> bool:
    """Whether a few texts take turns, and change in more than a share of the rows."""
    changes = pc.not_equal(cells[1:], cells[:-1]).to_numpy()
    return bool(changes.any() and changes.mean() > share and len(pc.unique(cells)) <= len(cells) / 2)


def _mostly_in_one_run(rows: Ints) -> bool:
    """A second machine adds a row to every time from its first on; records that collide by chance are scattered."""
    return bool(np.mean(np.diff(rows) == 1) > 0.8)
