"""Messages that wait on disk until the broker has taken them."""

import sqlite3
from pathlib import Path

from paho.mqtt.client import Client, MQTTMessageInfo

MOST = 10_000
"""Beyond this many, the oldest are dropped."""
_IN_FLIGHT = 50


class Outbox:
    """A queue of messages for the broker, in SQLite."""

    def __init__(self, path: Path) -> None:
        try:
            self._database = _open(path)
        except sqlite3.OperationalError:  # the disk is full or locked; warnings must flow all the same
            self._database = _open(":memory:")
        except sqlite3.DatabaseError:
            path.replace(path.with_suffix(".damaged"))
            self._database = _open(path)
        self._sent: dict[int, MQTTMessageInfo] = {}

    def add(self, topic: str, payload: str) -> int:
        """Queue a message. Returns how many old ones were dropped to make room."""
        newest = self._database.execute("INSERT INTO waiting VALUES (NULL, ?, ?)", (topic, payload)).lastrowid or 0
        return self._database.execute("DELETE FROM waiting WHERE id <= ?", (newest - MOST,)).rowcount

    def send(self, client: Client) -> None:
        """Publish what is waiting. A message is deleted only when the broker has it, so one may arrive twice."""
        for number in [number for number, sent in self._sent.items() if sent.rc or sent.is_published()]:
            if not self._sent.pop(number).rc:
                self._database.execute("DELETE FROM waiting WHERE id = ?", (number,))
        if client.is_connected():
            for number, topic, payload in self._database.execute(
                "SELECT * FROM waiting LIMIT ?", (_IN_FLIGHT,)
            ).fetchall():
                if number not in self._sent:
                    self._sent[number] = client.publish(topic, payload, qos=1)


def _open(path: Path | str) -> sqlite3.Connection:
    database = sqlite3.connect(path, isolation_level=None)
    database.execute("CREATE TABLE IF NOT EXISTS waiting (id INTEGER PRIMARY KEY AUTOINCREMENT, topic, payload)")
    return database
