"""The plant page's overview, filled in and rendered, without Airflow's login and the browser.

One simulated compressor runs two real nights. Its state is then copied to every machine, with a year of history each
and an open item on every tenth. A first view parses the config and reads every history.
"""

from benchmarks.measure import as_long, timed
from benchmarks.real import COMPRESSOR, plant_with
from forewarn.commands.page_contexts import open_plant, plant_page_context
from forewarn.pipeline.runner import run_night
from forewarn.reporting.rendering import render
from forewarn.reporting.state import ReportState
from forewarn.simulate.compressor import MINUTES_A_DAY, compressor
from forewarn.simulate.exports import write_daily
from forewarn.stores import history_of

MACHINE = COMPRESSOR | {"detectors": {"leak": {"kind": "blow_off", "candidates": ["trees"]}}}


def run():
    real, table = plant_with({"c": MACHINE}), compressor(11)
    table.loc[table.index[-900:], "oil_pressure"] = 2.1
    for days in (10, 11):
        write_daily(table[: days * MINUTES_A_DAY], real.root / "exports")
        assert not run_night(real).failures
    overview(real.root)  # compiles the templates
    (few_first, few), (many_first, many) = (costs(copies_of(real, count)) for count in (20, 200))
    yield as_long("the first view of 200 machines", many_first, few_first, "of 20", 12)
    yield as_long("a later view", many, few, "of 20", 12)


def costs(folder):
    return [timed(lambda: overview(folder), repeats)[0] for repeats in (1, 5)]


def overview(folder):
    plant = open_plant(folder)
    context = plant_page_context(plant)
    return render("plant.html", config=plant.config, zone=plant.config.zone, may_edit=True, dag_id="", **context)


def copies_of(real, count):
    names = [f"c{number}" for number in range(count)]
    plant = plant_with(dict.fromkeys(names), defaults=MACHINE | {"source": {"url": "exports/{machine}/*"}})
    (plant.repository / "history").mkdir(parents=True)
    (plant.repository / "drift").mkdir()
    first, later = history_of(real, "c.leak").entries.lines
    for name in names:
        (plant.repository / f"history/{name}.leak.jsonl").write_bytes(b"\n".join([first, *[later] * 364, b""]))
        (plant.repository / f"drift/{name}.json").write_bytes((real.repository / "drift/c.json").read_bytes())
    state = ReportState.of(real)
    state.machines = dict.fromkeys(names, state.machine("c"))
    state.items = [state.items[0].model_copy(update={"id": name, "machine": name}) for name in names[::10]]
    state.save(ReportState.path(plant))
    return plant.root
