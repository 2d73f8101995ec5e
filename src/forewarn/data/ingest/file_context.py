"""What one piece of a large file tells the next."""

from dataclasses import dataclass, field

import numpy as np

from forewarn_edge.grid import Ints


@dataclass
class FileContext:
    """How a file spells its dates and numbers, as far as it has been read."""

    day_first: bool | None = None
    decimal: str | None = None
    machines: dict[str, list[str]] = field(default_factory=dict)
    """The values in each column that names a machine."""
    has_rows: bool = False
    """Whether anything but empty rows and units stands below the header."""
    is_wide: bool = False
    """Whether each time has one row."""
    has_more: bool = False
    """Whether another piece follows the one being read."""
    is_looking_ahead: bool = False
    """Whether this piece is read only to settle an ambiguity in an earlier one."""
    repeated_hour: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """The wall-clock times at the end of the last piece, if they lie in the hour that comes twice in autumn."""
