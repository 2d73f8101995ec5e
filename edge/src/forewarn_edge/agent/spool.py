"""Messages that wait until their receiver has taken them."""

import sqlite3
import threading
from collections.abc import Collection
from contextlib import closing
from itertools import count
from pathlib import Path

from forewarn_edge.agent.problems import Problems

MOST = 10_000
"""Beyond this many, the oldest are dropped."""


class Spool:
    """A queue in memory, with a copy in SQLite for the next start. So it works on a full disk too."""

    def __init__(self, path: Path, problems: Problems) -> None:
        self._path, self._problems, self._lock = path, problems, threading.Lock()
        self._waiting: dict[int, tuple[str, str]] = {}
        with problems.writing(path.name):
            try:
                rows = self._execute("SELECT * FROM waiting ORDER BY id")
            except sqlite3.OperationalError:  # the disk is full or locked, which is no fault of the file
                raise
            except sqlite3.DatabaseError:
                rows = []
                path.replace(path.with_suffix(".damaged"))
            self._waiting = {number: (topic, payload) for number, topic, payload in rows}
        self._numbers = count(max(self._waiting, default=0) + 1)

    def __len__(self) -> int:
        return len(self._waiting)

    def waiting(self) -> list[tuple[int, tuple[str, str]]]:
        """The number, topic and payload of each message, oldest first."""
        with self._lock:
            return list(self._waiting.items())

    def add(self, topic: str, payload: str) -> int:
        """Queue a message. Returns how many old ones were dropped to make room."""
        with self._lock, self._problems.writing(self._path.name):
            self._waiting[number := next(self._numbers)] = topic, payload
            oldest = [next(iter(self._waiting))] if len(self._waiting) > MOST else []
            self._execute("INSERT OR REPLACE INTO waiting VALUES (?, ?, ?)", number, topic, payload)
        self.remove(oldest)
        return len(oldest)

    def remove(self, numbers: Collection[int]) -> None:
        """Forget messages that have been taken."""
        if numbers:
            with self._lock, self._problems.writing(self._path.name):
                for number in numbers:
                    self._waiting.pop(number, None)
                self._execute(f"DELETE FROM waiting WHERE id IN ({', '.join('?' * len(numbers))})", *numbers)

    def _execute(self, statement: str, *values: object) -> list[tuple[int, str, str]]:
        with closing(sqlite3.connect(self._path, isolation_level=None)) as database:
            database.execute("CREATE TABLE IF NOT EXISTS waiting (id INTEGER PRIMARY KEY, topic, payload)")
            return database.execute(statement, values).fetchall()
