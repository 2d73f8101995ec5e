import numpy as np
import pandas as pd
import pytest

from forewarn.simulate.compressor import MINUTES_A_DAY, FouledCooler, WornBearing, compressor
from plants import simulated


@pytest.mark.parametrize("kind", [FouledCooler, WornBearing])
def test_a_fault_begins_at_its_start_and_shows_in_its_sensors_but_mostly_within_their_range(kind):
    healthy, faulty = simulated(5), compressor(5, faults=[kind(start_day=1)])
    pd.testing.assert_frame_equal(faulty[:MINUTES_A_DAY], healthy[:MINUTES_A_DAY], check_exact=True)
    healthy, faulty = (table[MINUTES_A_DAY:].drop(columns="timestamp") for table in (healthy, faulty))
    shift = ((faulty - healthy).mean() / healthy.std()).abs()
    assert set(shift.nlargest(len(kind.sensors)).index) == set(kind.sensors)
    assert shift[["IGV", "BOV", "air_demand", "cooling_water_in", "stage2_vibration"]].max() == 0
    assert ((faulty >= healthy.min()) & (faulty <= healthy.max())).mean().min() > 0.5


def test_a_fault_creeps_evenly_to_its_full_size():
    size = WornBearing(start_day=2, creep_days=60, severity=0.5).size(70 * MINUTES_A_DAY)
    np.testing.assert_allclose(size[np.array([1, 2, 32, 62, 69]) * MINUTES_A_DAY], [0, 0, 0.25, 0.5, 0.5], atol=1e-4)


@pytest.mark.parametrize("keys", [{"severity": 1}, {"severity": -0.1}, {"creep_days": -1}])
def test_an_impossible_fault_is_refused(keys):
    with pytest.raises(ValueError, match=next(iter(keys))):
        FouledCooler(start_day=0, **keys)
