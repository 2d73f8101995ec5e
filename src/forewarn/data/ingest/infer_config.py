"""Guessing a machine's config from samples of its files."""

import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forewarn.config import Machine, Source, name_key
from forewarn.data.ingest.delimited import ANY_HEADER
from forewarn.data.ingest.file_context import FileContext
from forewarn.data.ingest.formats import read_tables
from forewarn.data.ingest.raw_table import TIME_NAME, RawTable, folder_values, matches
from forewarn.data.ingest.reader import read_file
from forewarn.data.ingest.shape_checks import MACHINE_NAME, record_columns
from forewarn.data.ingest.time_columns import TIME_OF_DAY, take_times
from forewarn.data.ingest.timestamps import UNKNOWN, read_times
from forewarn.data.readings import Readings
from forewarn.errors import AmbiguousValue, BadFile, SeveralMachines
from forewarn.times import SECOND

_SHORT_STEPS = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.25, 0.5]
_STEPS = np.array([*_SHORT_STEPS, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1200, 1800, 3600])
_ROLES = {
    "bov": r"^bov|blow.?off",
    "igv": r"^igv|guide.?vane",
    "alarm": r"alarm|fault|error",
    "flow": r"flow",
    "pressure": r"pressure",
    "cycle": r"^cycle",
    "label": r"leak|label|class",
}

_OWN_TIME = ("t", "ts")
"""What gateways call the time of a reading, inside a message that has a time of its own."""
_ROW_NUMBER = re.compile(r"record|no\.?|nr\.?|#|index|row|rowid")
_MOST_FIXES = 4


