"""What is wrong with the device now."""

import errno
import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

logger = logging.getLogger(__name__)


class Problems:
    """A message for each part that has a problem. Each is logged when it begins and ends. Any thread may report."""

    def __init__(self, is_logged: bool = True) -> None:
        self._is_logged = is_logged
        self._messages: dict[str, str] = {}

    @property
    def now(self) -> dict[str, str]:
        """The messages, by part."""
        return self._messages.copy()

    def report(self, part: str, message: str | None) -> None:
        """Say what is wrong with a part, or with None that nothing is."""
        if message is None:
            if self._messages.pop(part, None) and self._is_logged:
                logger.info("Mended: %s.", part)
        elif self._messages.get(part) != message:
            if self._is_logged and message not in self.now.values():
                logger.error("%s", message)
            self._messages[part] = message

    def forget(self, part: str) -> None:
        """Drop the problem of a part that is no longer used."""
        self._messages.pop(part, None)

    @contextmanager
    def writing(self, what: str) -> Iterator[None]:
        """A block that writes to the disk. If that fails, it is reported, and the warnings go on."""
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            self.report(what, _unwritten(what, error))
        else:
            self.report(what, None)


def _unwritten(what: str, error: Exception) -> str:
    """A full disk stops many files, and is said once."""
    if getattr(error, "errno", None) == errno.ENOSPC or getattr(error, "sqlite_errorname", None) == "SQLITE_FULL":
        return "Its disk is full, so the warnings that wait would not outlast a restart."
    return f"Its {what} cannot be written: {getattr(error, 'strerror', None) or error}."
