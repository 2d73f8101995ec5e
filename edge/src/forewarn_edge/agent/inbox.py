"""What has been received and not yet scored. Sources fill it from their own threads, and one thread empties it."""

import threading
import time
from collections import deque
from typing import Any, NamedTuple

MOST_BYTES = 128 * 2**20
"""When it is this full, the sources wait, and their servers must hold the rest."""
BATCH = 2000
_ITEM_BYTES = 300
_LONGEST_PAUSE = 2


class Message(NamedTuple):
    """An MQTT message. It `arrived` at a time in nanoseconds since 1970, by the device's clock."""

    topic: str
    payload: bytes
    arrived: int
    is_retained: bool


class Changes(NamedTuple):
    """What an OPC UA server has sent at once, as records in time order. It may be nothing."""

    machine: str
    initial: list[dict[str, Any]]
    records: list[dict[str, Any]]
    server_time: int


class Overflow:
    """A server's sign that it has dropped messages."""


class Connected(NamedTuple):
    """A machine's OPC UA server, or with None the broker, has been reached. Before that, nothing could be heard."""

    machine: str | None
    has_missed_changes: bool = False


Item = Message | Changes | Overflow | Connected


class Inbox:
    """A queue that is bounded by size. During a burst, receiving goes before scoring."""

    def __init__(self) -> None:
        self._items: deque[tuple[Item, int]] = deque()
        self._bytes, self._flooded_until, self._is_closing = 0, 0.0, False
        self._changed = threading.Condition(threading.Lock())

    def __len__(self) -> int:
        return len(self._items)

    def put(self, item: Item, size: int = 0) -> None:
        """Add an item of about `size` bytes, and wait if the inbox is full."""
        with self._changed:
            while self._bytes > MOST_BYTES and not self._is_closing:
                self._changed.wait()
            self._items.append((item, size + _ITEM_BYTES))
            self._bytes += size + _ITEM_BYTES
            if len(self._items) == 1:
                self._changed.notify_all()

    def note_flood(self) -> None:
        """Say that more is waiting at a source. Python runs one thread at a time, so scoring would slow it down."""
        self._flooded_until = time.monotonic() + 0.05

    def take(self) -> list[Item]:
        """The oldest items. If there are none, it waits a moment for some."""
        deadline = time.monotonic() + _LONGEST_PAUSE
        while time.monotonic() < min(self._flooded_until, deadline) and self._bytes <= MOST_BYTES:
            time.sleep(0.02)
        with self._changed:
            if not self._items:
                self._changed.wait(0.1)
            taken = [self._items.popleft() for _ in range(min(BATCH, len(self._items)))]
            self._bytes -= sum(size for _, size in taken)
            self._changed.notify_all()
        return [item for item, _ in taken]

    def close(self) -> None:
        """Let no source wait any more, so that each can stop."""
        with self._changed:
            self._is_closing = True
            self._changed.notify_all()
