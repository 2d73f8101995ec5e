"""A real PostgreSQL server, at its default settings, as a machine's source."""

import gzip
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML
from sqlalchemy import NullPool, create_engine, make_url

from forewarn.data.ingest.database import BEGINNING, PASSWORD, DatabaseLocation
from forewarn.errors import ForewarnError
from forewarn.plant import Plant
from logger import assert_holds, last_mail, readings
from plants import exported, forewarn, free_port, intake, make_plant, night, simulated
from services.stack import NO_ROOT

SECRET, DAY = "s3cret-of-the-historian", 1440


class Postgres:
    def __init__(self, folder, programs):
        self.folder, self.programs, self.port = folder, programs, free_port()
        self.url = f"postgresql://historian@127.0.0.1:{self.port}/postgres"
        self.engine = create_engine(make_url(self.url).set(password=SECRET), poolclass=NullPool)
        (folder / "password").write_text(SECRET)
        if NO_ROOT:
            shutil.chown(folder, **NO_ROOT)
        self._run("initdb", "--no-sync", "-E", "UTF8", "-A", "scram-sha-256", "-U", "historian", "--pwfile", "password")

    def start(self):
        self._run("pg_ctl", "start", "--log", "log", "--options", f"-h 127.0.0.1 -p {self.port} -k ''")

    def stop(self):
        self._run("pg_ctl", "stop", "--mode", "fast")

    def insert(self, name, table):
        table.to_sql(name, self.engine, if_exists="append", index=False)

    def _run(self, program, *arguments):
        command = [self.programs / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **NO_ROOT)


@pytest.fixture(scope="module")
def server():
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not found:
        pytest.skip("install PostgreSQL")
    with TemporaryDirectory() as folder:
        server = Postgres(Path(folder), Path(found).resolve().parent)
        server.start()
        yield server
        server.stop()


@pytest.fixture(autouse=True)
def password(monkeypatch):
    monkeypatch.setenv(PASSWORD, SECRET)


def files_that_hold(folder, text):
    contents = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    return [
        path
        for path, content in contents.items()
        if text.encode() in (gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content)
    ]


def test_a_compressor_goes_from_init_to_a_release_with_late_rows_and_an_outage(server, tmp_path):
    table = simulated(16).rename(columns={"timestamp": "at"})
    late = table[14 * DAY - 600 : 14 * DAY - 300]
    server.insert("compressor", table[: 14 * DAY].drop(late.index))
    forewarn("init", tmp_path, "--from", server.url, "--query", "select * from compressor where at >= :since")
    config = YAML().load(tmp_path / "forewarn.yaml")
    ((name, machine),) = config["machines"].items()
    machine["detectors"]["leak"]["candidates"] = ["trees"]  # the quickest
    YAML().dump(config, tmp_path / "forewarn.yaml")
    plant = Plant.open(tmp_path)

    assert night(plant)["models"][f"{name}.leak"]["decision"] == "promoted"
    assert list((tmp_path / "releases").rglob("*.onnx"))
    assert len(exported(plant, name)) == 14 * DAY - len(late)

    server.insert("compressor", pd.concat([table[14 * DAY : 15 * DAY], late]))
    server.stop()
    try:
        night(plant)
    finally:
        server.start()
    assert last_mail(plant).startswith("Action needed") and "could not be queried" in last_mail(plant)
    assert len(exported(plant, name)) == 14 * DAY - len(late)

    server.insert("compressor", table[15 * DAY :])
    with server.engine.begin() as connection:  # the historian keeps only its last days
        connection.exec_driver_sql("delete from compressor where at < %s", (table["at"][10 * DAY],))
    assert night(plant)["models"][f"{name}.leak"]["decision"] in ("kept", "promoted")
    assert last_mail(plant).startswith("Nothing to do")
    sensors = table.columns.drop("at")
    np.testing.assert_allclose(exported(plant, name)[sensors], table[sensors], rtol=1e-6)
    assert files_that_hold(tmp_path, SECRET) == []


def test_times_with_a_zone_are_not_taken_for_the_plants(server, tmp_path):
    server.insert("zoned", readings(0).assign(timestamp=lambda table: table["timestamp"].dt.tz_localize("UTC")))
    source = {"url": server.url, "query": "select * from zoned where timestamp >= :since"}
    plant = make_plant(tmp_path, {"m": {"source": source}}, timezone="Asia/Tokyo")
    assert intake(plant).problems == []
    assert_holds(plant, readings(0))


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("select erase() where now() >= :since", "read-only transaction"),
        ("delete from kept where timestamp >= :since returning *", "syntax error"),
        ("select :since; commit; delete from kept; commit", "multiple commands"),
    ],
)
def test_a_query_cannot_write(server, tmp_path, query, cause):
    readings(0)[:5].to_sql("kept", server.engine, if_exists="replace", index=False)
    with server.engine.begin() as connection:
        connection.exec_driver_sql("create or replace function erase() returns void as 'delete from kept' language sql")
    with pytest.raises(ForewarnError, match=cause):
        list(DatabaseLocation(server.url, tmp_path, "source-1").fetch(query, BEGINNING))
    assert len(pd.read_sql("select * from kept", server.engine)) == 5


def test_a_wrong_password_is_reported_but_not_shown_and_a_hosts_own_comes_first(server, tmp_path, monkeypatch):
    server.insert("guarded", readings(0))
    source = {"url": server.url, "query": "select * from guarded where timestamp >= :since"}
    plant = make_plant(tmp_path, {"m": {"source": source}})
    monkeypatch.setenv(PASSWORD, "a-wrong-password")
    night(plant)
    assert "password authentication failed" in last_mail(plant)
    assert "a-wrong-password" not in last_mail(plant) and files_that_hold(tmp_path, "a-wrong-password") == []
    monkeypatch.setenv(f"{PASSWORD}_127_0_0_1", SECRET)
    night(plant)
    assert_holds(plant, readings(0))
