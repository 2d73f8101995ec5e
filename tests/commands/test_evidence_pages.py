"""The pages of a model's scores and a machine's sensors show what the night and the command line do."""

from urllib.parse import parse_qsl

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forewarn.commands.evidence_pages import event_page_context, warning_page_context
from forewarn.commands.page_contexts import model_page_context, plant_page_context
from forewarn.commands.score import score
from forewarn.commands.scores_page import scores_page_context
from forewarn.commands.sensor_page import data_period, sensor_page_context
from forewarn.data.store.scan import Scan
from forewarn.errors import ForewarnError, UsageError
from forewarn.reporting.rendering import render
from forewarn.simulate.cylinders import cylinders
from forewarn.simulate.exports import write_daily
from forewarn.stores import history_of, open_snapshot
from forewarn.times import DAY, parse_time
from plants import MINUTE, compressor_machine, make_plant, night, simulated

MODEL = "c1.leak"


def pump():
    """Twelve days. It runs 3 degrees too hot in the last two, and stands for some hours between them."""
    random, row = np.random.default_rng(0), np.arange(12 * 288)
    load = (50 + 10 * np.sin(row / 20) + random.normal(0, 2, len(row))) * (abs(row - 11 * 288) > 30)
    flow, power, heat = np.array([[2], [3], [0.8]]) * load + random.normal(0, 0.2, (3, len(row)))
    sensors = {"load": load, "flow": flow, "power": power, "heat": 20 + heat + 3 * (row > 10 * 288)}
    return pd.DataFrame({"timestamp": pd.date_range("2026-03-02", periods=len(row), freq="5min"), **sensors})


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    """A compressor with a champion and a challenger, a press that leaks, a pump, and a tank that logs changes."""
    folder, random = tmp_path_factory.mktemp("plant"), np.random.default_rng(0)
    write_daily(simulated(11)[: 9 * 1440], folder / "c1")
    write_daily(cylinders(1, 40, states={"normal": (0, 0), "worn": (35, 0)}), folder / "press", ".parquet")
    shift = cylinders(1, 15, seed=1, start="2026-04-02 08:00", states={"": (0, 0), "leaking": (35, 0)})
    write_daily(shift.drop(columns="leak"), folder / "press", ".parquet")
    times = pd.Timestamp("2026-03-02") + pd.to_timedelta(np.cumsum(random.geometric(0.2, 900) ** 2 // 9 + 1), "min")
    names = random.choice(["level", "heat", "rare"], 900, p=[0.6, 0.395, 0.005])
    pd.DataFrame({"timestamp": times, "name": names, "value": random.random(900)}).to_csv(folder / "t.csv", index=False)
    pump()[: 9 * 288].to_csv(folder / "pump-1.csv", index=False)
    seals = {"kind": "cycle_leak", "flow": "flow", "label": "leak", "cycle": "cycle", "candidates": ["pieces_lda"]}
    machines = {
        "c1": compressor_machine("c1/*"),
        "press": {"source": {"url": "press/*"}, "every": "10ms", "detectors": {"seals": seals}},
        "pump": {
            "source": {"url": "pump-*"},
            "every": "5min",
            "running_when": {"sensor": "load", "above": 1},
            "detectors": {"health": {"kind": "anomaly"}},
        },
        "tank": {"source": {"url": "t.csv", "layout": "long"}},
    }
    night(plant := make_plant(folder, machines, timezone="Europe/Berlin"))
    write_daily(simulated(11)[9 * 1440 :], folder / "c1")
    pump()[9 * 288 :].to_csv(folder / "pump-2.csv", index=False)
    assert night(plant)["models"][MODEL]["decision"] == "kept"
    return plant


def html(plant, template, context):
    return render(template, config=plant.config, zone=plant.config.zone, may_edit=True, **context)


def test_the_nights_warnings_open_with_the_same_scores_and_sensors(plant):
    page, scores = model_page_context(plant, MODEL), score(plant, MODEL).to_pandas()
    scores.index = scores["timestamp"].dt.tz_convert(plant.config.zone).dt.strftime("%Y-%m-%dT%H:%M:%S")
    assert len(page["warnings"]) > 4
    for warning, _ in page["warnings"][::4]:
        from_within = warning_page_context(plant, MODEL, 1, warning.end)
        assert (from_within["time"], from_within["drivers"]) == (warning.start, warning.sensors)
        view = warning_page_context(plant, MODEL, page["warned_by"], warning.start)
        assert (view["drivers"], view["lasted"]) == (warning.sensors, warning.end - warning.start + MINUTE)
        assert [panel.title for panel in view["panels"][1:]][: len(warning.sensors)] == warning.sensors
        line = view["panels"][0].traces[0]
        drawn = pd.Series(line["y"], line["x"], float).dropna()
        np.testing.assert_allclose(drawn, scores["probability"][drawn.index], atol=1e-5)
        assert "Acted on" in html(plant, "evidence.html", view)


def test_both_versions_are_counted_on_the_rows_that_neither_learned_from_as_the_gate_counts_them(plant):
    page, gate = scores_page_context(plant, MODEL, "2026-03-02", "2026-04-01"), history_of(plant, MODEL).last_night
    champion, challenger = page["versions"]
    assert page["counted_after"] == challenger["outcomes"].evidence.learned_until
    for role, totals in page["totals"].items():
        assert (totals["Events"], totals["Events"] - totals["Missed"]) == (
            gate.metrics[role].events,
            gate.metrics[role].caught,
        )
    assert not scores_page_context(plant, MODEL, "2026-03-03", "2026-03-04")["totals"]
    missed = event_page_context(plant, MODEL, 1, champion["missed"][0][0])
    assert "Missed event at" in html(plant, "evidence.html", missed) and missed["sentence"] == champion["missed"][0][1]


def test_an_anomalys_item_leads_to_one_warning_through_a_stop_with_what_was_expected(plant):
    context = plant_page_context(plant)
    (item,) = [each for each in context["status"].items if each.kind == "anomaly"]
    query = {name: int(value) for name, value in parse_qsl(context["warning_queries"][item.id][1:])}
    view = warning_page_context(plant, "pump.health", query["version"], query["at"])
    assert view["lasted"] > DAY and "still on" in view["sentence"] and view["drivers"][0] == "heat"
    _, heat, difference, *_ = view["panels"]
    assert {"reading", "expected"} <= {trace.get("name") for trace in heat.traces} and heat.y_axis["range"][0] > 30
    assert np.nanmedian(np.array(difference.traces[0]["y"][-100:], float)) == pytest.approx(3, abs=0.5)
    assert "was expected" in html(plant, "evidence.html", view)
    assert "robability" not in html(plant, "model.html", model_page_context(plant, "pump.health") | {"mlflow": None})
    assert len(scores_page_context(plant, "pump.health")["versions"][0]["warnings"]) == 1


def test_a_leak_is_an_open_item_on_its_models_page_and_a_warning_that_names_its_class(plant):
    assert [item.kind for item in model_page_context(plant, "press.seals")["open_items"]] == ["leak"]
    page = scores_page_context(plant, "press.seals")
    ((start, _, sentence, named, _),) = page["versions"][0]["warnings"]
    assert named == "worn" and "still on" in sentence and not page["versions"][0]["outcomes"].evidence.events
    assert "taken for <code>worn" in html(plant, "evidence.html", warning_page_context(plant, "press.seals", 1, start))


def test_the_overview_lists_troubled_machines_first_and_says_when_no_night_will_come(plant):
    context = plant_page_context(plant, is_paused=True)
    troubled = [bool(machine["open_items"]) for machine in context["machines"].values()]
    assert troubled == sorted(troubled, reverse=True) and "press" in list(context["machines"])[: sum(troubled)]
    assert "No night is scheduled" in html(plant, "plant.html", context | {"dag_id": "dag"})


def test_a_link_or_a_period_that_leads_nowhere_is_explained(plant):
    quiet = parse_time("2026-03-02T00:30", plant.config.zone)
    for page, arguments, message in [
        (warning_page_context, (MODEL, 1, quiet), "gives no warning at that time"),
        (warning_page_context, (MODEL, 1, 0), "no rows at that time"),
        (event_page_context, (MODEL, 1, quiet), "No event of"),
        (event_page_context, (MODEL, 99, quiet), "does not have it"),
        (scores_page_context, ("press.seals", "2026-04-01", "2026-04-03"), "Choose a shorter one"),
    ]:
        with pytest.raises(ForewarnError, match=message):
            page(plant, *arguments)
    with pytest.raises(UsageError, match="c1"):
        sensor_page_context(plant, "c2")
    assert "no rows in this period" in html(plant, "scores.html", scores_page_context(plant, MODEL, "2020-01-01"))
    assert "no rows in this period" in html(plant, "sensors.html", sensor_page_context(plant, "c1", "2030-01-01"))
    assert sensor_page_context(plant, "c1", sensors=["gone"])["panels"][0].note == "no readings in this period"


@settings(max_examples=20)
@given(machine=st.sampled_from(["tank", "tank", "c1"]), start=st.floats(0, 0.99), length=st.integers(MINUTE, 2 * DAY))
def test_a_scan_gives_the_snapshots_rows(plant, machine, start, length):
    whole, snapshot = data_period(plant, machine), open_snapshot(plant)
    start = whole.start + int(start * whole.length)
    scan, wanted = Scan(snapshot, machine, start, start + length), snapshot.rows(machine, dtype=np.float64)
    wanted = wanted[slice(*(wanted.steps * wanted.every).searchsorted([start, start + length]))]
    parts = list(scan.read(sensors := list(scan.fields)[:3]))
    assert [step for part in parts for step in part.steps] == wanted.steps.tolist()
    for name in sensors:
        found = [each for part in parts for each in part.sensors.get(name, [np.nan] * len(part))]
        np.testing.assert_array_equal(found, wanted.sensors[name])
