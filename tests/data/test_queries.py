"""A `query`: over a file's cells, and in a database. tests/services has the same with PostgreSQL."""

import io
import sqlite3
from contextlib import closing
from datetime import UTC

import pandas as pd
import pytest

from forewarn.commands.init import init
from forewarn.config import Machine
from forewarn.data import limits
from forewarn.data.ingest.reader import read_file
from forewarn.errors import BadFile, UsageError
from forewarn.plant import Plant
from forewarn.stores import open_snapshot
from logger import assert_holds, readings
from plants import intake, make_plant

URL, QUERY = "sqlite:///plant.db", "select * from readings where timestamp >= :since"


def insert(folder, table, name="readings"):
    with closing(sqlite3.connect(folder / "plant.db")) as connection:
        table.to_sql(name, connection, if_exists="append", index=False)


def execute(folder, statement):
    with closing(sqlite3.connect(folder / "plant.db")) as connection, connection:
        return connection.execute(statement).fetchall()


def database_plant(folder, **source):
    return make_plant(folder, {"m": {"source": {"url": URL, "query": QUERY, **source}}})


def test_late_and_corrected_rows_are_fetched_and_history_outlives_the_database(tmp_path):
    table, plant = readings(0, days=7), database_plant(tmp_path)
    late = table[6000:6500]
    insert(tmp_path, table[:7200].drop(late.index))
    assert intake(plant).problems == []
    insert(tmp_path, pd.concat([table[7200:], late]))
    execute(tmp_path, "delete from readings where timestamp < '2026-03-03'")
    execute(tmp_path, f"update readings set p = 9 where timestamp = '{table['timestamp'][7000]}'")
    table.loc[7000, "p"] = 9
    assert not intake(plant).failures
    assert_holds(plant, table)


def test_a_row_from_before_the_look_back_waits_until_that_is_raised(tmp_path):
    table, plant = readings(0, days=6), database_plant(tmp_path)
    insert(tmp_path, table.drop(range(100, 200)))
    intake(plant)
    insert(tmp_path, table[100:200])
    intake(plant)
    assert_holds(plant, table.drop(range(100, 200)))
    intake(database_plant(tmp_path, look_back="10d"))
    assert_holds(plant, table)


def test_unordered_rows_are_fetched_in_several_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PIECE_BYTES", 200_000)
    table, plant = readings(0, days=8), database_plant(tmp_path)
    insert(tmp_path, table[:8640].sample(frac=1, random_state=0))
    assert intake(plant).ingested["m"].files > 1
    insert(tmp_path, table[8640:].sample(frac=1, random_state=0))
    intake(plant)
    assert_holds(plant, table)


def test_logs_in_a_database_keep_their_old_entries(tmp_path):
    logs = {
        "events": {"url": URL, "query": "select start as timestamp, 7 as code from log where start >= :since"},
        "maintenance": {"url": URL, "query": "select * from log where start >= :since"},
    }
    plant = make_plant(tmp_path, {"m": {"source": {"url": URL, "query": QUERY}, **logs}})
    insert(tmp_path, readings(0, days=9, freq="h"))
    for days in [(1, 6), (8,)]:
        entries = [{"start": f"2026-03-0{day} 10:00", "end": f"2026-03-0{day} 11:00", "kind": "stop"} for day in days]
        insert(tmp_path, pd.DataFrame(entries), "log")
        assert intake(plant).problems == []
    assert sorted(open_snapshot(plant).label_records("m")["value"].to_pylist()) == ["7"] * 3 + ["stop"] * 3


def test_a_query_cannot_write_to_the_database(tmp_path):
    insert(tmp_path, readings(0))
    night = intake(database_plant(tmp_path, query="delete from readings where timestamp >= :since returning *"))
    assert "readonly" in str(night.failures)
    assert execute(tmp_path, "select count(*) from readings") == [(1440,)]


def test_a_missing_database_is_reported_and_not_made(tmp_path):
    assert "There is no database" in str(intake(database_plant(tmp_path)).failures)
    assert not (tmp_path / "plant.db").exists()


def test_init_drafts_a_source_in_a_database(tmp_path):
    insert(tmp_path, readings(0))
    plant = Plant.open(init(tmp_path, f"sqlite:///{tmp_path}/plant.db", QUERY).parent)
    assert intake(plant).problems == []
    assert_holds(plant, readings(0), "plant")


@pytest.mark.parametrize(
    "url", ["postgresql://me:s3cret@127.0.0.1/plant", "mssql+pyodbc:///?odbc_connect=PWD%3Ds3cret"]
)
def test_a_password_in_a_url_is_refused_and_not_repeated(tmp_path, url):
    for attempt in (lambda: init(tmp_path, url, QUERY), lambda: database_plant(tmp_path, url=url)):
        with pytest.raises(UsageError, match="holds a password") as refusal:
            attempt()
        assert "s3cret" not in str(refusal.value)


def test_a_database_needs_a_query_with_since(tmp_path):
    with pytest.raises(UsageError, match=":since"):
        database_plant(tmp_path, query="select * from readings")


def queried(query):
    machine = Machine(source={"url": "in", "query": query})
    content = io.BytesIO(b"title\ntimestamp,p\n2026-03-14 13:00,1\n2026-03-14 13:01,\n")
    (found,) = read_file("in/pump-7.csv", content, machine.source[0], machine, UTC)
    return {name: series.values.tolist() for name, series in found.sensors.items()}


def test_a_query_sees_cells_path_and_line():
    query = r"select timestamp, coalesce(p, '0') p, line as n, regexp_extract(path, '\d+') as pump from file"
    assert queried(query) == {"p": [1, 0], "n": [3, 4], "pump": [7, 7]}


@pytest.mark.parametrize(
    "query",
    [
        "select * from read_csv('{other}')",
        "select * from '{other}'",
        "select timestamp, content as p from file, read_text('{other}')",
        "select timestamp, 1 as p from file, glob('{folder}/*')",
        "copy file to '{folder}/written.csv'",
        "select 1; copy file to '{folder}/written.csv'",
        "attach '{folder}/written.db'",
        "set enable_external_access = true",
    ],
)
def test_a_query_can_neither_read_nor_write_files(tmp_path, query):
    (other := tmp_path / "other.csv").write_text("timestamp,p\n2026-03-14 13:00,1\n")
    with pytest.raises(BadFile, match=r"disabled|one SELECT"):
        queried(query.format(other=other, folder=tmp_path))
    assert list(tmp_path.iterdir()) == [other]
