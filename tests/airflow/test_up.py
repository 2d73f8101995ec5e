"""A newcomer's way from `forewarn up` to a champion, and then the plant page, in Chromium."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from playwright.sync_api import expect, sync_playwright

from forewarn.commands.backtest import backtest
from forewarn.commands.status import status
from forewarn.detectors.protocol import kind_of
from forewarn.evaluation.decision import STRATEGIES, ReplayedNight
from forewarn.release.channel import versions_in
from forewarn.simulate.exports import write_daily
from forewarn.stores import channel_of, history_of, open_snapshot
from plants import compressor_machine, forewarn, free_port, make_plant, simulated, wait_for

MODEL, HOSTILE = "c1.leak", "<script>alert(1)</script>"
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, (port, mlflow_port) = tmp_path_factory.mktemp("plant"), (free_port(), free_port())
    table = simulated(11).rename(columns={"system_pressure": HOSTILE, "air_demand": "=1+1"})
    write_daily(table, folder / "exports")
    (folder / "exports/notes.csv").write_text("no table")
    plant = make_plant(folder, {"c1": compressor_machine(candidates=["aldnet", "trees"])}, schedule="0 2 29 2 *")
    command = [sys.executable, "-u", "-m", "forewarn", "up", "--port", str(port), "--mlflow-port", str(mlflow_port)]
    environment = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
    with (
        subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as up,
        sync_playwright() as playwright,
    ):
        try:
            assert any("Ctrl-C" in line for line in up.stdout)
            flags = [
                "--disable-background-networking",
                "--disable-component-update",
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            ]
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
            yield SimpleNamespace(
                plant=plant,
                browser=browser,
                port=port,
                url=f"http://127.0.0.1:{port}",
                mlflow=f"http://127.0.0.1:{mlflow_port}",
            )
            browser.close()
        finally:
            up.send_signal(signal.SIGINT)
    for stopped in (port, mlflow_port):
        socket.create_server(("127.0.0.1", stopped)).close()


def sign_in(site, page, user):
    page.locator("[name=username]").fill(user)
    page.locator("[name=password]").fill(json.loads((site.plant.store / "airflow/passwords.json").read_text())[user])
    page.get_by_role("button", name="Sign in").click()


def logged_in(site, user):
    page = site.browser.new_context(viewport={"width": 1300, "height": 1000}).new_page()
    page.on("dialog", lambda dialog: pytest.fail("a sensor's name was run as a script"))
    page.goto(site.url)
    sign_in(site, page, user)
    page.get_by_role("link", name="Dags").first.wait_for()
    return page


@pytest.fixture(scope="module")
def admin(site):
    """Has triggered a night in Airflow's UI, and seen it succeed."""
    page, dag = logged_in(site, "admin"), f"{site.url}/api/v2/dags/forewarn_nightly"
    wait_for(lambda: page.request.get(dag).ok)
    page.goto(f"{site.url}/dags/forewarn_nightly")
    page.get_by_role("button", name="Trigger").first.click()
    page.get_by_role("dialog").get_by_role("button", name="Trigger").click()
    wait_for(
        lambda: [run for run in page.request.get(f"{dag}/dagRuns").json()["dag_runs"] if run["end_date"]], seconds=300
    )
    page.goto(f"{site.url}/dags/forewarn_nightly/runs")
    expect(page.get_by_role("cell", name="Success").first).to_be_visible()
    return page


def test_the_champion_is_in_mlflow_with_its_card(site, admin):
    champion = history_of(site.plant, MODEL).champion
    admin.goto(f"{site.url}/forewarn/models/{MODEL}")
    admin.get_by_role("link", name=f"{champion} in MLflow").first.click()
    expect(admin.get_by_text("It warns of a blow-off up to 5 min ahead")).to_be_visible()
    expect(admin.get_by_text("champion").first).to_be_visible()


