"""One plant with a kind of trouble on each machine, over three nights and the night after all is mended."""

import html
import json
import re
from dataclasses import dataclass
from email import message_from_bytes, policy

import numpy as np
import pandas as pd
import pytest
from aiosmtpd.controller import Controller
from typer.testing import CliRunner

from forewarn.airflow.task_log import log_lines, work_done
from forewarn.cli import app
from forewarn.commands import promotion
from forewarn.commands.page_contexts import plant_page_context
from forewarn.pipeline.runner import run_night
from forewarn.plant import Plant
from forewarn.reporting.rendering import render
from forewarn.reporting.state import ReportState
from forewarn.simulate.cylinders import cylinders
from plants import free_port, make_plant, text_of

FIRST, BAD, ROWS = pd.Timestamp("2026-03-01"), 9, 288
"""The first day, the number of the day on which trouble starts, and the rows of a day."""
START = "2026-03-10T14:00:00+00:00"
FAULTS = {
    "stuck": lambda values: 51.25,
    "dead": lambda values: np.nan,
    "rescaled": lambda values: values * 14.5,
    "offset": lambda values: values + 4,
}
SEALS = {"kind": "cycle_leak", "flow": "flow", "period": "4s", "label": "leak", "candidates": ["pieces_lda"]}
EXPECTED = {
    **dict.fromkeys(FAULTS, "sensor_fault"),
    "set-aside": "file_set_aside",
    "silent": "no_new_data",
    "lost": "validate_failed",
    "leaking": "leak",
    "waiting": "awaiting_approval",
    "meter": "sensor_fault",
    None: "address_refused",
}


@dataclass
class Night:
    json: list
    status: list
    status_text: str
    mail: object
    page: str
    log: str


