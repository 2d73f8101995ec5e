"""Quality columns: a historian's flag that a reading is not to be trusted."""

from collections.abc import Collection
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from forewarn.config import Source, code_key, name_key
from forewarn.data.ingest.raw_table import RawTable, as_text, map_texts
from forewarn.errors import BadFile
from forewarn_edge.cleaning import quality


def with_outages(raw: RawTable, source: Source, label_columns: Collection[str]) -> RawTable:
    """Write `Bad` over each flagged reading, so that it is counted and missing like any other outage."""
    table, labels = raw.table, set(map(name_key, label_columns))
    for name, bad_codes in _bad_codes(raw, source).items():
        is_bad = pc.is_in(map_texts(table[name], code_key), pa.array(bad_codes, pa.string()))
        rated = quality.flagged(table.column_names, name, source.value, source.quality is not None)
        for flagged in rated if bad_codes else []:
            if name_key(flagged) not in labels:
                cells = pc.if_else(is_bad, quality.BAD, as_text(table[flagged]))
                table = table.set_column(table.column_names.index(flagged), flagged, cells)
        if source.quality or quality.is_opc(codes := _codes(table[name])) or _is_coded(raw, name, codes, source):
            table = table.drop_columns(name)  # numbers that are no readings
    return replace(raw, table=table)


def _bad_codes(raw: RawTable, source: Source) -> dict[str, list[str]]:
    """For each quality column, the values in it that mean a bad reading."""
    if source.quality is not None:
        good = {raw.find(name, "quality"): set(map(code_key, values)) for name, values in source.quality.items()}
        return {name: sorted(_codes(raw.table[name]) - values) for name, values in good.items()}
    flags = [name for name in raw.table.column_names if quality.is_flag(name)]
    codes = {name: _codes(raw.table[name]) for name in flags}
    has_opc = any(map(quality.is_opc, codes.values()))
    bad: dict[str, list[str]] = {}
    coded = [name for name in flags if not has_opc and codes[name] and _is_coded(raw, name, codes[name], source)]
    for name in flags:
        says_valid = name in coded and quality.says_valid(name, _is_boolean(raw.table[name]))
        bad[name] = quality.bad_codes(codes[name], zero_is_bad=says_valid)
        if name in coded and not says_valid and len(codes[name]) > 1:
            held = ", ".join(sorted(codes[name])[:5])
            cause = f"`{name}` holds {held}. Say which means a good reading; this is the commonest."
            raise BadFile(cause, fix={"quality": {each: [_commonest(raw.table[each])] for each in coded}})
    return bad


def _is_coded(raw: RawTable, name: str, codes: set[str], source: Source) -> bool:
    return quality.is_coded(name, codes, raw.table.column_names, source.value, source.layout == "wide")


def _is_boolean(cells: pa.ChunkedArray) -> bool:
    return bool(pc.any(pc.match_substring_regex(as_text(cells[:100]), "(?i)^(true|false)$")).as_py())


def _commonest(cells: pa.ChunkedArray) -> str:
    counts = pc.value_counts(map_texts(cells, code_key)).to_pylist()
    return max(counts, key=lambda entry: (bool(entry["values"]), entry["counts"]))["values"]


def _codes(cells: pa.ChunkedArray) -> set[str]:
    return set(map(code_key, pc.unique(as_text(cells)).to_pylist())) - {""}
