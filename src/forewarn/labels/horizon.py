"""Looking ahead on the grid."""

import numpy as np

from forewarn_edge.grid import Floats, Ints, Mask


def count_ahead(flags: Mask, horizon: int) -> Ints:
    """For each row, how many of the next `horizon` rows are flagged."""
    total = np.cumsum(np.pad(flags, (0, horizon)))
    return total[horizon:] - total[: len(flags)]


def where_known(positive: Mask, steps: Ints, horizon: int, known: Mask | None = None) -> Floats:
    """Labels, with NaN wherever one of the next `horizon` steps has no row, or no known value."""
    whole = np.zeros(len(steps), bool)
    whole[:-horizon] = steps[horizon:] - steps[:-horizon] == horizon
    if known is not None:
        whole &= count_ahead(known, horizon) == horizon
    return np.where(whole, positive, np.float32(np.nan))
