"""Finding the days on which a logger's clock was wrong, so that their rows can be set aside."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from forewarn.data.store.spans import union

FAR_DAYS = 180
RESET_DAYS = 5 * 365
"""A clock that loses its battery starts at a date at least this far back, such as 1970 or 2000."""
BRIEF_DAYS = 31
"""A longer run of days is never taken for a clock that was set back."""


@dataclass(frozen=True)
class FileDays:
    """The days of one file, counted since 1970."""

    rows: Mapping[int, int]
    """The number of rows in each day."""
    arrived: int
    first_arrived: int
    """The day on which the version arrived that this one has grown from."""


def days_of_wrong_clock(files: Sequence[FileDays]) -> list[set[int]]:
    """For each of a machine's files, the days that cannot be right.

    A long stop is no jump, nor is old history that is added later. A day is wrong if it follows a gap and lay
    in the future when its file arrived, or if it is one of a few days that lie far before the rest.
    """
    wrong = _in_the_future(files)
    history: Counter[int] = Counter()
    for file, days in zip(files, wrong, strict=True):
        rest = {day: rows for day, rows in file.rows.items() if day not in days}
        # Days that were recent when the file first came have been followed by a stop.
        days |= {day for day in _far_before_the_rest(rest, FAR_DAYS) if not -1 <= file.first_arrived - day < FAR_DAYS}
        history.update({day: rows for day, rows in rest.items() if day not in days})
    reset = _far_before_the_rest(history, RESET_DAYS)
    return [days | reset.intersection(file.rows) for file, days in zip(files, wrong, strict=True)]


def _in_the_future(files: Sequence[FileDays]) -> list[set[int]]:
    """Files are judged against the history at their arrival, so a day does not become right as time passes."""
    days_by_arrival: dict[int, set[int]] = defaultdict(set)
    for file in files:
        days_by_arrival[file.arrived].update(file.rows)
    newest: int | None = None
    last_valid: dict[int, int] = {}
    for today, days in sorted(days_by_arrival.items()):
        tomorrow = today + 1  # time zones differ by up to a day
        for day in sorted(days):
            # If the history itself is ahead of this computer's clock, that clock proves little.
            allowed_gap = 1 if newest is not None and newest <= tomorrow else FAR_DAYS
            if newest is not None and day > tomorrow and day - newest > allowed_gap:
                break
            newest = day if newest is None else max(day, newest)
        if newest is not None:
            last_valid[today] = newest
    return [{day for day in file.rows if day > last_valid[file.arrived]} for file in files]


def _far_before_the_rest(rows: Mapping[int, int], gap: int) -> set[int]:
    """The days of brief runs that lie more than `gap` days before the run with the most rows."""
    runs = [[day for day in rows if first <= day <= last] for first, last in union(((day, day) for day in rows), gap)]
    if len(runs) < 2:
        return set()
    main = max(range(len(runs)), key=lambda run: sum(rows[day] for day in runs[run]))
    return {day for run in runs[:main] if len(run) <= BRIEF_DAYS for day in run}
