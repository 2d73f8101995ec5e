"""When two spellings are one name, or one code."""

import re
import unicodedata
from functools import lru_cache


@lru_cache(maxsize=8192)
def name_key(name: str) -> str:
    """What two spellings of one column have in common: `Motor Current` is `motor_current`."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name)).casefold()


def code_key(code: str) -> str:
    """What two spellings of one alarm code, class or `where` value have in common: `0042`, `42.0` and `42`."""
    code = code.strip().casefold()
    whole = re.fullmatch(r"0*(\d+)(?:[.,]0+)?", code)
    return whole[1] if whole else {"true": "1", "false": "0"}.get(code, code)
