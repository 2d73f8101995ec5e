"""Counting how often a piece of work has ended its process."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

TOO_HEAVY = "reading it takes more memory or time than there is. Split it, by day or month."
"""Why a file whose reading has ended the process twice is set aside."""


class CrashCounter:
    """A file that names the work in progress. If it is still there at the next start, that work was killed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        key, _, count = (path.read_text() if path.exists() else "").partition(" ")
        self._crashes = {key: int(count)} if count.isdecimal() else {}

    def crashes(self, key: str) -> int:
        """How many times in a row the process has died during this work."""
        return self._crashes.get(key, 0)

    @contextmanager
    def watching(self, key: str) -> Iterator[None]:
        """Run some work. A kill counts as a crash, and so does a time limit; an error or Ctrl-C does not."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.write_text(f"{key} {self.crashes(key) + 1}")
        try:
            yield
        except (Exception, KeyboardInterrupt):
            self._path.unlink()
            raise
        self._path.unlink()
