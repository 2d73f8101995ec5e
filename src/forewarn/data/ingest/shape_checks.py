"""Checks that a table has the shape that its source says. Each refusal names the keys that settle it."""

import re
from collections.abc import Set

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from forewarn.config import Machine, code_key, name_key
from forewarn.data.ingest.file_context import FileContext
from forewarn.data.ingest.query import quoted
from forewarn.data.ingest.raw_table import RawTable, as_text, distinct, map_texts, matches
from forewarn.errors import BadFile, SeveralMachines
from forewarn_edge.grid import Ints

MACHINE_NAME = re.compile(r"(machine|asset|device)(id|name)?|equipment|host(name)?")
SENSOR_NAME = re.compile(
    r"name|(tag|var|variable|sensor|signal|point|channel|item|metric|entity|node)(name|id|path)?|field"
)
VALUE_NAME = re.compile(r"(var|tag|float|double)?val(ue)?([(\[].*)?|v|wert|reading")
_SURE_NAMES = ("name", "tag", "tagname", "sensor")
_IDENTIFIER = re.compile(r".*(id|no|nr|number|index|unit|line|station)")
_PART_OF_TIME = re.compile(r"hours?|min(ute)?s?|.*sec(ond)?s?|.*\b[mun]s\b.*")
_NUMBER = r"\s*[+-]?[\d.,]+"
_SAMPLE = 2000


def known_columns(machine: Machine) -> set[str]:
    """The `name_key` of each column whose purpose the config states."""
    return {*machine.spellings, *map(name_key, [*machine.ignore, *machine.label_columns])}


def refuse_new_header(raw: RawTable, wordy: Ints, first: int) -> None:
    """Refuse a file if a row of words, below the `first` row with a time, moves a column or changes its unit."""
    names = set(map(name_key, raw.table.column_names))
    for name in raw.table.column_names if (wordy > first).any() else []:
        words = map_texts(raw.table[name].take(wordy), name_key).to_pylist()
        above = {word for word, row in zip(words, wordy, strict=True) if word and row < first}
        for word, row in zip(words, wordy, strict=True):
            if word not in ("", name_key(name), *above) and (above or word in names):
                cause = f"the heading of `{name}` changes to `{word}`. Split the file there, or use a `query`."
                raise BadFile(cause, int(raw.lines[row]))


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
        raise _records(*columns)


def _records(name: str, value: str) -> BadFile:
    cause = f"its columns `{name}` and `{value}` look like records of several sensors."
    return BadFile(cause, fix={"layout": "long", "name": name, "value": value})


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
    is_repeat = np.diff(groups[shared]) == 0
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
            if _PART_OF_TIME.fullmatch(name_key(name)):
                raise BadFile(f"`{name}` holds a part of its time. Add it to `{clock}` with a `query`.")
            raise SeveralMachines(name, kinds)
    if sensor_column or not is_mostly_shared or np.mean(np.abs(np.diff(raw.lines[shared]))[is_repeat] == 1) > 0.5:
        return  # a clock that is coarser than the readings repeats a time in the very next row
    for name in others:
        kinds, which = distinct(raw.table[name].take(shared))
        is_reading = np.array(kinds)[which] != ""
        if np.mean(((np.diff(which) != 0) & is_reading[1:] & is_reading[:-1])[is_repeat]) > 0.5:
            raise BadFile(
                f"it has its times twice, with other readings of `{name}`. If it holds several tables, pick one with a "
                "`query` on `line`. If its clock has 12 hours, export it with AM and PM.",
                int(raw.lines[shared[1]]),
            )


def refuse_taking_turns(raw: RawTable, known: Set[str], sensor: str | None = None, value: str | None = None) -> None:
    """Refuse rows that a column takes turns to name, if their readings leap from name to name but not under one."""
    firsts = {name: str(raw.table[name][0]) for name in raw.table.column_names} if len(raw.table) >= 12 else {}
    numeric = [name for name, cell in firsts.items() if re.fullmatch(_NUMBER, cell)]
    numeric = [value] if value else [name for name in numeric if not _IDENTIFIER.fullmatch(name_key(name))]
    for name in (name for name in firsts if name not in (sensor, *numeric) and name_key(name) not in known):
        head = raw.table.slice(0, _SAMPLE)
        head = head.filter(pc.equal(as_text(head[sensor]), firsts[sensor])) if sensor else head
        kinds, which = distinct(head[name])
        if len(head) < 12 or len(kinds) > len(head) / 4 or np.mean(np.diff(which) != 0) < 0.8 or "" in kinds:
            continue
        order = np.argsort(which, kind="stable")
        for column in numeric:
            numbers = pd.to_numeric(as_text(head[column]).to_pandas().str.replace(",", "."), "coerce")
            if numbers.diff().abs().median() > 5 * numbers[order].diff().abs().median() > 0:
                if sensor or len(numeric) > 1 or not VALUE_NAME.fullmatch(name_key(column)):
                    raise SeveralMachines(name, kinds)
                raise _records(name, column)


def refuse_alarm_word(name: str, cells: pa.ChunkedArray) -> None:
    """Refuse, as a column of alarm codes, a word in which each bit is an alarm."""
    texts, which = distinct(cells)
    codes = [code if re.fullmatch(r"\d{1,18}|0x[\da-f]{1,15}", code) else "0" for code in map(code_key, texts)]
    words = np.array([int(code, 0) for code in codes], np.int64)[which]
    before, added = words[:-1], words[:-1] ^ words[1:]
    one_more_bit = (before > 0) & (added > 0) & (added & before == 0) & (added & (added - 1) == 0)
    # Under another name, codes such as 1, 5 and 4 may be chance, unless no change ever touches two bits.
    is_clear = len(np.unique(words[1:][one_more_bit])) >= 3 and not (added & (added - 1)).any()
    if is_clear or (one_more_bit.any() and re.search("word|wort|bits|mask|register", name_key(name))):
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
