"""The same dirty records give the same rows at the plant and on a device."""

import csv
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from forewarn.export.bundle import input_schema_of
from forewarn_edge.stream.buffer import StreamBuffer
from plants import exported, intake, make_plant

CELLS = {
    "Motor Amps": ["61.5", "62", "63.25", "60", "", "-9999", "n/a", "555"],
    "pressure": ["7.1 bar", "7.2 bar", "6.9 bar", "7.0 bar", "7100 mbar", "99 bar", "Bad"],
    "valve": ["open", "closed", "Open", "CLOSED", ""],
    "flow": ["1.5", "2.5", "3", "4", "-1", "1e38"],
}
SENSORS = {"current": {"aliases": ["Motor Amps"], "missing": [555]}, "pressure": {"min": 0, "max": 12}}
DETECTORS = {"d": {"kind": "blow_off", "bov": "flow", "igv": "valve"}}


def records(layout):
    """Two units' records, several a minute, with a gap. The first cells of each list are sound, and come first."""
    random = np.random.default_rng(0)
    seconds = np.cumsum(random.integers(1, 70, 600) + 3000 * (np.arange(600) == 300))
    for place, second in enumerate(seconds):
        cells = {name: each[random.integers(len(each)) if place > 20 else 0] for name, each in CELLS.items()}
        head = {"timestamp": (pd.Timestamp("2026-03-01") + pd.Timedelta(seconds=second)).isoformat()}
        head |= {"unit": random.choice(["01", "1", "2"]), "ok": random.choice(["Y", "Y", "Y", "N"])}
        if layout == "wide":
            yield head | cells
        else:
            yield from (head | {"name": name, "value": cell} for name, cell in cells.items() if random.random() < 0.5)


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    folder, machines = tmp_path_factory.mktemp("plant"), {}
    for layout in ("wide", "long"):
        pd.DataFrame(records(layout)).to_csv(folder / f"{layout}.csv", index=False)
        source = {"url": f"{layout}.csv", "layout": layout, "where": {"unit": 1}, "quality": {"ok": ["Y"]}}
        machines[layout] = {"source": source | {"missing": [-1]}, "sensors": SENSORS, "detectors": DETECTORS}
    plant = make_plant(folder, machines, timezone="Europe/Berlin")
    assert not intake(plant).failures
    return plant


@pytest.mark.parametrize("layout", ["wide", "long"])
def test_a_device_makes_the_plants_rows(plant, layout):
    table, counts = exported(plant, layout).drop(columns=f"label:{layout}.d"), Counter()
    buffer = StreamBuffer(input_schema_of(plant.config.model(f"{layout}.d")), 0, counts, live=False)
    with (plant.root / f"{layout}.csv").open() as file:
        for record in csv.DictReader(file):
            buffer.offer(record)
            buffer.advance()
    buffer.advance(final=True)
    rows = buffer.rows(table.columns)
    assert sorted(table) == ["current", "flow", "pressure", "valve"] and counts["other_machine"] > 100
    assert rows.times.tolist() == table.index.as_unit("ns").asi8.tolist()
    for name in table:
        np.testing.assert_array_equal(rows.sensors[name], table[name].to_numpy("float32"), err_msg=name)
        assert 0 < table[name].isna().mean() < 0.8
