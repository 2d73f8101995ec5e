"""The last rows of one machine, and the row that is being filled."""

import io
import math

import numpy as np

from forewarn_edge.grid import FAR_FUTURE, step_of


class RecentRows:
    """Rows on the grid, with a line of `values` for each sensor. The arrays have room beyond `length`."""

    def __init__(self) -> None:
        self.lines: dict[str, int] = {}
        self.steps, self.values, self.length = np.empty(0, np.int64), np.empty((0, 0), np.float32), 0
        self.last_step = -FAR_FUTURE
        self.open_row: list[float] = []

    def line(self, key: str) -> int:
        """The line of a sensor. A new one is missing in all rows so far."""
        if key not in self.lines:
            self.lines[key] = len(self.lines)
            self.open_row.append(math.nan)
            self.values = np.pad(self.values, ((0, 1), (0, 0)), constant_values=np.nan)
        return self.lines[key]

    def blank_open_row(self) -> None:
        """Make every sensor missing in the open row."""
        self.open_row = [math.nan] * len(self.open_row)

    def append(self, step: int, keep: int) -> None:
        """Add a copy of the open row. Of the earlier rows, at least the last `keep` stay."""
        if self.length == len(self.steps):
            kept = slice(max(0, self.length - keep), self.length)
            self.length = kept.stop - kept.start
            self.steps = np.pad(self.steps[kept], (0, keep))
            self.values = np.pad(self.values[:, kept], ((0, 0), (0, keep)))
        self.steps[self.length], self.values[:, self.length] = step, self.open_row
        self.length, self.last_step = self.length + 1, step

    def drop_from(self, time_ns: int, every: int) -> None:
        """Forget the rows from a time on."""
        self.length = int(self.steps[: self.length].searchsorted(step_of(time_ns, every)))
        self.last_step = int(self.steps[self.length - 1]) if self.length else -FAR_FUTURE

    def save(self, keep: int, every: int) -> bytes:
        """The last rows, as the bytes of an `.npz` file."""
        last = slice(max(0, self.length - keep), self.length)
        state = {"format": 1, "every": every, "keys": list(self.lines), "row": self.open_row}
        np.savez(content := io.BytesIO(), steps=self.steps[last], values=self.values[:, last], **state)  # type: ignore[arg-type]
        return content.getvalue()

    def restore(self, content: bytes, every: int) -> None:
        """Go on from saved rows, if they are on the same grid."""
        state = np.load(io.BytesIO(content))
        if (state["format"], state["every"]) == (1, every) and len(state["steps"]):
            self.steps, self.values, self.open_row = state["steps"], state["values"], state["row"].tolist()
            self.lines = {key: line for line, key in enumerate(state["keys"].tolist())}
            self.length, self.last_step = len(self.steps), int(self.steps[-1])
