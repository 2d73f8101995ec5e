"""Looking ahead on the grid."""

import numpy as np

from forewarn_edge.grid import Flags, Floats, Ints


def count_ahead(flags: Flags, horizon: int) -> Ints:
    """For each row, how many of the next `horizon` rows are flagged."""
    total = np.cumsum(np.pad(flags, (0, horizon)))
    return total[horizon:] - total[: len(flags)]


def where_known(positive: Flags, steps: Ints, horizon: int, known: Flags | None = None) -> Floats:
    """Labels, with NaN wherever one of the next `horizon` steps has no row, or no known value."""
    whole = np.zeros(len(steps), bool)
    whole[:-horizon] = steps[horizon:] - steps[:-horizon] == horizon
    if known is not None:
        whole &= count_ahead(known, horizon) == horizon
    return np.where(whole, positive, np.float32(np.nan))
