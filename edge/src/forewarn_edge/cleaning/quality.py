"""Quality flags: which fields are flags, which readings each rates, and which of its codes are bad.

Codes are given as their `code_key`.
"""

import re
from collections.abc import Collection, Set
from functools import lru_cache

from forewarn_edge.cleaning.names import name_key

BAD = "Bad"
"""It is written over a flagged reading, which is then missing like any other outage."""

_FLAG = re.compile(r"(.*?)\W*(opcquality|qualitycode|quality|dataintegrity|validity|valid|status)|()(q)")
_BAD_WORD = re.compile(r"\W*(bad|invalid|stale)|\{.*(fault|down)")
"""A machine's `status` may well say "fault". In braces, it is a building controller's word on a sensor."""
_OPC_GOOD = {"192", "216"}
_OPC_CODES = {str(code) for code in [*range(36), *range(64, 92), *range(192, 220)]}


@lru_cache(maxsize=8192)
def is_flag(name: str) -> bool:
    """Whether a column has one of the usual names of a quality flag."""
    return bool(_FLAG.fullmatch(name_key(name)))


def is_opc(codes: Set[str]) -> bool:
    """Whether a flag's codes are those of classic OPC, in which 192 is good."""
    return bool(codes & _OPC_GOOD) and codes <= _OPC_CODES


def is_coded(name: str, codes: Set[str], names: Collection[str], value: str, is_wide: bool) -> bool:
    """Whether a column rates one column of values with a few numbers. A `status` may as well be the machine's.

    `names` are all the columns, and `value` is the source's name for a column of values.
    """
    flag = _FLAG.fullmatch(name_key(name))
    if not flag or flag[2] == "status" or (flag[0] == "q" and is_wide):
        return False
    has_values = (flag[1] or name_key(value)) in map(name_key, names)
    return has_values and len(codes) <= 10 and all(map(str.isdecimal, codes))


def says_valid(name: str, is_boolean: bool) -> bool:
    """Some historians write 0 for good and some for bad, so only a clear name or true and false can settle it."""
    return is_boolean or name_key(name).endswith(("valid", "validity"))


def bad_codes(codes: Set[str], zero_is_bad: bool) -> list[str]:
    """Those of a usual flag's codes that mean a bad reading."""
    if is_opc(codes):
        return [code for code in codes if int(code) < 192]
    return ["0"] if zero_is_bad else [code for code in codes if _BAD_WORD.match(code)]


def flagged(names: Collection[str], flag: str, value: str, is_configured: bool) -> list[str]:
    """A flag is for the sensor that it names, or else for the one column of values, or else for the whole row."""
    match = _FLAG.fullmatch(name_key(flag))
    if match and match[1]:
        return [name for name in names if name_key(name) == match[1]]
    values = [name for name in names if re.match(rf"{re.escape(name_key(value))}\b", name_key(name))]
    if values or (not is_configured and name_key(flag) in ("status", "q")):
        return values
    return [name for name in names if name != flag and not is_flag(name)]
