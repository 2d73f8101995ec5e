"""Which clock is right, when a machine's publishers disagree by far: the one that most sensors go by."""

from collections.abc import Collection


class ClockVote:
    """It begins with a reading that is far from the machine's clock. Times are in nanoseconds."""

    def __init__(self, began: int, duration: int) -> None:
        self._ends, self._duration = began + duration, duration
        self._for: set[str] = set()
        self._against: dict[str, int] = {}

    def agree(self, sensors: Collection[str]) -> None:
        """Note a reading that fits the machine's clock."""
        self._for.update(sensors)

    def disagree(self, sensors: Collection[str], time_ns: int) -> None:
        """Note a reading that does not."""
        self._against.update(dict.fromkeys(sensors, time_ns))

    def has_ended(self, now: int) -> bool:
        """Whether every sensor has had the time to report."""
        return now > self._ends

    def is_won_by(self, time_ns: int) -> bool:
        """Whether more sensors have only ever given such a time than have given the machine's."""
        near = {sensor for sensor, at in self._against.items() if abs(at - time_ns) <= self._duration}
        return len(near - self._for) > len(self._for) > 0
