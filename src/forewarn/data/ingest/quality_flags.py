"""Quality columns: a historian's flag that a reading is not to be trusted."""

import re
from collections.abc import Collection
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from forewarn.config import Source, code_key, name_key
from forewarn.data.ingest.raw_table import RawTable, as_text, map_texts
from forewarn.errors import BadFile

_FLAG = re.compile(r"(.*?)\W*(opcquality|qualitycode|quality|dataintegrity|validity|valid|status)|()(q)")
_BAD = re.compile(r"\W*(bad|invalid|stale)|\{.*(fault|down)")
"""A machine's `status` may well say "fault". In braces, it is a building controller's word on a sensor."""
_OPC_GOOD = {"192", "216"}
_OPC_CODES = {str(code) for code in [*range(36), *range(64, 92), *range(192, 220)]}


def with_outages(raw: RawTable, source: Source, label_columns: Collection[str]) -> RawTable:
    """Write `Bad` over each flagged reading, so that it is counted and missing like any other outage."""
    table, labels = raw.table, set(map(name_key, label_columns))
    for name, bad_codes in _bad_codes(raw, source).items():
        is_bad = pc.is_in(map_texts(table[name], code_key), pa.array(bad_codes, pa.string()))
        for flagged in _flagged(table.column_names, name, source) if bad_codes else []:
            if name_key(flagged) not in labels:
                cells = pc.if_else(is_bad, "Bad", as_text(table[flagged]))
                table = table.set_column(table.column_names.index(flagged), flagged, cells)
        if source.quality or _is_opc(codes := _codes(table[name])) or _is_coded(raw, name, codes, source):
            table = table.drop_columns(name)  # numbers that are no readings
    return replace(raw, table=table)


def _bad_codes(raw: RawTable, source: Source) -> dict[str, list[str]]:
    """For each quality column, the values in it that mean a bad reading."""
    if source.quality is not None:
        good = {raw.find(name, "quality"): set(map(code_key, values)) for name, values in source.quality.items()}
        return {name: sorted(_codes(raw.table[name]) - values) for name, values in good.items()}
    flags = [name for name in raw.table.column_names if _FLAG.fullmatch(name_key(name))]
    codes = {name: _codes(raw.table[name]) for name in flags}
    has_opc = any(map(_is_opc, codes.values()))
    bad: dict[str, list[str]] = {}
    coded = [name for name in flags if not has_opc and codes[name] and _is_coded(raw, name, codes[name], source)]
    for name in flags:
        bad[name] = [code for code in codes[name] if _BAD.match(code)]
        if _is_opc(codes[name]):
            bad[name] = [code for code in codes[name] if int(code) < 192]
        elif name in coded and _says_valid(name, raw.table[name]):
            bad[name] = ["0"]
        elif name in coded and len(codes[name]) > 1:
            held = ", ".join(sorted(codes[name])[:5])
            cause = f"`{name}` holds {held}. Say which means a good reading; this is the commonest."
            raise BadFile(cause, fix={"quality": {each: [_commonest(raw.table[each])] for each in coded}})
    return bad


def _is_coded(raw: RawTable, name: str, codes: set[str], source: Source) -> bool:
    """Whether a column rates one column of values with a few numbers. A `status` may as well be the machine's."""
    flag = _FLAG.fullmatch(name_key(name))
    if not flag or flag[2] == "status" or (flag[0] == "q" and source.layout == "wide"):
        return False
    has_values = (flag[1] or name_key(source.value)) in map(name_key, raw.table.column_names)
    return has_values and len(codes) <= 10 and all(map(str.isdecimal, codes))


def _says_valid(name: str, cells: pa.ChunkedArray) -> bool:
    """Some historians write 0 for good and some for bad, so only a clear name or true and false can settle it."""
    is_boolean = pc.any(pc.match_substring_regex(as_text(cells[:100]), "(?i)^(true|false)$")).as_py()
    return is_boolean or name_key(name).endswith(("valid", "validity"))


def _commonest(cells: pa.ChunkedArray) -> str:
    counts = pc.value_counts(map_texts(cells, code_key)).to_pylist()
    return max(counts, key=lambda entry: (bool(entry["values"]), entry["counts"]))["values"]


def _codes(cells: pa.ChunkedArray) -> set[str]:
    return set(map(code_key, pc.unique(as_text(cells)).to_pylist())) - {""}


def _is_opc(codes: set[str]) -> bool:
    return bool(codes & _OPC_GOOD) and codes <= _OPC_CODES


def _flagged(names: list[str], flag: str, source: Source) -> list[str]:
    """A flag is for the sensor that it names, or else for the one column of values, or else for the whole row."""
    match = _FLAG.fullmatch(name_key(flag))
    if match and match[1]:
        return [name for name in names if name_key(name) == match[1]]
    values = [name for name in names if re.match(rf"{re.escape(name_key(source.value))}\b", name_key(name))]
    if values or (source.quality is None and name_key(flag) in ("status", "q")):
        return values
    return [name for name in names if name != flag and not _FLAG.fullmatch(name_key(name))]
