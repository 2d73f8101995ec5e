"""One machine's readings, put on the grid as they come, exactly as the plant would put them."""

import heapq
import io
import math
import time
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import count
from typing import Any

import numpy as np

from forewarn_edge.grid import FAR_FUTURE, SensorFrame, SensorMatrix, step_of
from forewarn_edge.metadata import InputSchema
from forewarn_edge.stream.parser import RecordParser

MAX_SENSORS = 2000
MAX_WAITING = 100_000
_DAY = 86_400 * 10**9


class StreamBuffer:
    """The recent rows of one machine. It keeps all sensors, so that a new release has a past to score from."""

    def __init__(self, input_schema: InputSchema, allowance: float, counts: Counter[str], live: bool) -> None:
        """`allowance` is how many seconds a record may be late. With `live`, time passes between records."""
        self.set_schema(input_schema)
        self._counts, self._live = counts, live
        self.keep = 1024
        """How many of the last rows are needed."""
        self.counters: Collection[str] = ()
        """The keys whose changes are numbered, whatever their values: cycle columns."""
        self.fresh = 0
        """The rows at the end that have not been scored."""
        self._allowed_lateness = int(allowance * 1e9)
        self._places: dict[str, int] = {}
        self._values, self._steps, self._length = np.empty((0, 0), np.float32), np.empty(0, np.int64), 0
        self._row: list[float] = []
        self._changed: dict[str, int] = {}
        self._last_seen: dict[str, tuple[Any, float]] = {}
        self._waiting: list[tuple[int, int, Mapping[str, Any]]] = []
        self._held: list[tuple[int, Mapping[str, Any]]] = []
        self._order, self._newest, self._heard = count(), -FAR_FUTURE, time.monotonic()
        self._closed = self._recorded = -FAR_FUTURE

    def set_schema(self, input_schema: InputSchema) -> None:
        """Parse records by another schema from now on."""
        self.input_schema, self.parser = input_schema, RecordParser(input_schema)
        self._lines: dict[tuple[str, ...], dict[str, int]] = {}

    def offer(self, record: Any) -> None:
        """Take one record. One that is malformed, late or wrongly timed is counted and skipped."""
        self._counts["received"] += 1
        try:
            time_ns, values = self.parser.read(record)
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
            self._counts["malformed"] += 1
            return
        if time_ns > time.time_ns() + _DAY:
            self._counts["absurd"] += 1
        elif self.is_silent and time_ns < self._closed * self.input_schema.every - self._silence:
            self._rewind(time_ns)
            self._accept(time_ns, values)
        elif time_ns - self._now <= self._max_clock_skew:
            if self._accept(time_ns, values):
                self._counts["absurd"] += len(self._held)
                self._held.clear()
        else:
            self._hold_clock_jump(time_ns, values)

    def advance(self, final: bool = False) -> None:
        """Make rows of the steps that can get no more readings. The clock runs on from the newest reading."""
        if final or (self._held and self._held[0][0] <= self._now):
            self._accept_held()
        now = FAR_FUTURE if final else self._now - self._allowed_lateness
        while self._waiting and (self._due(self._waiting[0][0]) < now or len(self._waiting) > MAX_WAITING):
            step = step_of(self._waiting[0][0], self.input_schema.every)
            if step - self._recorded <= self.input_schema.stale_after:
                self._hold_until(step - 1)
            if not self.input_schema.holds:
                self._row = [math.nan] * len(self._row)
            while self._waiting and self._waiting[0][0] <= step * self.input_schema.every:
                self._apply(*heapq.heappop(self._waiting)[::2])
            self._append(step)
            self._recorded = step
        if (
            not final and self._waited > self._allowed_lateness
        ):  # a value that holds is still news while nothing changes
            self._hold_until(min((now - 1) // self.input_schema.every, self._recorded + self.input_schema.stale_after))

    @property
    def is_silent(self) -> bool:
        """Whether no reading has come for longer than `stale_after`."""
        return self._waited > self._silence

    def rows(self, names: Collection[str]) -> SensorFrame:
        """The last rows. A sensor that was never heard of is missing throughout."""
        if (names := tuple(names)) not in self._lines:
            self._lines[names] = {name: self._place(self.parser.key(name)) for name in names}
        sensors = SensorMatrix(self._lines[names], self._values[:, : self._length])
        return SensorFrame(self._steps[: self._length], sensors, self.input_schema.every, self.input_schema.stale_after)

    def assume(self, values: Mapping[str, float | None]) -> None:
        """Start from the last known values, for the sensors of a change-only machine that have not reported yet."""
        for name, value in values.items():
            if self.input_schema.holds and value is not None and self.parser.key(name) not in self._places:
                self._apply(-FAR_FUTURE, {self.parser.key(name): value})

    def assumed(self, names: Collection[str]) -> list[str]:
        """Those of some sensors that still have an assumed value, since they have not reported yet."""
        return [name for name in names if self._changed.get(self.parser.key(name)) == -FAR_FUTURE]

    def save(self) -> bytes:
        """The last rows, as the bytes of an `.npz` file."""
        last = slice(max(0, self._length - self.keep), self._length)
        state = {"format": 1, "every": self.input_schema.every, "keys": list(self._places), "row": self._row}
        np.savez(content := io.BytesIO(), steps=self._steps[last], values=self._values[:, last], **state)  # type: ignore[arg-type]
        return content.getvalue()

    def restore(self, content: bytes) -> None:
        """Go on from saved rows, if they are on the same grid."""
        state = np.load(io.BytesIO(content))
        if (state["format"], state["every"]) == (1, self.input_schema.every) and len(state["steps"]):
            self._steps, self._values, self._row = state["steps"], state["values"], state["row"].tolist()
            self._places = {key: place for place, key in enumerate(state["keys"].tolist())}
            self._length, self._closed = len(self._steps), int(self._steps[-1])
            self._recorded = self._closed

    def _hold_clock_jump(self, time_ns: int, values: Mapping[str, Any]) -> None:
        """Hold a record whose time has jumped ahead. It is accepted if the next records go on from there."""
        if self._held and time_ns < self._held[0][0] - self._max_clock_skew:
            self._counts["absurd"] += len(self._held)
            self._held.clear()
        if self._held and (time_ns > self._held[0][0] or len(self._held) > MAX_WAITING):
            self._accept_held()
        if time_ns - self._now <= self._max_clock_skew:
            self._accept(time_ns, values)
        else:
            self._held.append((time_ns, values))

    def _rewind(self, time_ns: int) -> None:
        """Move the buffer's clock back. Only older records have come for a long time, so that clock was ahead."""
        self._length = int(np.searchsorted(self._steps[: self._length], step_of(time_ns, self.input_schema.every)))
        self._closed = self._recorded = int(self._steps[self._length - 1]) if self._length else -FAR_FUTURE
        self._waiting, self._newest, self._changed, self.fresh = [], time_ns, {}, 0

    def _accept_held(self) -> None:
        """Accept the records that were held after a jump of the clock."""
        for held in self._held:
            self._accept(*held)
        self._held.clear()

    def _accept(self, time_ns: int, values: Mapping[str, Any]) -> bool:
        if time_ns < self._newest - self._allowed_lateness or step_of(time_ns, self.input_schema.every) <= self._closed:
            self._counts["late"] += 1
            if self.input_schema.holds and time_ns >= self._closed * self.input_schema.every - self._silence:
                # Too late for its own row, but a change is sent only once, and holds from now on.
                self._apply(time_ns, values)
                self._recorded = max(self._recorded, step_of(time_ns, self.input_schema.every))
                if time_ns > self._newest:
                    self._newest, self._heard = time_ns, time.monotonic()
            return False
        self._counts["accepted"] += 1
        if time_ns >= self._newest:
            self._newest, self._heard = time_ns, time.monotonic()
        heapq.heappush(self._waiting, (time_ns, next(self._order), values))
        return True

    def _apply(self, time_ns: int, values: Mapping[str, Any]) -> None:
        places, changed, holds, clean = self._places, self._changed, self.input_schema.holds, self.parser.number
        for key, value in values.items():
            if time_ns >= changed.get(key, time_ns) and (key in places or len(places) < MAX_SENSORS):
                number = self._numbered(key, value) if key in self.counters else clean(key, value)
                if holds or not math.isnan(number):
                    self._row[places[key] if key in places else self._place(key)], changed[key] = number, time_ns

    def _numbered(self, key: str, value: Any) -> float:
        last, number = self._last_seen.get(key, (None, 0))
        self._last_seen[key] = value, (number + (value != last)) % 2**20
        return math.nan if value in (None, "") else self._last_seen[key][1]

    def _place(self, key: str) -> int:
        if key not in self._places:
            self._places[key] = len(self._places)
            self._row.append(math.nan)
            self._values = np.pad(self._values, ((0, 1), (0, 0)), constant_values=np.nan)
        return self._places[key]

    def _hold_until(self, last: int) -> None:
        if self.input_schema.holds and self._length:
            for step in range(self._closed + 1, last + 1):
                self._append(step)

    def _append(self, step: int) -> None:
        if self._length == len(self._steps):
            kept = slice(max(0, self._length - self.keep - self.fresh), self._length)
            self._length, room = kept.stop - kept.start, self.keep + self.fresh
            self._steps, self._values = (
                np.pad(self._steps[kept], (0, room)),
                np.pad(self._values[:, kept], ((0, 0), (0, room))),
            )
        self._steps[self._length], self._values[:, self._length] = step, self._row
        self._length, self.fresh, self._closed = self._length + 1, self.fresh + 1, step

    def _due(self, time_ns: int) -> int:
        return step_of(time_ns, self.input_schema.every) * self.input_schema.every

    @property
    def _waited(self) -> int:
        return int((time.monotonic() - self._heard) * 1e9) if self._live else 0

    @property
    def _now(self) -> int:
        return self._newest + self._waited

    @property
    def _max_clock_skew(self) -> int:
        """How far a record may be ahead of the buffer's clock and still be accepted at once."""
        return self._allowed_lateness + 3 * self.input_schema.every

    @property
    def _silence(self) -> int:
        return self.input_schema.stale_after * self.input_schema.every