class MailServer:
    """A real SMTP server on loopback, which does not know `typo`."""

    def __init__(self):
        self.messages, self.controller = [], Controller(self, hostname="127.0.0.1", port=free_port())
        self.url = f"smtp://127.0.0.1:{self.controller.port}"
        self.controller.start()

    async def handle_DATA(self, server, session, envelope):
        self.messages.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("typo"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"


def readings(day):
    """Four sensors that follow one load."""
    random = np.random.default_rng(day)
    load = 3 * np.sin(np.arange(ROWS) / 7 + day) + random.normal(0, 1, ROWS)
    sensors = {name: random.normal(50 + load, 0.3).round(2) for name in ("flow", "current", "power", "heat")}
    times = pd.date_range(FIRST + pd.Timedelta(days=day), periods=ROWS, freq="5min")
    return pd.DataFrame({"timestamp": times, **sensors})


def export(folder, machine, days, fault=None):
    table = pd.concat(map(readings, days), ignore_index=True)
    if fault:
        late = table["timestamp"] >= START[:19]
        table.loc[late, "flow"] = fault(table.loc[late, "flow"])
    (folder / machine).mkdir(exist_ok=True)
    table.to_csv(folder / machine / f"{days[0]}.csv", index=False)


def record(folder, machine, day, states, **changes):
    table = cylinders(1, 30, day, str(FIRST + pd.Timedelta(days=day, hours=14 + (day - BAD) / 2)), states)
    columns = ["timestamp", "flow", "pressure", *([] if "" in states else ["leak"])]
    (folder / machine).mkdir(exist_ok=True)
    table[columns].assign(**changes).to_parquet(folder / machine / f"{day}.parquet")


def configure(folder, url, to):
    machines = {name: {"source": {"url": f"{name}/*"}, "every": "5min"} for name in ["fine", *EXPECTED] if name}
    machines["leaking"] |= {"every": "10ms", "detectors": {"seals": SEALS}}
    machines["meter"] |= {"every": "10ms", "detectors": {"seals": SEALS}}
    machines["waiting"] |= {"every": "10ms", "detectors": {"seals": SEALS | {"promotion": "manual"}}}
    machines["waiting"]["idle"] = {"from": "2020-01-01"}
    return make_plant(folder, machines, email={"to": to, "smtp": url})


def next_night(folder, server):
    plant = Plant.open(folder)
    if (reported := ReportState.of(plant)).date:
        reported.model_copy(update={"date": "2020-01-01"}).save(ReportState.path(plant))
    result = run_night(plant)
    status = [CliRunner().invoke(app, ["status", "--plant", str(folder), *flags]).stdout for flags in (["--json"], [])]
    page = render("plant.html", config=plant.config, zone=plant.config.zone, may_edit=True, **plant_page_context(plant))
    return Night(
        json.loads(result.summary.model_dump_json())["open"],
        json.loads(status[0])["open"],
        status[1],
        server.messages[-1],
        page,
        "\n".join([*work_done(result), *log_lines(result)]),
    )


def live_through(folder, server):
    """The three nights of trouble, the night on which all is mended, and the one after."""
    tables, healthy = [*FAULTS, "fine", "set-aside", "silent"], {"": (0, 0)}
    configure(folder, server.url, ["a@example.com", "typo@example.com"])
    for machine in tables:
        export(folder, machine, range(BAD))
    for machine in ("leaking", "waiting", "meter"):
        record(folder, machine, BAD - 1, {"normal": (0, 0), "worn": (35, 0)})
    next_night(folder, server)
    (folder / "set-aside/notes.csv").write_text("no table")
    nights = []
    for day in range(BAD, BAD + 3):
        for machine in tables[:-1]:
            export(folder, machine, [day], FAULTS.get(machine))
        record(folder, "leaking", day, {"": (35, 0)})
        record(folder, "meter", day, {"": (35, 0)}, flow=12.5)
        nights.append(next_night(folder, server))
    (folder / "set-aside/notes.csv").unlink()
    promotion.promote(configure(folder, server.url, "a@example.com"), "waiting.seals", "challenger", "ada", "Fine.")
    for day in (BAD + 3, BAD + 4):
        for machine in [*tables, "lost"]:
            export(folder, machine, [day])
        for machine in ("leaking", "meter"):
            record(folder, machine, day, healthy)
        nights.append(next_night(folder, server))
    return nights


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    folder, server = tmp_path_factory.mktemp("trouble"), MailServer()
    yield folder, live_through(folder, server)
    server.controller.stop()


def words(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", "", page)).split())


@pytest.mark.parametrize(("machine", "kind"), EXPECTED.items())
def test_all_five_places_name_it_on_every_night_with_the_same_start(story, machine, kind):
    identities = set()
    for night in story[1][:3]:
        (item,) = [each for each in night.json if (each["machine"], each["kind"]) == (machine, kind)]
        identities.add((item["id"], item["since"]))
        assert item in night.status
        for text in (night.log, night.status_text):
            (line,) = [line for line in text.splitlines() if item["id"] in line]
            assert item["since"] in line and item["message"] in line
        for page in (text_of(night.mail, "html"), night.page):
            card = words(page.partition(f'id="item-{item["id"]}"')[2].partition("</table>")[0])
            assert item["since"][:16].replace("T", " ") in card and item["message"].replace("`", "") in card
        assert item["message"] in text_of(night.mail) and night.mail["Subject"].startswith("Action needed")
    assert len(identities) == 1


def test_a_sensor_fault_starts_when_it_really_began_and_nothing_else_is_open(story):
    items = story[1][2].json
    assert {item["machine"]: item["since"] for item in items if item["kind"] == "sensor_fault"} == dict.fromkeys(
        [*FAULTS, "meter"], START
    )
    assert {item["machine"] for item in items} == set(EXPECTED)
    assert "stuck at 51.25 for 58 h" in text_of(story[1][2].mail)


def test_all_is_clear_once_it_is_mended_and_each_end_is_told_once(story):
    last_bad, mended, after = story[1][2:]
    for night in (mended, after):
        assert night.json == night.status == [] and night.mail["Subject"].startswith("Nothing to do")
        assert "No item is open." in night.log and "Nothing to do" in night.page and "item-" not in night.page
    assert [text_of(night.mail).count("Ended: ") for night in (last_bad, mended, after)] == [0, len(last_bad.json), 0]
    assert "ada promoted version 1 of waiting.seals" in text_of(mended.mail, "html")
    assert "ada promoted" not in text_of(after.mail, "html")


def test_no_machine_with_an_item_is_called_ok(story):
    for page in (story[1][1].page, text_of(story[1][1].mail, "html")):
        assert re.findall(r"([\w-]+) ok\b", words(page.replace("><", "> <"))) == ["fine"]


def test_the_mail_has_a_chart_for_each_finding_and_says_which_models_read_the_sensor(story):
    mail = story[1][0].mail
    page, images = text_of(mail, "html"), [part for part in mail.walk() if part.get_content_type() == "image/png"]
    assert sorted(re.findall('src="cid:([^"]+)"', page)) == sorted(image["Content-ID"][1:-1] for image in images)
    assert len(images) == len(FAULTS) + 1 and "<style" not in page and 'src="http' not in page
    assert "Read by meter.seals" in page


def test_the_drift_page_is_linked_opens_on_the_finding_and_evidently_is_written_once(story):
    folder, nights = story
    link = re.search(r'href="reports/(drift/stuck/[^"#]+)', nights[2].page)[1]
    assert (folder / "reports" / link).as_uri() in text_of(nights[2].mail, "html")
    page = (folder / "reports" / link).read_text()
    assert page.index("has been stuck") < page.index("<img") < page.index("Evidently") < page.index("current")
    assert (folder / "reports" / link).parent.joinpath(re.search('<img src="([^"]+)', page)[1]).exists()
    large = [path.parent.name for path in folder.glob("reports/drift/*/*") if path.stat().st_size > 100_000]
    assert sorted(large) == sorted(FAULTS)
