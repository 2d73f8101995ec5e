"""What one piece of a large file tells the next."""

import time
from dataclasses import dataclass, field

import numpy as np

from forewarn_edge.grid import Ints


@dataclass
class FileContext:
    """How a file spells its dates and numbers, as far as it has been read."""

    arrived: int = field(default_factory=time.time_ns)
    date_order: str | None = None
    """The order of day, month and year, such as `dmy`, once a date has shown it."""
    time_format: str | None = None
    """The format that reads all the times of the piece that showed the order, if one does."""
    decimal: str | None = None
    machines: dict[str, list[str]] = field(default_factory=dict)
    """The values in each column that names a machine."""
    has_rows: bool = False
    """Whether anything but empty rows and units stands below the header."""
    is_wide: bool = False
    """Whether each time has one row."""
    has_more: bool = False
    """Whether another piece follows the one being read."""
    repeated_hour: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """The wall-clock times at the end of the last piece, if they lie in the hour that comes twice in autumn."""
