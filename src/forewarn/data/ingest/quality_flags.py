"""Quality columns: a historian's flag that a reading is not to be trusted."""

import re
from collections.abc import Collection
from dataclasses import replace

import pyarrow.compute as pc

from forewarn.config import Source, name_key
from forewarn.data.ingest.raw_table import RawTable
from forewarn.data.ingest.records import as_text

_FLAG = re.compile(r"(.*?)\W*(quality|status)")
_BAD = r"(?i)^\W*(bad|invalid|stale)|^\{.*(fault|down)"
"""A machine's `status` may well say "fault". In braces, it is a building controller's word on a sensor."""


def with_outages(raw: RawTable, source: Source, label_columns: Collection[str]) -> RawTable:
    """Write `Bad` over each flagged reading, so that it is counted and missing like any other outage."""
    table = raw.table
    for name in table.column_names:
        if flag := _FLAG.fullmatch(name_key(name)):
            bad = pc.match_substring_regex(as_text(table[name]), _BAD)
            for flagged in _flagged(table.column_names, flag[1], flag[2], source) if pc.any(bad).as_py() else []:
                if name_key(flagged) in map(name_key, label_columns):
                    continue
                place = table.column_names.index(flagged)
                table = table.set_column(place, flagged, pc.if_else(bad, "Bad", as_text(table[flagged])))
    return replace(raw, table=table)


def _flagged(names: list[str], sensor: str, word: str, source: Source) -> list[str]:
    """A flag is for the sensor that it names, or else for the one column of values, or else for the whole row."""
    if sensor:
        return [name for name in names if name_key(name) == sensor]
    values = [name for name in names if re.match(rf"{re.escape(name_key(source.value))}\b", name_key(name))]
    return values or [name for name in names if word == "quality" and not _FLAG.fullmatch(name_key(name))]
