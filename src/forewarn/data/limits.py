"""The limits on input. Each is far above real use."""

from forewarn.errors import BadFile, ForewarnError

FILE_BYTES = 2 * 1024**3
"""The largest file, packed or unpacked."""
SENSORS = 2_000
PIECE_BYTES = 32 * 1024**2
"""A larger file is read in pieces of this size, so memory does not grow with the file."""
CELLS_AT_ONCE = 8_000_000
"""The most values, rows times columns, that are put on the grid or merged in one go."""
TRAINING_CELLS = 250_000_000
"""The most values that a model is given. A longer history is sampled."""
THINNED_CELLS = 140_000_000
"""The most values that drift is judged on, and sensors are graded by. More rows than that are thinned."""
PIECE_CELLS = 100_000_000
"""The most values that `score` and `export` hold at once."""
ROW_CELLS = 20
"""A row's time, labels and scores take as much memory as so many sensors."""
LOADED_ROWS = 100_000_000
LOADED_CELLS = 2_000_000_000


def check_size(size: int) -> None:
    """Refuse a file of so many bytes, if it is too large."""
    if size > FILE_BYTES:
        raise BadFile(f"it holds more than the limit of {FILE_BYTES / 1024**3:g} GB. Split it, by day or month.")


def check_sensors(count: int) -> None:
    """Refuse a file with so many columns or sensors, if they are too many."""
    if count > SENSORS:
        raise BadFile(f"it has {count:,} columns or sensors, and the limit is {SENSORS:,}. Export fewer.")


def check_loadable(rows: int, sensors: int) -> None:
    """Refuse to load a table that is too large, before any memory is taken for it."""
    if rows > LOADED_ROWS:
        raise ForewarnError(
            f"{rows:,} rows are over the limit of {LOADED_ROWS:,}. "
            "Raise `every`. For change-only files, a shorter `stale_after` also makes fewer rows."
        )
    if rows * sensors > LOADED_CELLS:
        raise ForewarnError(
            f"{rows:,} rows of {sensors} sensors are over the limit of {LOADED_CELLS:,} values. "
            "Raise `every`, or `ignore` some sensors."
        )
