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
        self._unstored = {0}
        """The numbers for which the file may differ from the queue. No message has 0, which stands for the file."""
        with problems.writing(path.name):
            try:
                with closing(self._open()) as database:
                    rows = database.execute("SELECT * FROM waiting ORDER BY id").fetchall()
            except sqlite3.OperationalError:  # the disk is full or locked, which is no fault of the file
                raise
            except sqlite3.DatabaseError:
                rows = []
                path.replace(path.with_suffix(".damaged"))
            self._waiting = {number: (topic, payload) for number, topic, payload in rows}
            self._unstored.clear()
        self._numbers = count(max(self._waiting, default=0) + 1)

    def __len__(self) -> int:
        return len(self._waiting)

    def waiting(self) -> list[tuple[int, tuple[str, str]]]:
        """The number, topic and payload of each message, oldest first."""
        with self._lock:
            return list(self._waiting.items())

    def add(self, topic: str, payload: str) -> int:
        """Queue a message. Returns how many old ones were dropped to make room."""
        with self._lock:
            self._waiting[number := next(self._numbers)] = topic, payload
            oldest = [next(iter(self._waiting))] if len(self._waiting) > MOST else []
            self._store([number])
        self.remove(oldest)
        return len(oldest)

    def remove(self, numbers: Collection[int]) -> None:
        """Forget messages that have been taken."""
        if numbers:
            with self._lock:
                for number in numbers:
                    self._waiting.pop(number, None)
                self._store(numbers)

    def mend(self) -> None:
        """Write what could not be written before."""
        with self._lock:
            if self._unstored:
                self._store([])

    def _store(self, numbers: Collection[int]) -> None:
        """Make the file agree with the queue on these messages, and on those for which that has failed."""
        changed = self._unstored
        changed.update(numbers)
        with self._problems.writing(self._path.name), closing(self._open()) as database:
            with database:
                database.executemany("DELETE FROM waiting WHERE id = ?", zip(changed))
                rows = [(number, *self._waiting[number]) for number in changed if number in self._waiting]
                database.executemany("INSERT INTO waiting VALUES (?, ?, ?)", rows)
            changed.clear()

    def _open(self) -> sqlite3.Connection:
        database = sqlite3.connect(self._path)
        try:
            database.execute("CREATE TABLE IF NOT EXISTS waiting (id INTEGER PRIMARY KEY, topic, payload)")
        except sqlite3.Error:
            database.close()
            raise
        return database
