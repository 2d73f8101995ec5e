"""A machine's time, as its readings tell it. The device's own clock may be years off."""

import time

from forewarn_edge.grid import FAR_FUTURE

MAX_LAG = 60 * 10**9
"""The longest that a step waits for a publisher whose readings come late, beyond the allowance."""
_DAY = 86_400 * 10**9


class StreamClock:
    """It stands at the newest reading and, if it is `live`, runs on from there. Times are in nanoseconds."""

    def __init__(self, allowance: float, live: bool) -> None:
        """`allowance` is how many seconds any reading may be late."""
        self.allowance, self.newest = int(allowance * 1e9), -FAR_FUTURE
        self._live, self._heard = live, time.monotonic()
        self._lag, self._lag_until = 0, -FAR_FUTURE

    @property
    def is_set(self) -> bool:
        """Whether any reading has been accepted."""
        return self.newest > -FAR_FUTURE

    @property
    def waited(self) -> int:
        """How long ago the newest reading came."""
        return int((time.monotonic() - self._heard) * 1e9) if self._live else 0

    @property
    def patience(self) -> int:
        """How long a step stays open after its end."""
        return self.allowance + (self._lag if self.newest <= self._lag_until else 0)

    def set(self, time_ns: int) -> None:
        """Stand at a reading that has just come."""
        self.newest, self._heard = time_ns, time.monotonic()

    def note_lag(self, lag: int, remember: int) -> None:
        """Wait for readings that come as late as this one, until none has for the time `remember`."""
        current = self.patience - self.allowance
        if max(self.allowance, current // 2) < lag <= MAX_LAG + self.allowance:
            self._lag, self._lag_until = min(max(lag, current), MAX_LAG), self.newest + remember

    def is_absurd(self, time_ns: int) -> bool:
        """Whether a time is over a day ahead of the device's clock, though the readings so far were not."""
        return self.is_set and self.newest <= time.time_ns() + _DAY < time_ns
