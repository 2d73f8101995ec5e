"""Failures that a user can mend. Each message names the place, the cause and the way out."""

import json
from collections.abc import Iterable, Mapping
from difflib import get_close_matches


class ForewarnError(Exception):
    """The work cannot be done, for a reason that is no bug."""


class UsageError(ForewarnError):
    """The call or the config is wrong."""


class BadFile(ForewarnError):
    """A source file cannot be used as it is. `fix` holds the keys of its source that settle the matter, if any do."""

    def __init__(self, cause: str, line: int | None = None, fix: Mapping[str, object] | None = None) -> None:
        keys = ", ".join(f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in (fix or {}).items())
        super().__init__(f"{cause} Add `{keys}` to its source." if fix else cause)
        self.line, self.fix = line, dict(fix or {})


class AmbiguousValue(BadFile):
    """A date or number can be read in two ways. A later part of the file may still show which is meant."""


class SeveralMachines(BadFile):
    """A file holds several machines, and its source does not say which one is meant."""

    def __init__(self, column: str, machines: list[str]) -> None:
        super().__init__(
            f"`{column}` tells {len(machines)} machines apart. Pick one with `where`.",
            fix={"where": {column: machines[0]}},
        )
        self.column, self.machines = column, machines


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence with the closest known word, or else the choices."""
    choices = {choice.casefold(): choice for choice in known}
    if close := get_close_matches(word.casefold(), choices, n=1):
        return f"Did you mean `{choices[close[0]]}`?"
    listed = ", ".join(list(choices.values())[:12]) + (", ..." if len(choices) > 12 else "")
    return f"Known: {listed or 'none'}."
