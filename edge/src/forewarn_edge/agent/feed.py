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

from forewarn_edge.agent.messages import Reader
from forewarn_edge.card import Wiring
from forewarn_edge.grid import NEVER, Panel, Rows, step_of

MAX_SENSORS = 2000
MAX_WAITING = 100_000
_DAY = 86_400 * 10**9


class Feed:
    """Keeps all sensors, not only those in use, so that a new release has a past to score from."""

    def __init__(self, wiring: Wiring, allowance: float, counts: Counter[str], live: bool) -> None:
        """Only if it is `live` does time pass between readings."""
        self.rewire(wiring)
        self._counts, self._live = counts, live
        self.keep = 1024
        """How many of the last rows are needed."""
        self.counters: Collection[str] = ()
        """The keys whose changes are numbered, whatever their values: cycle columns."""
        self.fresh = 0
        """The rows at the end that have not been scored."""
        self._allowance = int(allowance * 1e9)
        self._places: dict[str, int] = {}
        self._values, self._steps, self._length = np.empty((0, 0), np.float32), np.empty(0, np.int64), 0
        self._row: list[float] = []
        self._changed: dict[str, int] = {}
        self._last_seen: dict[str, tuple[Any, float]] = {}
        self._waiting: list[tuple[int, int, Mapping[str, Any]]] = []
        self._doubted: list[tuple[int, Mapping[str, Any]]] = []
        self._order, self._newest, self._heard = count(), -NEVER, time.monotonic()
        self._closed = self._recorded = -NEVER

    def rewire(self, wiring: Wiring) -> None:
        self.wiring, self.reader = wiring, Reader(wiring)
        self._lines: dict[tuple[str, ...], dict[str, int]] = {}

    def offer(self, record: Any) -> None:
        self._counts["received"] += 1
        try:
            moment, values = self.reader.read(record)
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
            self._counts["malformed"] += 1
            return
        if moment > time.time_ns() + _DAY:
            self._counts["absurd"] += 1
        elif self.is_silent and moment < self._closed * self.wiring.every - self._silence:
            self._rewind(moment)
            self._accept(moment, values)
        elif moment - self._now <= self._leeway:
            if self._accept(moment, values):
                self._counts["absurd"] += len(self._doubted)
                self._doubted.clear()
        else:
            self._doubt(moment, values)

    def advance(self, final: bool = False) -> None:
        """Make rows of the steps that can get no more readings. The clock runs on from the newest reading."""
        if final or (self._doubted and self._doubted[0][0] <= self._now):
            self._trust()
        now = NEVER if final else self._now - self._allowance
        while self._waiting and (self._due(self._waiting[0][0]) < now or len(self._waiting) > MAX_WAITING):
            step = step_of(self._waiting[0][0], self.wiring.every)
            if step - self._recorded <= self.wiring.stale_after:
                self._hold_until(step - 1)
            if not self.wiring.holds:
                self._row = [math.nan] * len(self._row)
            while self._waiting and self._waiting[0][0] <= step * self.wiring.every:
                self._apply(*heapq.heappop(self._waiting)[::2])
            self._append(step)
            self._recorded = step
        if not final and self._waited > self._allowance:  # a value that holds is still news while nothing changes
            self._hold_until(min((now - 1) // self.wiring.every, self._recorded + self.wiring.stale_after))

    @property
    def is_silent(self) -> bool:
        return self._waited > self._silence

    def rows(self, names: Collection[str]) -> Rows:
        """The last rows. A sensor that was never heard of is missing throughout."""
        if (names := tuple(names)) not in self._lines:
            self._lines[names] = {name: self._place(self.reader.key(name)) for name in names}
        sensors = Panel(self._lines[names], self._values[:, : self._length])
        return Rows(self._steps[: self._length], sensors, self.wiring.every, self.wiring.stale_after)

    def assume(self, values: Mapping[str, float | None]) -> None:
        """Start from last known values, for the sensors of a change-only machine that have not spoken yet."""
        for name, value in values.items():
            if self.wiring.holds and value is not None and self.reader.key(name) not in self._places:
                self._apply(-NEVER, {self.reader.key(name): value})

    def assumed(self, names: Collection[str]) -> list[str]:
        """Those that have still not spoken."""
        return [name for name in names if self._changed.get(self.reader.key(name)) == -NEVER]

    def save(self) -> bytes:
        last = slice(max(0, self._length - self.keep), self._length)
        state = {"format": 1, "every": self.wiring.every, "keys": list(self._places), "row": self._row}
        np.savez(content := io.BytesIO(), steps=self._steps[last], values=self._values[:, last], **state)  # type: ignore[arg-type]
        return content.getvalue()

    def restore(self, content: bytes) -> None:
        state = np.load(io.BytesIO(content))
        if (state["format"], state["every"]) == (1, self.wiring.every) and len(state["steps"]):
            self._steps, self._values, self._row = state["steps"], state["values"], state["row"].tolist()
            self._places = {key: place for place, key in enumerate(state["keys"].tolist())}
            self._length, self._closed = len(self._steps), int(self._steps[-1])
            self._recorded = self._closed

    def _doubt(self, moment: int, values: Mapping[str, Any]) -> None:
        """A jump of the clock is a gap if what follows goes on from there, and absurd if it goes back."""
        if self._doubted and moment < self._doubted[0][0] - self._leeway:
            self._counts["absurd"] += len(self._doubted)
            self._doubted.clear()
        if self._doubted and (moment > self._doubted[0][0] or len(self._doubted) > MAX_WAITING):
            self._trust()
        if moment - self._now <= self._leeway:
            self._accept(moment, values)
        else:
            self._doubted.append((moment, values))

    def _rewind(self, moment: int) -> None:
        """For a whole silence, nothing has come but the past. So it was this clock that ran ahead."""
        self._length = int(np.searchsorted(self._steps[: self._length], step_of(moment, self.wiring.every)))
        self._closed = self._recorded = int(self._steps[self._length - 1]) if self._length else -NEVER
        self._waiting, self._newest, self._changed, self.fresh = [], moment, {}, 0

    def _trust(self) -> None:
        for doubted in self._doubted:
            self._accept(*doubted)
        self._doubted.clear()

    def _accept(self, moment: int, values: Mapping[str, Any]) -> bool:
        if moment < self._newest - self._allowance or step_of(moment, self.wiring.every) <= self._closed:
            self._counts["late"] += 1
            if self.wiring.holds and moment >= self._closed * self.wiring.every - self._silence:
                # Too late for its own row, but a change is sent only once, and holds from now on.
                self._apply(moment, values)
                self._recorded = max(self._recorded, step_of(moment, self.wiring.every))
                if moment > self._newest:
                    self._newest, self._heard = moment, time.monotonic()
            return False
        self._counts["accepted"] += 1
        if moment >= self._newest:
            self._newest, self._heard = moment, time.monotonic()
        heapq.heappush(self._waiting, (moment, next(self._order), values))
        return True

    def _apply(self, moment: int, values: Mapping[str, Any]) -> None:
        places, changed, holds, clean = self._places, self._changed, self.wiring.holds, self.reader.number
        for key, value in values.items():
            if moment >= changed.get(key, moment) and (key in places or len(places) < MAX_SENSORS):
                number = self._numbered(key, value) if key in self.counters else clean(key, value)
                if holds or not math.isnan(number):
                    self._row[places[key] if key in places else self._place(key)], changed[key] = number, moment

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
        if self.wiring.holds and self._length:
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

    def _due(self, moment: int) -> int:
        return step_of(moment, self.wiring.every) * self.wiring.every

    @property
    def _waited(self) -> int:
        return int((time.monotonic() - self._heard) * 1e9) if self._live else 0

    @property
    def _now(self) -> int:
        return self._newest + self._waited

    @property
    def _leeway(self) -> int:
        """How far ahead of the clock a reading may be without doubt."""
        return self._allowance + 3 * self.wiring.every

    @property
    def _silence(self) -> int:
        return self.wiring.stale_after * self.wiring.every
