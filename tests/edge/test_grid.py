"""The time grid."""

import numpy as np
import pytest

from plants import plain_rows


@pytest.mark.parametrize("seed", range(20))
def test_a_missing_reading_is_filled_by_the_last_one_until_that_is_stale(seed):
    random = np.random.default_rng(seed)
    steps, values = random.choice([1, 1, 1, 4, 12], 60).cumsum(), random.normal(size=60)
    values[random.random(60) < random.random()] = np.nan
    rows = plain_rows(steps, x=values)
    fresh = [values[(steps <= step) & (steps >= step - rows.stale_after) & ~np.isnan(values)] for step in steps]
    np.testing.assert_array_equal(rows.held("x"), np.float32([each[-1] if len(each) else np.nan for each in fresh]))
