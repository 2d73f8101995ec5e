"""One machine's readings, put on the grid as they come, by the rules of `grid`, which the plant follows too."""

import heapq
import math
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import count
from typing import Any

import numpy as np

from forewarn_edge.cleaning.quality import BAD
from forewarn_edge.grid import FAR_FUTURE, SensorFrame, SensorMatrix, overwrites, rows_until_next, step_of
from forewarn_edge.metadata import InputSchema
from forewarn_edge.stream.clock import StreamClock
from forewarn_edge.stream.clock_vote import ClockVote
from forewarn_edge.stream.gaps import Gap, GapFinder
from forewarn_edge.stream.parser import MAX_SENSORS, Reading, RecordParser
from forewarn_edge.stream.recent_rows import RecentRows

MAX_WAITING = 100_000


class StreamBuffer:
    """The recent rows of one machine. It keeps all sensors, so that a new release has a past to score from."""

    def __init__(self, input_schema: InputSchema, allowance: float, counts: Counter[str], live: bool) -> None:
        """`allowance` is how many seconds a record may be late. With `live`, time passes between records."""
        self.set_schema(input_schema)
        self.keep = 1024
        """How many of the last rows are needed."""
        self.counters: Collection[str] = ()
        """The keys whose changes are numbered, whatever their values: cycle columns."""
        self.fresh = 0
        """The rows at the end that have not been scored."""
        self.gaps: list[Gap] = []
        """Those before or among the fresh rows."""
        self.mistimed: dict[str, tuple[str, int]] = {}
        """For `late` and `absurd`, a sensor of the last such reading, and how far its time was from the machine's."""
        self._vote: ClockVote | None = None
        self._counts, self._clock, self._rows = counts, StreamClock(allowance, live), RecentRows()
        self._gap_finder, self._saw_silence, self._had_outage = GapFinder(input_schema.every), False, False
        self._changed: dict[str, int] = {}
        self._last_seen: dict[str, tuple[Any, float]] = {}
        self._waiting: list[tuple[int, int, Mapping[str, Any]]] = []
        self._held: list[Reading] = []
        self._initial: list[Reading] = []
        self._order = count()
        self._recorded = self._restored_until = -FAR_FUTURE

    def set_schema(self, input_schema: InputSchema, holds: bool | None = None) -> None:
        """Parse records by another schema. `holds` says whether values hold, if that is not as in the plant's files."""
        self.input_schema, self.parser = input_schema, RecordParser(input_schema)
        self._holds = input_schema.holds if holds is None else holds
        self._every, self._stale_after = input_schema.every, input_schema.stale_after
        self._silence = self._stale_after * self._every
        self._lines: dict[tuple[str, ...], dict[str, int]] = {}

    def offer(self, record: Any, is_initial: bool = False) -> Reading | None:
        """Take one record, and count what becomes of it. Returns its reading, if it is one of this machine.

        An initial record is what the source last knew when the device subscribed. It may be of any age.
        A record of the wrong shape raises one of MALFORMED.
        """
        self._counts["received"] += 1
        reading = self.parser.read(record)
        if reading is None:
            self._counts["other_machine"] += 1
        elif not is_initial:
            self._admit(*reading)
        else:
            self._initial.append(reading)
            if (self._clock.is_set and not self.is_silent) or len(self._initial) > MAX_WAITING:
                self._take_initial(self._clock.newest)
        return reading

    def confirm(self, source_time: int) -> None:
        """Note that a source of changes is alive, so that its values do not go stale while none changes."""
        clock = self._clock
        if self._holds and not self._held and clock.waited > self._silence // 2:
            clock.set(clock.newest + clock.waited if clock.is_set else source_time)
            self._take_initial(clock.newest)
            if step_of(clock.newest, self._every) > self._rows.last_step:
                heapq.heappush(self._waiting, (clock.newest, next(self._order), {}))

    def note_outage(self) -> None:
        """Note that the device was not listening until now, so a silence before the next row was no quiet spell."""
        self._had_outage = True

    def advance(self, final: bool = False, is_behind: bool = False) -> None:
        """Make rows of the steps that can get no more readings.

        The clock runs on from the newest reading, unless the device `is_behind` with messages that it already has.
        """
        clock, waiting, every = self._clock, self._waiting, self._every
        waited = 0 if is_behind else clock.waited
        if self._held and (final or self._held[0][0] <= clock.newest + waited):
            self._accept_held()
        until = FAR_FUTURE if final else clock.newest + waited - clock.patience
        while waiting and ((step := step_of(waiting[0][0], every)) * every < until or len(waiting) > MAX_WAITING):
            self._close(step)
        self._saw_silence |= waited > self._silence
        if self._holds and not final and waited > clock.allowance:  # a value that holds is news while nothing changes
            self._hold_until(min((until - 1) // every, step_of(self._recorded, every) + self._stale_after))

    @property
    def is_silent(self) -> bool:
        """Whether no reading has come for longer than `stale_after`."""
        return self._clock.waited > self._silence

    @property
    def is_complete(self) -> bool:
        """Whether the fresh rows have a reading of every sensor that was ever heard or asked for."""
        rows = self._rows
        return not np.count_nonzero(np.isnan(rows.values[:, rows.length - self.fresh : rows.length]))

    def rows(self, names: Collection[str]) -> SensorFrame:
        """The last rows. A sensor that was never heard of is missing throughout."""
        rows = self._rows
        if (names := tuple(names)) not in self._lines:
            self._lines[names] = {name: rows.line(self.parser.key(name)) for name in names}
        sensors = SensorMatrix(self._lines[names], rows.values[:, : rows.length])
        return SensorFrame(rows.steps[: rows.length], sensors, self._every, self._stale_after)

    def assume(self, values: Mapping[str, float | None]) -> None:
        """Start from the last known values, for the sensors of a change-only machine that have not reported yet."""
        for name, value in values.items():
            if self.input_schema.holds and value is not None and self.parser.key(name) not in self._rows.lines:
                self._apply(-FAR_FUTURE, {self.parser.key(name): value})

    def assumed(self, names: Collection[str]) -> list[str]:
        """Those of some sensors that still have an assumed value, since they have not reported yet."""
        return [name for name in names if self._changed.get(self.parser.key(name)) == -FAR_FUTURE]

    def save(self) -> bytes:
        """The last rows, as the bytes of an `.npz` file."""
        return self._rows.save(self.keep, self._every)

    def restore(self, content: bytes) -> None:
        """Go on from saved rows, if they are on the same grid."""
        self._rows.restore(content, self._every)
        if self._rows.length:
            self._recorded = self._restored_until = self._rows.last_step * self._every
            for steps in np.diff(self._rows.steps[-10:]).tolist():
                self._gap_finder.rows_missing(steps * self._every, self._silence)
        if not self._holds:
            self._rows.blank_open_row()

    def _admit(self, time_ns: int, values: dict[str, Any]) -> None:
        """Accept a record, unless its time jumps ahead. Such a one is held, to see whether the next go on from it."""
        clock, held = self._clock, self._held
        waited, leeway = clock.waited, clock.allowance + 3 * self._every
        if waited > self._silence and time_ns < self._rows.last_step * self._every - self._silence:
            self._rewind(time_ns)
        elif self._vote:
            self._follow_vote(self._vote, time_ns, values)
        if time_ns <= clock.newest + waited + leeway:
            if self._accept(time_ns, values) and held:
                self._dismiss_held(time_ns)
        elif waited <= self._silence and clock.is_absurd(time_ns):
            self._skip("absurd", time_ns, values)
        elif held and (time_ns > held[0][0] or len(held) > MAX_WAITING):
            self._accept_held()
            self._admit(time_ns, values)
        else:
            if held and time_ns < held[0][0] - leeway:
                self._dismiss_held(time_ns)
            held.append((time_ns, values))

    def _skip(self, cause: str, time_ns: int, values: Mapping[str, Any]) -> None:
        """Count a record whose time is far from the machine's. It may be the machine's that is wrong."""
        self._count_mistimed(cause, time_ns, values)
        if self._clock.is_set:
            self._vote = self._vote or ClockVote(self._clock.newest, self._silence)
            self._vote.disagree(values, time_ns)

    def _count_mistimed(self, cause: str, time_ns: int, values: Mapping[str, Any]) -> None:
        self._counts[cause] += 1
        if values and self._clock.is_set:
            self.mistimed[cause] = next(iter(values)), time_ns - self._clock.newest

    def _follow_vote(self, vote: ClockVote, time_ns: int, values: Mapping[str, Any]) -> None:
        """Move the clock to a record's time, if most sensors go by that."""
        clock = self._clock
        if abs(time_ns - clock.newest) <= self._silence:
            vote.agree(values)
            if vote.has_ended(clock.newest - self._silence):
                self._vote = None
        elif vote.has_ended(clock.newest) and vote.is_won_by(time_ns):
            self._vote = None
            if time_ns < clock.newest:
                self._rewind(time_ns)
            else:
                clock.set(time_ns)

    def _accept_held(self) -> None:
        for reading in self._held:
            self._accept(*reading)
        self._held.clear()

    def _dismiss_held(self, now: int) -> None:
        """The clock did not jump. What is only a little ahead of it waits for its own step."""
        for time_ns, values in self._held:
            if time_ns - now > self._silence:
                self._skip("absurd", time_ns, values)
            else:
                self._counts["accepted"] += 1
                heapq.heappush(self._waiting, (time_ns, next(self._order), values))
        self._held.clear()

    def _rewind(self, time_ns: int) -> None:
        """Move the clock back, since it was ahead."""
        self._rows.drop_from(time_ns, self._every)
        self._clock.set(time_ns)
        self._waiting.clear()
        self._changed, self.fresh, self.gaps, self._vote = {}, 0, [], None
        self._recorded = self._restored_until = -FAR_FUTURE

    def _take_initial(self, now: int) -> None:
        """Use the initial records. One that is not recent can only give the value that still holds."""
        initial, self._initial = self._initial, []
        for time_ns, values in sorted(initial, key=lambda reading: reading[0]):
            if abs(time_ns - now) <= self._silence:
                self._accept(time_ns, values)
            elif self._holds:
                self._apply(min(time_ns, now - self._silence), values)

    def _accept(self, time_ns: int, values: Mapping[str, Any]) -> bool:
        """Queue a record for its step. Returns False if it is too late for that."""
        clock, rows = self._clock, self._rows
        if self._initial:
            self._take_initial(time_ns)
        scored_until = rows.last_step * self._every
        if time_ns < (scored_until if rows.length else clock.newest - clock.allowance) - self._silence:
            self._skip("late", time_ns, values)
            return False
        if time_ns <= scored_until:
            self._carry_over(time_ns, values)
            return False
        self._counts["accepted"] += 1
        if time_ns <= clock.newest:
            clock.note_lag(clock.newest + clock.waited - time_ns, self._silence)
        if time_ns >= clock.newest:
            clock.set(time_ns)
        heapq.heappush(self._waiting, (time_ns, next(self._order), values))
        return True

    def _carry_over(self, time_ns: int, values: Mapping[str, Any]) -> None:
        """A record's own row has been scored. If it is still its sensor's newest, the next row gets it."""
        clock = self._clock
        is_news = any(time_ns > self._changed.get(key, self._restored_until) for key in values)
        if is_news:
            self._count_mistimed("late", time_ns, values)
            clock.note_lag(clock.newest + clock.waited - time_ns, self._silence)
        else:
            self._counts["repeated"] += 1
        if is_news or self._holds:
            self._apply(time_ns, values)
            self._recorded = max(self._recorded, time_ns)
        if self._holds and time_ns > clock.newest:
            clock.set(time_ns)

    def _close(self, step: int) -> None:
        """Make the row of a step that has records, and any held rows before it."""
        rows, waiting, end = self._rows, self._waiting, step * self._every
        if rows.length and self._recorded > -FAR_FUTURE:
            recorded = step_of(self._recorded, self._every)
            self._hold_until(recorded + rows_until_next(step - recorded, self._stale_after, self._holds) - 1)
            self._look_for_gap(step, waiting[0][0] - self._recorded)
            if not self._holds and step - recorded > self._stale_after:
                rows.blank_open_row()  # what was carried over is stale
        while waiting and waiting[0][0] <= end:
            self._recorded, _, values = heapq.heappop(waiting)
            self._apply(self._recorded, values)
        self._append(step)
        self._saw_silence = self._had_outage = False
        if not self._holds:
            rows.blank_open_row()

    def _look_for_gap(self, step: int, interval: int) -> None:
        """A source of changes may be quiet for long, so there it is a gap only if the device was not listening."""
        skipped = step - self._rows.last_step - 1
        if self._holds:
            missing = 0 if self._saw_silence and not self._had_outage else skipped
        else:
            missing = min(self._gap_finder.rows_missing(interval, self._silence), skipped)
        if missing:
            self.gaps.append(Gap(self._rows.last_step, step, missing))

    def _apply(self, time_ns: int, values: Mapping[str, Any]) -> None:
        rows, lines, changed, cleaner = self._rows, self._rows.lines, self._changed, self.parser.cleaner
        for key, value in values.items():
            if time_ns >= changed.get(key, time_ns) and (key in lines or len(lines) < MAX_SENSORS):
                number = self._numbered(key, value) if key in self.counters else cleaner(key).clean(value)
                if overwrites(number, self._holds):
                    line = lines[key] if key in lines else rows.line(key)
                    rows.open_row[line], changed[key] = number, time_ns

    def _numbered(self, key: str, value: Any) -> float:
        last, number = self._last_seen.get(key, (None, 0))
        if value is not BAD:  # a row's quality flag says nothing of its cycle
            self._last_seen[key] = last, number = value, (number + (value != last)) % 2**20
        return math.nan if last in (None, "") else number

    def _hold_until(self, last: int) -> None:
        if self._rows.length:
            for step in range(self._rows.last_step + 1, last + 1):
                self._append(step)

    def _append(self, step: int) -> None:
        self._rows.append(step, self.keep + self.fresh)
        self.fresh += 1
