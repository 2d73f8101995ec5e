"""A time limit for the cells of a comparison table."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass
class TimeBudget:
    """Runs each cell of a table while there is time. A cell that cannot run gets a footnote that says why."""

    deadline: float
    on_cell: Callable[[str], None]
    footnotes: list[str] = field(default_factory=list)

    def cell(self, name: str, work: Callable[[], str]) -> str:
        """The text that `work` returns, or the mark of a footnote."""
        return self.cells(name, lambda: [work()])[0]

    def cells(self, name: str, work: Callable[[], list[str]]) -> list[str]:
        """As `cell`, for work that fills several."""
        self.on_cell(name)
        try:
            if time.monotonic() > self.deadline:
                raise TimeoutError("The time budget ran out. Raise --budget.")
            with warnings.catch_warnings(action="ignore"):
                return work()
        except (ValueError, RuntimeError, TimeoutError) as error:
            if str(error) not in self.footnotes:
                self.footnotes.append(str(error))
            return [f"({self.footnotes.index(str(error)) + 1})"]