def test_an_admin_reviews_approves_rolls_back_and_marks_a_warning(site, admin):
    first = history_of(site.plant, MODEL).champion
    forewarn("promote", MODEL, 3 - first, cwd=site.plant.root)
    admin.goto(site.url)
    with admin.expect_popup() as tab:
        admin.get_by_role("link", name="Forewarn", exact=True).click()
    page = tab.value
    page.get_by_role("link", name=MODEL).click()
    old_tab = page.context.new_page()
    old_tab.goto(page.url)
    page.get_by_label("Why").last.fill("<b>Better.</b>")
    page.get_by_role("button", name=f"Approve version {first}").click()
    expect(page.locator("#champion")).to_have_text(f"Version {first} is the champion.")
    expect(page.get_by_text("<b>Better.</b>").first).to_be_visible()
    page.get_by_role("button", name=f"Roll back to version {3 - first}").click()
    expect(page.locator("#champion")).to_have_text(f"Version {3 - first} is the champion.")
    expect(page.locator("#paused")).to_be_visible()
    old_tab.get_by_role("button", name=f"Approve version {first}").click()
    expect(old_tab.get_by_text("has changed since that page was shown")).to_be_visible()
    old_tab.get_by_role("link", name="See how things stand now").click()
    expect(old_tab.get_by_role("button", name=f"Overrule and release version {first}")).to_be_visible()
    assert [(entry.actor, entry.action) for entry in history_of(site.plant, MODEL).entries[-2:]] == [
        ("admin", "promote"),
        ("admin", "rollback"),
    ]
    expect(page.locator(".warning", has_text=HOSTILE).first).to_be_visible()
    page.set_viewport_size({"width": 375, "height": 800})
    assert page.evaluate("[...document.querySelectorAll('button')].every(b => b.getBoundingClientRect().right <= 375)")
    page.get_by_role("button", name="Acted on").first.click()
    expect(page.locator(".tag.acted")).to_be_visible()
    assert ",acted,c1.leak,admin" in (site.plant.root / "feedback/c1.csv").read_text()


def drawn(page):
    """The page's charts once Plotly has drawn them: their titles, traces and ranges."""
    page.wait_for_load_state("load")
    expect(page.locator(".chart:not(:has(.main-svg))")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    return page.locator("figure").evaluate_all("""figures => figures.map(figure => {
        const {data, layout} = figure.querySelector(".chart");
        return {title: figure.querySelector("b").textContent, traces: data.map(t => t.name), range: layout.xaxis.range};
    })""")


@pytest.fixture
def reader(site, admin):
    """A new tab, in which no script may fail, be blocked, or ask another host."""
    page, faults = admin.context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith((site.url, "data:")) or faults.append(request.url))
    yield page
    page.close()
    assert not faults


def test_on_a_phone_a_warning_leads_to_its_evidence_and_to_both_versions_scores(site, reader):
    reader.set_viewport_size({"width": 375, "height": 800})
    reader.goto(f"{site.url}/forewarn/models/{MODEL}")
    assert {"champion", "promoted", "rolled back or withdrawn"} <= set(drawn(reader)[0]["traces"])
    reader.locator(".warning", has_text=HOSTILE).first.get_by_role("link").click()
    expect(reader.locator("#outcome")).to_contain_text(re.compile("blow-off|event"))
    score, *sensors = drawn(reader)
    assert {"probability", "warning"} <= set(score["traces"]) and HOSTILE in [each["title"] for each in sensors]
    assert all(each["range"] == score["range"] for each in sensors)
    reader.get_by_role("link", name="Scores before and after").click()
    champion, challenger = drawn(reader)
    assert "challenger" in challenger["title"] and champion["range"] == challenger["range"]
    reader.get_by_role("link", name="All", exact=True).click()
    reader.locator(".entry:has(.missed) a").first.click()
    expect(reader.get_by_role("heading")).to_contain_text("Missed event at")
    assert "missed" in drawn(reader)[0]["traces"]


def test_a_machines_sensors_are_chosen_and_zoomed_and_a_wrong_period_is_explained(site, reader):
    reader.goto(f"{site.url}/forewarn/machines/c1?sensor=IGV")
    reader.get_by_text("1 of 29 sensors").click()
    reader.get_by_label(HOSTILE).check()
    reader.get_by_role("button", name="Show").click()
    week = drawn(reader)
    assert [each["title"] for each in week] == ["IGV", HOSTILE]
    box = reader.locator(".chart").first.bounding_box()
    with reader.expect_navigation():
        reader.mouse.move(box["x"] + 300, box["y"] + 50)
        reader.mouse.down()
        reader.mouse.move(box["x"] + 400, box["y"] + 50, steps=3)
        reader.mouse.up()
    _, closer = drawn(reader)
    assert week[0]["range"][0] < closer["range"][0] < closer["range"][1] < week[0]["range"][1]
    reader.get_by_label("From").fill("2030-01-01T00:00")
    reader.get_by_role("button", name="Show").click()
    expect(reader.get_by_text("must end after it begins")).to_be_visible()


