"""Refusing a file in which a column that is not read changes what the readings mean."""

import re
from collections.abc import Set

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forewarn.config import Source, code_key, name_key
from forewarn.data.ingest.query import quoted
from forewarn.data.ingest.raw_table import RawTable, as_text, distinct
from forewarn.errors import BadFile
from forewarn_edge.cleaning import quality

_FLAG = re.compile(r".*qual.*|status(code)?|sts|flags?|q|(is)?good|questionable")
_GOOD = re.compile(r"good.*|ok|192|216")
_QUIET = re.compile(r"|0x0+|[01]|true|false|good.*|ok|192")


def refuse_unread_flags(raw: RawTable, cleaned: RawTable, source: Source, known: Set[str]) -> None:
    """Refuse a flag that has several codes for readings that were kept. `cleaned` is `raw` with the bad ones marked."""
    names = raw.table.column_names
    candidates = [name for name in names if source.quality is None and name_key(name) not in known]
    rated = {flag: column for flag in candidates if (column := _rated_by(flag, cleaned.table.column_names, source))}
    codes = {flag: _codes(raw.table[flag], cleaned.table[column]) for flag, column in rated.items()}
    if source.layout == "long" and any(quality.is_flag(flag) and quality.is_opc({*codes[flag]}) for flag in rated):
        return  # the historian's other flags repeat it
    doubted = [flag for flag in rated if _is_in_doubt(flag, codes[flag])]
    if not doubted:
        return
    cause = f"`{doubted[0]}` seems to rate the readings. Say which code is good; this is the likeliest."
    if all(quality.flagged(names, flag, source.value, True) == [rated[flag]] for flag in doubted):
        raise BadFile(cause, fix={"quality": {flag: codes[flag][:1] for flag in doubted}})
    good = codes[doubted[0]][0].replace("'", "''")
    flags = {quoted(rated[flag]): quoted(flag) for flag in (doubted if source.layout == "long" else rated)}
    cells = [f"if(lower({flag}::text) = '{good}', {name}::text, 'Bad') as {name}" for name, flag in flags.items()]
    query = f"select * exclude ({', '.join(flags.values())}) replace ({', '.join(cells)}) from file"
    raise BadFile(cause, fix={"query": query})


def _codes(flags: pa.ChunkedArray, readings: pa.ChunkedArray) -> list[str]:
    """The flags of the readings that were kept: first those that are known to be good, then the commonest."""
    is_kept = pc.invert(pc.is_in(as_text(readings), pa.array(["", quality.BAD])))
    texts, which = distinct(pc.utf8_lower(as_text(flags)).filter(is_kept))
    by_count = [texts[place] for place in np.argsort(-np.bincount(which), kind="stable")]
    return sorted(by_count, key=lambda code: not _GOOD.fullmatch(code))


def _is_in_doubt(flag: str, codes: list[str]) -> bool:
    """A `status` that is mostly something other than 0 or good is the machine's."""
    has_others = len(codes) <= 10 and any(code.strip() and not _GOOD.fullmatch(code_key(code)) for code in codes[1:])
    return has_others and ("qual" in name_key(flag) or bool(_QUIET.fullmatch(codes[0].strip())))


def _rated_by(flag: str, names: list[str], source: Source) -> str | None:
    """The column of readings that a column would rate, to judge by their names."""
    if source.layout == "long":
        is_flag = _FLAG.fullmatch(name_key(flag))
        return next((name for name in names if is_flag and name_key(name) == name_key(source.value)), None)
    words = re.split(r"[\W_]+", flag.casefold())
    if len(stem := [word for word in words if not re.fullmatch("q|qual.*", word)]) in (0, len(words)):
        return None
    rated = [name for name in names if name != flag and re.split(r"[\W_]+", name.casefold())[: len(stem)] == stem]
    return rated[0] if len(rated) == 1 else None


def refuse_changing_units(raw: RawTable, source: Source) -> None:
    """Refuse records whose column of units has several for one sensor."""
    for column in (name for name in raw.table.column_names if re.fullmatch("units?|uom|einheit", name_key(name))):
        (_, sensors), (units, which) = distinct(raw.table[raw.find(source.name, "name")]), distinct(raw.table[column])
        has_unit = np.array([bool(unit.strip()) for unit in units], bool)[which]
        if len(np.unique((sensors * len(units) + which)[has_unit])) > len(np.unique(sensors[has_unit])):
            value, unit = quoted(raw.find(source.value, "value")), quoted(column)
            query = f"select * exclude ({unit}) replace (concat_ws(' ', {value}, {unit}) as {value}) from file"
            raise BadFile(f"a sensor's unit in `{column}` changes.", fix={"query": query})
