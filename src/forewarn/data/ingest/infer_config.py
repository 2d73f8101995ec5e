"""Guessing a machine's config from samples of its files."""

import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC

import numpy as np
import pyarrow as pa

from forewarn.config import Machine, Source, name_key
from forewarn.data.ingest.delimited import ANY_HEADER
from forewarn.data.ingest.formats import read_tables
from forewarn.data.ingest.raw_table import RawTable
from forewarn.data.ingest.reader import read_file
from forewarn.data.ingest.records import as_text
from forewarn.data.ingest.timestamps import UNKNOWN, read_times
from forewarn.data.readings import Readings
from forewarn.errors import BadFile
from forewarn.times import SECOND

_STEPS = np.array(
    [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 3600]
)
_ROLES = {
    "bov": r"^bov|blow.?off",
    "igv": r"^igv|guide.?vane",
    "alarm": r"alarm|fault|error",
    "flow": r"flow",
    "pressure": r"pressure",
    "cycle": r"^cycle",
    "label": r"leak|label|class",
}


@dataclass
class InferredConfig:
    """What sample files suggest for a machine's config."""

    time: list[str]
    long: tuple[str, str] | None
    """The columns of names and of values, in change-only files."""
    every: int = 60 * SECOND
    roles: dict[str, str] = field(default_factory=dict)
    codes: Counter[str] = field(default_factory=Counter)
    """How often each alarm code starts."""
    doubts: list[str] = field(default_factory=list)


def infer_config(files: Iterable[tuple[str, bytes]]) -> InferredConfig:
    """Guess a config from files, given by name and content. Raises BadFile if none is a table with times."""
    found, refusals = None, []
    for name, content in files:
        try:
            found = found or _shape(_first_table(name, content))
            readings = _read(found, name, content)
            if not found.roles:
                _infer_roles(found, readings)
                readings = _read(found, name, content)
            codes = readings.label_records["value"].to_numpy()
            found.codes.update(codes[1:][codes[1:] != codes[:-1]].tolist())
        except BadFile as refusal:
            refusals.append(f"{name}: {refusal}")
    if found is None:
        raise BadFile(refusals[0] if refusals else "All are over the size limit.")
    found.doubts = refusals[:1]
    for quiet in ("", "0", "none", "ok", "normal"):
        del found.codes[quiet]
    return found


def _first_table(name: str, content: bytes) -> RawTable:
    for raw in read_tables(name, io.BytesIO(content), Source(url=name, time=[ANY_HEADER])):
        return raw
    raise BadFile("it has a header but no rows.")


def _shape(raw: RawTable) -> InferredConfig:
    names = raw.table.column_names
    head = {name: raw.table[name][:200] for name in names}
    dates = [
        name
        for name in sorted(names, key=lambda name: not re.search("(?i)time|date|zeit|datum", name))
        if _is_time(head[name])
    ]
    if not dates:
        raise BadFile("none of its columns holds times.")
    clocks = [name for name in names if _mostly(head[name], r"\d\d?:\d\d(:[\d.,]+)?( ?[AP]M)?")]
    has_clock = _mostly(head[dates[0]], r".*:.*|\d{5}[.,]\d+|\d{10,}([.,]\d+)?")
    name, value = (
        _named(names, pattern) for pattern in ("^(name|tag|tagname|sensor|variable|signal)$", "^(value|val)$")
    )
    return InferredConfig(dates[:1] + ([] if has_clock else clocks[:1]), (name, value) if name and value else None)


def _is_time(cells: pa.ChunkedArray) -> bool:
    try:
        return bool(np.mean(read_times(cells, np.arange(len(cells)), UTC, None) != UNKNOWN) > 0.8)
    except BadFile:  # ambiguous, but times all the same
        return True


def _mostly(cells: pa.ChunkedArray, pattern: str) -> bool:
    return bool(np.mean([bool(re.fullmatch(pattern, cell)) for cell in as_text(cells).to_pylist()]) > 0.8)


def _named(names: Sequence[str], pattern: str) -> str | None:
    return next((name for name in sorted(names, key=len) if re.search(pattern, name_key(name))), None)


def _read(found: InferredConfig, name: str, content: bytes) -> Readings:
    source = {"url": name, "time": found.time}
    source |= {"layout": "long", "name": found.long[0], "value": found.long[1]} if found.long else {}
    alarms = (
        {"alarm": {"kind": "fault_codes", "column": found.roles["alarm"], "codes": [1]}}
        if "alarm" in found.roles
        else {}
    )
    machine = Machine.model_validate({"source": source, "detectors": alarms})
    return next(read_file(name, io.BytesIO(content), machine.source[0], machine, UTC))


def _infer_roles(found: InferredConfig, readings: Readings) -> None:
    found.roles = {role: name for role, pattern in _ROLES.items() if (name := _named(readings.columns, pattern))}
    if len(distances := np.diff(np.unique(readings.times))):
        # Change-only records come in bursts, which say little about how fast the machine is.
        seconds = max(np.median(distances) / SECOND, 1 if found.long else 0)
        found.every = round(_STEPS[np.abs(np.log(_STEPS / seconds)).argmin()] * SECOND)
