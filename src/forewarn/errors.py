"""Failures that a user can mend. Each message names the place, the cause and the way out."""

from collections.abc import Iterable
from difflib import get_close_matches


class ForewarnError(Exception):
    """The work cannot be done, for a reason that is no bug."""


class UsageError(ForewarnError):
    """The call or the config is wrong."""


class BadFile(ForewarnError):
    """A source file cannot be used as it is."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line


class AmbiguousValue(BadFile):
    """A date or number can be read in two ways. A later part of the file may still show which is meant."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence with the closest known word, or else the choices."""
    choices = {choice.casefold(): choice for choice in known}
    if close := get_close_matches(word.casefold(), choices, n=1):
        return f"Did you mean `{choices[close[0]]}`?"
    listed = ", ".join(list(choices.values())[:12]) + (", ..." if len(choices) > 12 else "")
    return f"Known: {listed or 'none'}."
