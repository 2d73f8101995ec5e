"""What is deleted from `reports/`."""

import os
import time

from forewarn.pipeline.steps import prune
from forewarn.results import RunState
from plants import make_plant


def test_an_old_timeline_is_deleted_unless_a_report_that_stays_shows_it(tmp_path):
    plant = make_plant(tmp_path, {"m": {"source": {"url": "*.csv"}}}, keep="30d")
    timelines = {f"timelines/m/{name}.png": age for name, age in [("unused", 90), ("shown", 50), ("new", 5)]}
    for name, days in (timelines | {"2026-01-01-old": 60, "2026-02-01-kept": 20}).items():
        (path := plant.reports / name).parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        os.utime(path, (time.time() - days * 86_400,) * 2)
    prune.run(plant, RunState(), "")
    assert {path.stem for path in plant.reports.glob("timelines/m/*")} == {"shown", "new"}