@dataclass
class InferredConfig:
    """What sample files suggest for a machine's config."""

    source: dict[str, Any]
    """The keys of its source, without `url`."""
    machines: list[dict[str, str]] = field(default_factory=list)
    """The `where` of each machine, if the files hold several."""
    every: int = 60 * SECOND
    roles: dict[str, str] = field(default_factory=dict)
    ignore: list[str] = field(default_factory=list)
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The lowest and highest reading of each sensor."""
    codes: Counter[str] = field(default_factory=Counter)
    """How often each alarm code starts."""
    doubts: list[str] = field(default_factory=list)


def infer_config(files: Iterable[tuple[str, bytes]], url: str) -> InferredConfig:
    """Guess a config from files, given by name and content. Raises BadFile if none is a table with times."""
    found, refusals, samples = None, [], list(files)
    for name, content in samples:
        try:
            if found is None:
                keys = _source_keys(_first_table(name, content))
                found = InferredConfig(keys | _time_format(samples, keys["time"]), _folders_of_machines(samples, url))
            readings = _read(found, url, name, content)
            if not found.ranges:
                _infer_roles(found, readings)
                readings = _read(found, url, name, content)
            _add_sample(found, readings)
        except BadFile as refusal:
            refusals.append(f"{name}: {refusal}")
    if found is None:
        raise BadFile(refusals[0] if refusals else "All are over the size limit.")
    found.doubts = refusals[:1]
    for quiet in ("", "0", "none", "ok", "normal"):
        del found.codes[quiet]
    return found


def _first_table(name: str, content: bytes) -> RawTable:
    for raw in read_tables(name, io.BytesIO(content), Source(url="-", time=[ANY_HEADER])):
        if len(raw.table):
            return raw
    raise BadFile("it has a header but no rows.")


def _source_keys(raw: RawTable) -> dict[str, Any]:
    names = raw.table.column_names
    head = {name: raw.table[name][:200] for name in names}
    dates = [name for name in names if _is_time(head[name])]
    clocks = [name for name in names if _mostly(head[name], TIME_OF_DAY)]
    # Of several, the one that changes most is the time of the reading, and not of the export.
    dates.sort(key=lambda name: name not in _OWN_TIME)
    dates.sort(key=lambda name: (not TIME_NAME.search(name) and name not in _OWN_TIME, -len(pc.unique(head[name]))))
    if not dates:
        likely = clocks or [name for name in names if TIME_NAME.search(name) or "elapsed" in name.casefold()]
        return {"time": (likely or names)[0]}
    has_clock = _mostly(head[dates[0]], r".*:.*|\d{5}[.,]\d+|\d{10,}([.,]\d+)?")
    keys: dict[str, Any] = {"time": [dates[0], clocks[0]] if clocks and not has_clock else dates[0]}
    columns = record_columns(raw.without(dates))
    if names[0] == "c1":
        keys["header"] = 0
        numbers = [name for name in names if name not in dates and _mostly(head[name], r"\s*-?[\d.,]+")]
        words = [name for name in names if name not in dates + clocks and _mostly(head[name], r".*\pL.*")]
        columns = (words[0], numbers[0]) if len(numbers) == 1 and words else None
    if columns:
        keys |= {"layout": "long", "name": columns[0], "value": columns[1]}
    return keys


def _folders_of_machines(samples: list[tuple[str, bytes]], url: str) -> list[dict[str, str]]:
    folders = {folder for name, _ in samples for folder in folder_values(name).items()}
    return [
        {column: value}
        for column, value in sorted(folders)
        if MACHINE_NAME.fullmatch(name_key(column)) and f"{column}={value}" not in unquote(url)
    ]


def _time_format(samples: list[tuple[str, bytes]], clock: str | list[str]) -> dict[str, str]:
    """A file of 4 March cannot show whether the day comes first, so keep what another sample shows."""
    for name, content in samples:
        with suppress(BadFile):
            take_times(_first_table(name, content), name, Source(url="-", time=clock), UTC, context := FileContext())
            if context.time_format:
                return {"time_format": context.time_format}
            if not context.date_order:  # these dates can be read in one way only
                break
    return {}


def _is_time(cells: pa.ChunkedArray) -> bool:
    try:
        return bool(np.mean(read_times(cells, np.arange(len(cells)), UTC, None) != UNKNOWN) > 0.7)
    except BadFile:  # ambiguous, but times all the same
        return True


def _mostly(cells: pa.ChunkedArray, pattern: str) -> bool:
    return bool(matches(cells, pattern).mean() > 0.7)


def _named(names: Sequence[str], pattern: str) -> str | None:
    return next((name for name in sorted(names, key=len) if re.search(pattern, name_key(name))), None)


def _read(found: InferredConfig, url: str, name: str, content: bytes) -> Readings:
    """The start of a file. Where a refusal names the keys that settle it, they are taken into the config."""
    alarm = {"kind": "fault_codes", "column": found.roles.get("alarm"), "codes": [1]}
    for _ in range(_MOST_FIXES):
        source = found.source | {"url": url, "where": found.machines[0] if found.machines else {}}
        machine = Machine.model_validate({"source": source, "detectors": {"a": alarm} if alarm["column"] else {}})
        try:
            return next(read_file(name, io.BytesIO(content), machine.source[0], machine, UTC))
        except SeveralMachines as several:
            found.machines = [
                where | {several.column: each} for where in found.machines or [{}] for each in several.machines
            ]
        except BadFile as refusal:
            if not refusal.fix.keys() & {"layout", "time", "header"} or isinstance(refusal, AmbiguousValue):
                raise  # the rest are questions for a person
            found.source |= refusal.fix
    raise BadFile("its layout is not clear.")


def _infer_roles(found: InferredConfig, readings: Readings) -> None:
    found.roles = {role: name for role, pattern in _ROLES.items() if (name := _named(readings.columns, pattern))}
    found.ignore = [name for name in readings.sensors if _ROW_NUMBER.fullmatch(name_key(name))]
    if len(distances := np.diff(np.unique(readings.times)).astype(float)):
        seconds = float(np.median(distances)) / SECOND
        if readings.holds:  # records come in bursts, so the busiest sensor says more, though never under a second
            busiest = max(readings.sensors.values(), key=lambda series: len(series.records))
            own = np.diff(readings.times[busiest.records]).astype(float)
            seconds = max(1, float(np.median(own)) / SECOND if len(own) else seconds)
        found.every = round(_STEPS[np.abs(np.log(_STEPS / seconds)).argmin()] * SECOND)


def _add_sample(found: InferredConfig, readings: Readings) -> None:
    codes = readings.label_records["value"].to_numpy()
    found.codes.update(codes[1:][codes[1:] != codes[:-1]].tolist())
    for name, series in readings.sensors.items():
        if name not in found.ignore and len(known := series.values[~np.isnan(series.values)]):
            low, high = found.ranges.get(name, (np.inf, -np.inf))
            found.ranges[name] = min(low, float(known.min())), max(high, float(known.max()))
