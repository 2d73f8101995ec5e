"""`init` and `check`."""

import json

import pandas as pd
import pytest

from forewarn.commands.init import init
from forewarn.plant import Plant
from forewarn.simulate.embosser import embosser
from forewarn.simulate.exports import write_daily
from plants import forewarn, make_plant, simulated


def drafted(tmp_path, url):
    init(tmp_path / "plant", str(url))
    config = Plant.open(tmp_path / "plant").config
    return next(iter(config.machines.values())), list(config.models)


def test_a_newcomer_gets_from_exports_to_a_model_without_editing(tmp_path):
    table = simulated(10).rename(columns={"BOV": "Blow-off valve [%]"}).assign(absent=-999.9)
    table.insert(0, "Datum", table["timestamp"].dt.strftime("%d.%m.%Y"))
    table.insert(1, "Zeit", table.pop("timestamp").dt.strftime("%H:%M"))
    (tmp_path / "hall 2").mkdir()
    (tmp_path / "hall 2/all.csv").write_text("Verdichter\n" + table.to_csv(sep=";", decimal=",", index=False), "cp1252")
    forewarn("init", "works", "--from", "hall 2", cwd=tmp_path)
    lines = [line.split() for line in forewarn("check", "--plant", "works", cwd=tmp_path).stdout.splitlines()]
    assert ["hall-2.leak", "yes"] in lines and ["releases", "ok"] in lines and ["registry", "ok"] in lines
    assert {line[0]: line[4] for line in lines if line[:1] in (["absent"], ["run_hours"], ["IGV"])} == {
        "IGV": "good",
        "run_hours": "unused",
        "absent": "absent",
    }
    summary = json.loads(forewarn("run", "--json", "--plant", "works", cwd=tmp_path).stdout)
    assert (summary["machines"]["hall-2"]["new_rows"], summary["models"]["hall-2.leak"]["decision"]) == (
        14_400,
        "promoted",
    )
    assert "already there" in forewarn("init", "works", cwd=tmp_path, status=2).stderr


def test_change_only_records_and_their_commonest_codes_are_recognised(tmp_path):
    write_daily(embosser(24, counts={2509: 30, 2556: 3}), tmp_path / "e", ".csv.gz")
    machine, models = drafted(tmp_path, tmp_path / "e")
    assert (machine.source[0].layout, machine.step, models) == (
        "long",
        10**9,
        ["e.alarm.2509", "e.alarm.2629", "e.health"],
    )


@pytest.mark.parametrize(
    ("name", "step", "model"),
    [("nitrogen", 60, "nitrogen.alarm.1"), ("cnc", 1, "cnc.alarm.1101"), ("hydraulic", 0.1, "hydraulic.seals")],
)
def test_real_data_is_drafted_rightly(tmp_path, real_data, name, step, model):
    machine, models = drafted(tmp_path, real_data / name)
    assert (machine.every.total_seconds(), models[0]) == (step, model)


def test_check_names_what_is_wrong(tmp_path, mail_server):
    pd.DataFrame({"timestamp": ["03/04/2026 10:00"], "flow": [1]}).to_csv(tmp_path / "a.csv", index=False)
    make_plant(tmp_path, {"m": {"source": {"url": "a.csv"}}}, email={"to": "a@example.com", "smtp": mail_server.url})
    done = forewarn("check", cwd=tmp_path, status=1)
    assert "a.csv was set aside at line 2" in done.stderr and "`time_format`" in done.stderr
    assert "cannot be used" in done.stdout