def test_the_backtest_of_one_night_opens_from_the_models_page(site, reader):
    model, snapshot = site.plant.config.model(MODEL), open_snapshot(site.plant)
    night = ReplayedNight(0, "promoted", "Good.", 9, dict.fromkeys(STRATEGIES, 8), dict.fromkeys(STRATEGIES, 1))
    with patch.object(type(kind_of(model, snapshot)), "backtest", return_value=[night]):
        backtest(site.plant, model, snapshot, 1, print)
    reader.goto(f"{site.url}/forewarn/models/{MODEL}")
    reader.get_by_role("link", name="The last backtest").click()
    expect(reader.locator("#verdict")).to_contain_text("Both strategies ran the same model")
    expect(reader.get_by_role("cell", name="8 of 9")).to_be_visible()
    expect(reader.get_by_role("img")).not_to_have_js_property("naturalWidth", 0)


def test_a_champion_is_withdrawn_and_brought_back(site, reader):
    champion = history_of(site.plant, MODEL).champion
    reader.goto(f"{site.url}/forewarn/models/{MODEL}")
    reader.get_by_role("button", name=f"Withdraw version {champion}").click()
    expect(reader.locator("#champion")).to_have_text("There is no champion.")
    assert MODEL not in versions_in(channel_of(site.plant).latest())
    reader.locator("form", has_text="Bring back").get_by_label("Why").fill("In error.")
    reader.get_by_role("button", name="Bring back").click()
    expect(reader.locator("#champion")).to_have_text(f"Version {champion} is the champion.")


def test_a_bookmark_leads_through_the_login(site, admin):
    page = site.browser.new_context().new_page()
    page.goto(f"{site.url}/forewarn/models/{MODEL}")
    sign_in(site, page, "viewer")
    expect(page.locator("#champion")).to_be_visible()


def test_the_reports_open_offline_and_keep_names_as_text(site, admin):
    admin.goto(f"{site.url}/forewarn/")
    admin.get_by_role("link", name="The report of").click()
    expect(admin.get_by_role("cell", name=HOSTILE).first).to_be_visible()
    assert admin.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    admin.get_by_role("link", name="Drift, sensor by sensor").click()
    expect(admin.get_by_text("oil_pressure").first).to_be_visible()
    assert admin.request.get(f"{site.url}/forewarn/reports/..%2Fforewarn.yaml").status == 404


def test_an_open_item_is_in_the_tasks_logs_and_on_the_page_where_an_admin_acknowledges_it(site, admin):
    (item,) = status(site.plant).items
    for task, expected in [("validate", "Problem: c1: exports/notes.csv"), ("email", f"Open item: [{item.id}]")]:
        (log,) = site.plant.store.glob(f"airflow/logs/*/*/task_id={task}/**/*.log")
        assert expected in log.read_text()
    admin.goto(f"{site.url}/forewarn/")
    expect(admin.get_by_role("heading", name="Action needed")).to_be_visible()
    expect(admin.locator("#next-night")).to_contain_text("-02-29 02:00")
    admin.get_by_label("Note").fill("<b>Order 7</b>")
    admin.get_by_role("button", name="Acknowledge").click()
    expect(admin.get_by_role("heading", name="In hand: 1")).to_be_visible()
    expect(admin.get_by_text("acknowledged by admin")).to_contain_text("<b>Order 7</b>")


def test_strangers_viewers_and_other_sites_change_nothing(site, admin, tmp_path):
    before, model = len(history_of(site.plant, MODEL).entries), f"{site.url}/forewarn/models/{MODEL}"
    steer = {"form": {"version": "1"}, "headers": {"Origin": site.url}}
    stranger = site.browser.new_context().request
    pages = ["", "reports/x.html", "machines/c1", f"models/{MODEL}", f"models/{MODEL}/scores"]
    answers = [stranger.get(f"{site.url}/forewarn/{page}") for page in pages]
    assert {
        (answer.status, "c1" in answer.text()) for answer in [*answers, stranger.post(f"{model}/promote", **steer)]
    } == {(401, False)}

    viewer = logged_in(site, "viewer")
    viewer.goto(model)
    expect(viewer.locator("#champion")).to_be_visible()
    assert viewer.request.post(f"{site.url}/forewarn/items/any/acknowledge", **steer).status == 403
    assert (viewer.get_by_role("button").count(), viewer.request.post(f"{model}/promote", **steer).status) == (0, 403)

    (tmp_path / "index.html").write_text(
        f'<form method="post" action="{model}/promote"><button name="version" value="1">Go</button>'
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as other:
        Thread(target=other.serve_forever, daemon=True).start()
        admin.goto(f"http://127.0.0.1:{other.server_port}")
        admin.get_by_role("button").click()
        expect(admin.get_by_text("only be done from the plant page")).to_be_visible()
        other.shutdown()
    assert len(history_of(site.plant, MODEL).entries) == before


def test_a_busy_port_gets_a_clear_message(site):
    assert "Choose another with --port" in forewarn("up", "--port", site.port, cwd=site.plant.root, status=2).stderr
