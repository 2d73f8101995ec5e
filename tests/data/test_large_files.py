"""A large file is read in pieces, and gives the same table as if it were read whole."""

import gzip
import io
import re
import zipfile
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

from forewarn.commands.files import forget
from forewarn.config import Machine
from forewarn.data import file_validator, limits
from forewarn.data.ingest.reader import read_file
from forewarn.errors import BadFile, ForewarnError
from forewarn.stores import open_snapshot
from logger import assert_holds, logger_plant, readings, save
from plants import exported, intake, make_plant

BERLIN = ZoneInfo("Europe/Berlin")
# From days that could be months, through the hour that comes twice. The first values could be thousands.
TIMES = pd.date_range("2026-10-10", "2026-10-26", freq="10min", tz="UTC")
TABLE = pd.DataFrame(
    {
        "timestamp": TIMES.tz_convert(BERLIN).tz_localize(None),
        "p": 1.001 + np.arange(len(TIMES)) % 7 / 1000,
        "note": "a\nb",
    }
)
TABLE.loc[1500:, "p"] = 0.5


def zipped(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", content)
    return file.getvalue()


def as_workbook(table):
    table.to_excel(file := io.BytesIO(), index=False)
    return file.getvalue()


FORMS = {
    "plain.csv": lambda: TABLE.to_csv(index=False).encode(),
    "newest first.csv": lambda: TABLE[::-1].to_csv(index=False).encode(),
    "german.csv": lambda: (
        TABLE.assign(note="°")
        .to_csv(index=False, sep=";", decimal=",", float_format="%.3f", date_format="%d/%m/%Y %H:%M")
        .encode()
    ),
    "utf-16.csv": lambda: TABLE.assign(note="温").to_csv(index=False).encode("utf-16"),
    "packed.csv.gz": lambda: gzip.compress(TABLE.to_csv(index=False).encode()),
    "packed.zip": lambda: zipped(TABLE.to_csv(index=False)),
    "table.parquet": lambda: TABLE.to_parquet(),
    "lines.jsonl": lambda: TABLE.to_json(orient="records", lines=True, date_format="iso").encode(),
    "list.json": lambda: b'{"rows": ' + TABLE.to_json(orient="records", date_format="iso").encode() + b"}",
    "book.xlsx": lambda: as_workbook(TABLE),
}


def pieces_of(name, content, **source):
    machine = Machine(source={"url": name, **source})
    return list(read_file(name, io.BytesIO(content), machine.source[0], machine, BERLIN))


@pytest.mark.parametrize(
    ("name", "piece_bytes"), [*((name, 9000) for name in FORMS), ("plain.csv", 300), ("newest first.csv", 300)]
)
def test_pieces_add_up_to_the_whole_file(monkeypatch, name, piece_bytes):
    monkeypatch.setattr(limits, "PIECE_BYTES", piece_bytes)
    monkeypatch.setattr(limits, "CELLS_AT_ONCE", 1000)
    pieces = pieces_of(name, FORMS[name]())
    times = np.concatenate([piece.times for piece in pieces])
    values = np.concatenate([piece.sensors["p"].values for piece in pieces])
    assert len(pieces) > 3 and [piece.is_last for piece in pieces].index(True) == len(pieces) - 1
    assert np.sort(times).tolist() == TIMES.as_unit("ns").asi8.tolist()
    np.testing.assert_allclose(values[np.argsort(times)], TABLE["p"])


def test_a_second_machine_or_an_ambiguity_is_refused_in_pieces_too(monkeypatch):
    monkeypatch.setattr(limits, "PIECE_BYTES", 300)
    with pytest.raises(BadFile, match="machines apart"):
        pieces_of("a.csv", TABLE[:100].assign(note="", machine=["a"] * 50 + ["b"] * 50).to_csv(index=False).encode())
    with pytest.raises(BadFile, match="day or the month first"):
        pieces_of("a.csv", TABLE[150:280].assign(note="").to_csv(index=False, date_format="%d/%m/%Y %H:%M").encode())


@pytest.mark.parametrize("layout", ["wide", "long"])
def test_the_clean_table_does_not_depend_on_the_size_of_the_pieces(tmp_path, monkeypatch, layout):
    table = readings(0, 2).drop(columns="unit").assign(alarm=lambda table: (table["q"] % 200 < 3) * 7)
    table.loc[100:149, "p"] = 999  # half of one piece, but few in the whole file
    table = table if layout == "wide" else table.melt("timestamp", var_name="name")
    detectors = {"d": {"kind": "fault_codes", "column": "alarm", "codes": [7]}}
    machine = {
        "source": {"url": "*.csv", "layout": layout},
        "every": "7min",
        "sensors": {"p": {"max": 10}},
        "detectors": detectors,
    }
    results = []
    for name in ("whole", "pieces"):
        plant = make_plant(tmp_path / name, {"m": machine})
        table.to_csv(plant.root / "a.csv", index=False)
        results.append((intake(plant).validated["m"], exported(plant)))
        monkeypatch.setattr(limits, "PIECE_BYTES", 4000)
        monkeypatch.setattr(limits, "CELLS_AT_ONCE", 300)
    assert results[0][0] == results[1][0] and results[0][0].bad_readings == 50
    pd.testing.assert_frame_equal(results[0][1], results[1][1])


def test_a_stray_cell_far_down_a_workbook_costs_only_itself():
    sheet = (book := Workbook()).active
    for row in [["timestamp", "p"], *([time, 1.5] for time in TABLE["timestamp"][:20])]:
        sheet.append(row)
    sheet["CL1048576"] = "x"
    book.save(file := io.BytesIO())
    (piece,) = pieces_of("a.xlsx", file.getvalue())
    assert (piece.sensors["p"].values.tolist(), [issue.line for issue in piece.errors]) == ([1.5] * 20, [1_048_576])


class Killed(BaseException):
    pass


def test_a_file_that_has_killed_two_runs_is_set_aside_until_someone_asks_again(tmp_path, monkeypatch):
    plant = logger_plant(tmp_path)
    save(plant, readings(0), "good.csv")
    save(plant, readings(1), "heavy.csv")

    def dying(name, *arguments):
        if "heavy" in name:
            raise Killed
        return read_file(name, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(file_validator, "read_file", dying)
        for _ in range(2):
            with pytest.raises(Killed):
                intake(plant)
        (problem,) = intake(plant).problems_of("m")
    assert problem.startswith("in/heavy.csv was set aside: reading it takes more memory")
    assert_holds(plant, readings(0))
    forget(plant, "m", re.search(r"`forewarn forget m (\w+) --undo`", problem)[1], undo=True)
    assert intake(plant).problems == []
    assert_holds(plant, readings(0, 2))


def test_a_bug_in_the_reader_is_logged_and_is_not_held_against_the_file(tmp_path, monkeypatch, caplog):
    plant = logger_plant(tmp_path)
    save(plant, readings(0))
    with monkeypatch.context() as patch:
        patch.setattr(file_validator, "read_file", lambda *_: {}["oops"])
        (problem,) = intake(plant).problems
    assert problem.kind == "internal_error" and "KeyError: 'oops'" in caplog.text
    assert intake(plant).problems == []
    assert_holds(plant, readings(0))


def test_a_change_only_log_that_would_fill_the_memory_is_refused_with_the_way_out(tmp_path):
    table = readings(0, 5, freq="h").assign(name="p", value=1)[["timestamp", "name", "value"]]
    table.to_csv(tmp_path / "a.csv", index=False)
    plant = make_plant(
        tmp_path, {"m": {"source": {"url": "a.csv", "layout": "long"}, "every": "1ms", "stale_after": "2h"}}
    )
    with pytest.raises(ForewarnError, match=r"428,400,001 rows are over the limit .* Raise `every`"):
        open_snapshot(plant, intake(plant).snapshot).rows("m")
