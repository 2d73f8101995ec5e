"""A file as users really save it gives the same readings as a clean one, or a message that names the cause."""

import csv
import gzip
import io
import json
import zipfile
from datetime import UTC, date
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from forewarn.config import Machine
from forewarn.data import limits
from forewarn.data.ingest.file_context import FileContext
from forewarn.data.ingest.reader import read_file
from forewarn.errors import BadFile
from forewarn_edge.stream.values import ValueCleaner

CLEAN = "timestamp,pressure,flow\n2026-03-14 13:00:00,7.25,1200.5\n2026-03-14 13:01:00,-0.5,3\n"
TABLE = pd.read_csv(io.StringIO(CLEAN), parse_dates=["timestamp"])
BERLIN = ZoneInfo("Europe/Berlin")
ARRIVED = pd.Timestamp("2026-12-31").value


def read(content, name="day.csv", zone=UTC, **keys):
    machine = Machine(source={"url": name, **keys}, sensors={"pressure": {}, "flow": {}})
    file = io.BytesIO(content.encode() if isinstance(content, str) else content)
    (readings,) = read_file(name, file, machine.source[0], machine, zone, FileContext(ARRIVED))
    return readings


def values(readings):
    return {
        name: series.values.tolist() for name, series in readings.sensors.items() if not np.isnan(series.values).all()
    }


def assert_clean(readings):
    assert readings.times.tolist() == [pd.Timestamp(f"2026-03-14 13:0{minute}").value for minute in (0, 1)]
    assert values(readings) == {"pressure": [7.25, -0.5], "flow": [1200.5, 3]}
    assert readings.errors == readings.warnings == []


def with_times(first, second):
    return f'timestamp,pressure,flow\n"{first}",7.25,1200.5\n"{second}",-0.5,3\n'


def zipped(**members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(f"{name}.csv", text)
    return content.getvalue()


def workbook():
    TABLE.to_excel(content := io.BytesIO(), index=False, startrow=2)
    return content.getvalue()


HEADER, FIRST, SECOND = CLEAN.splitlines(keepends=True)
FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1200,5", "1.200,5"),
    "quoted thousands": CLEAN.replace("1200.5", '"1,200.5"'),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows code page": f"Verdichter 1 (°C)\n{CLEAN}".encode("cp1252"),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "title": f"Export of timestamp and more, 14 March\n\n{CLEAN}",
    "units row": f"{HEADER},bar,L/min\n{FIRST}{SECOND}",
    "empty rows": f"{HEADER}\n{FIRST},,\n\n{SECOND}\n\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows only": HEADER + (FIRST + SECOND).replace("\n", ",\n"),
    "header in other case and spacing": CLEAN.replace(HEADER, "Time Stamp , PRESSURE,Flow\n"),
    "columns in another order": TABLE[["flow", "timestamp", "pressure"]].to_csv(index=False),
    "unnamed index": TABLE.to_csv(),
    "repeated header": HEADER + FIRST + HEADER + SECOND,
    "newest first": HEADER + SECOND + FIRST,
    "spaces": CLEAN.replace(",", ", "),
    "typeset minus": CLEAN.replace("-0.5", "\u22120.5"),
    "trailing minus": CLEAN.replace("-0.5", "0.5-"),
    "units in values": CLEAN.replace("7.25", "7.25 bar").replace("-0.5", "-0.5 bar"),
    "a text column": TABLE.assign(status="{ok}").to_csv(index=False),
    "offset": with_times("2026-03-14T14:00:00+01:00", "2026-03-14T13:01:00Z"),
    "compact offset": with_times("20260314T140000+0100", "20260314T140100+0100"),
    "named offset": with_times("2026-03-14 15:00:00 UTC+02:00", "2026-03-14 08:01:00 GMT-5"),
    "day first": with_times("14/03/2026 13:00", "14/03/2026 13:01"),
    "dots": with_times("14.03.26 13:00:00", "14.03.26 13:01:00"),
    "month first, twelve hours": with_times("3/14/2026 1:00:00 PM", "3/14/2026 1:01:00 PM"),
    "year first with slashes": with_times("2026/03/14 13:00", "2026/03/14 13:01"),
    "month by name": with_times("14-Mar-26 13:00:00", "14-Mar-26 13:01:00"),
    "month in full": with_times("March 14, 2026 1:00 PM", "March 14, 2026 1:01 PM"),
    "mixed precision": with_times("14.03.2026 13:00", "14.03.2026 13:01:00,000"),
    "compact": with_times("20260314130000", "20260314130100"),
    "epoch seconds": with_times(1773493200, 1773493260),
    "epoch milliseconds": with_times(1773493200000, 1773493260000),
    "spreadsheet days": with_times(46095.5416666667, 46095.5423611111),
}
RECORDS = json.loads(TABLE.to_json(orient="records", date_format="iso"))
FORMATS = {
    "day.csv.gz": gzip.compress(CLEAN.encode()),
    "days.zip": zipped(a=HEADER + FIRST, b=HEADER + SECOND),
    "day.parquet": TABLE.to_parquet(),
    "indexed.parquet": TABLE.set_index("timestamp").tz_localize("UTC").tz_convert(BERLIN).to_parquet(),
    "opaque.parquet": TABLE.assign(id=[b"\xff", b"\xfe"], tags=[[1], []]).to_parquet(),
    "epoch.parquet": TABLE.assign(timestamp=[1773493200000.0, 1773493260000.0]).to_parquet(),
    "day.xlsx": workbook(),
    "day.json": json.dumps(RECORDS, indent=1),
    "wrapped.json": json.dumps({"machine": "c1", "records": RECORDS}),
    "day.jsonl": "\n".join(map(json.dumps, RECORDS)) + "\n\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_an_ordinary_text_file_reads_like_a_clean_one(form):
    assert_clean(read(FORMS[form]))


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_reads_alike(name):
    assert_clean(read(FORMATS[name], name))


def test_date_and_time_may_be_two_columns():
    assert_clean(read(CLEAN.replace("timestamp", "Date,Time").replace("14 ", "14,"), time=["date", "time"]))


@given(
    readings=st.lists(st.tuples(st.integers(-(10**6), 10**6), st.integers(0, 99)), min_size=2, max_size=20),
    delimiter=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    spelling=st.sampled_from(["%Y-%m-%dT%H:%M:%SZ", "%d.%m.%Y %H:%M", "%d/%m/%Y %H:%M:%S", "%m/%d/%y %I:%M %p"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.sampled_from(["", "Anlage Süd\n", "a;b,c\n\n"]),
)
def test_a_table_written_in_any_form_reads_back_equal(readings, delimiter, decimal, spelling, encoding, quoting, title):
    table = pd.DataFrame(np.array(readings) / 100, columns=["pressure", "flow"])
    times = pd.date_range("2026-03-25 11:50", periods=len(table), freq="min", name="timestamp")
    text = table.set_index(times.strftime(spelling)).to_csv(sep=delimiter, decimal=decimal, quoting=quoting)
    result = read((title + text).encode(encoding))
    assert result.times.tolist() == times.as_unit("ns").asi8.tolist()
    assert values(result) == table.to_dict("list")


@pytest.mark.parametrize(
    ("content", "cause", "settled_by"),
    [
        (
            with_times("03/04/2026 13:00", "03/04/2026 13:01"),
            "day or the month first",
            {"time_format": "%d/%m/%Y %H:%M"},
        ),
        ("timestamp;flow\n2026-03-14 13:00;1,234\n", "a decimal or a thousand", {"decimal": ","}),
        ("Zeit,flow\n2026-03-14 13:00,1\n", "no column `timestamp`.*Zeit.*`time`", {"time": "Zeit"}),
        (with_times("2026-03-29 01:59", "2026-03-29 02:00"), 'does not exist.*"\\+01:00"', {"timezone": "+01:00"}),
        (with_times("2026-10-25 02:30", "2026-10-25 03:30"), "comes twice", {"timezone": "+01:00"}),
        ("timestamp,Machine,flow\n2026-03-14 13:00,a,1\n2026-03-14 13:01,b,2\n", "`where", {"where": {"machine": "A"}}),
        (
            "timestamp,no,flow\n" + "".join(f"2026-03-14 13:0{m},{n},{m}\n" for m in range(4) for n in (1, 2)),
            "`where",
            {"where": {"no": 1}},
        ),
        ("timestamp,name,value\n2026-03-14 13:00,flow,1\n", 'layout: "long"', {"layout": "long"}),
    ],
)
def test_what_is_ambiguous_is_refused_with_the_key_that_settles_it(content, cause, settled_by):
    with pytest.raises(BadFile, match=cause):
        read(content, zone=BERLIN)
    assert values(read(content, zone=BERLIN, **settled_by))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"", "empty"),
        ("a.csv", HEADER, "no rows"),
        ("a.csv", CLEAN.replace("1200.5", '"oops') + SECOND * 3, "never closed"),
        ("a.csv", with_times("2026-03-14 13:00 EST", "2026-03-14 13:01 EST"), "abbreviation"),
        ("a.csv", with_times("26-03-14 13:00", "26-03-14 13:01"), "year first or last"),
        ("a.csv", bytes(range(256)) * 9, "text|no table"),
        ("a.csv", CLEAN.replace("flow", "pressure"), "2 columns are called `pressure`"),
        ("a.csv", CLEAN.replace(".", ","), "header has 3 columns"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-12], "damaged"),
        ("a.parquet", TABLE.to_parquet()[:-20], "damaged"),
        ("a.xlsx", CLEAN, "damaged"),
        ("a.jsonl", '{"timest\n{"timestamp": 1}', "not JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_broken_file_is_refused_with_its_cause(name, content, cause):
    with pytest.raises(BadFile, match=cause):
        read(content, name)


def test_a_file_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 1000)
    for name, content in [("a.csv.gz", gzip.compress(b"0" * 2000)), ("a.zip", zipped(a="0" * 2000))]:
        with pytest.raises(BadFile, match="limit"):
            read(content, name)


@given(
    first=st.dates(date(2021, 1, 1), date(2026, 11, 1)),
    days=st.lists(st.integers(0, 40), min_size=1, max_size=4).map(sorted),
    spelling=st.sampled_from(["%y/%m/%d %H:%M", "%d/%m/%y %H:%M", "%m/%d/%y %H:%M"]),
)
@example(date(2026, 10, 25), [0], "%y/%m/%d %H:%M")
@example(date(2026, 10, 25), [0], "%d/%m/%y %H:%M")
@example(date(2025, 12, 31), [0, 1], "%y/%m/%d %H:%M")
def test_a_short_year_is_put_in_its_right_place_or_the_refusal_has_its_format(first, days, spelling):
    times = pd.Timestamp(first) + pd.to_timedelta(days, "D") + pd.to_timedelta(range(len(days)), "min")
    text = "timestamp,flow\n" + "".join(f"{time:{spelling}},1\n" for time in times)
    try:
        readings = read(text)
    except BadFile as refusal:
        assert spelling in str(refusal)
        readings = read(text, time_format=spelling)
    assert readings.times.tolist() == times.as_unit("ns").asi8.tolist()


@pytest.mark.parametrize("dates", [["16/03/26"], ["29/03/26"], ["24/10/25", "25/10/25"]])
def test_a_short_year_is_last_if_it_cannot_be_first(dates):
    text = "timestamp,flow\n" + "".join(f"{day} 10:00,1\n" for day in dates)
    assert pd.to_datetime(read(text).times).strftime("%d/%m/%y").tolist() == dates


def test_the_repeated_hour_is_told_apart_by_order():
    times = pd.date_range("2026-10-24 23:00", periods=240, freq="min", tz="UTC")
    text = "timestamp,flow\n" + "".join(f"{time:%Y-%m-%d %H:%M},1\n" for time in times.tz_convert(BERLIN))
    assert read(text, zone=BERLIN).times.tolist() == times.as_unit("ns").asi8.tolist()


def test_bad_cells_become_missing_and_are_counted_with_their_line():
    cells = ["1", "I/O Timeout", "12abc", "", "-9999", "inf", "on", "2", "3", "4"]
    text = "title\ntimestamp,flow\n" + "".join(f"2026-03-14 13:0{minute},{cell}\n" for minute, cell in enumerate(cells))
    readings = read(text, missing=[-9999])
    np.testing.assert_array_equal(readings.sensors["flow"].values, [1, *[np.nan] * 5, 1, 2, 3, 4])
    assert [(issue.count, issue.line) for issue in readings.errors + readings.warnings] == [(1, 5), (2, 4)]


@pytest.mark.parametrize(
    ("others", "value", "is_missing"),
    [
        ((20, 40), -99, True),
        ((-5, 40), -99.9, True),
        ((400, 5000), -9999, True),
        ((-60, 0.5), -99, False),
        ((1, 5), 99, False),
        ((400, 5000), 9999, False),
    ],
)
def test_a_sentinel_far_below_the_other_readings_is_no_reading_at_the_plant_or_on_a_device(others, value, is_missing):
    cells, cleaner = [*others, value], ValueCleaner([], None, None, None)
    text = "timestamp,flow\n" + "".join(f"2026-03-14 13:0{minute},{cell}\n" for minute, cell in enumerate(cells))
    expected = [*others, np.nan if is_missing else value]
    np.testing.assert_array_equal(read(text).sensors["flow"].values, expected)
    np.testing.assert_array_equal(list(map(cleaner.clean, cells)), expected)


def test_two_values_of_one_name_in_a_nested_record_are_refused():
    record = {"timestamp": "2026-03-14 13:00", "values": {"flow": 1}, "metrics": {"flow": 2}}
    with pytest.raises(BadFile, match="two values of `flow`, one of them in `metrics`"):
        read(json.dumps(record), "day.jsonl")
    assert values(read(json.dumps(record | {"metrics": {"flow": 1}}), "day.jsonl")) == {"flow": [1]}


@pytest.mark.parametrize("sentinel", ["2147483647", "-2147483648", "4294967295"])
def test_the_end_of_a_32_bit_range_is_no_reading(sentinel):
    text = f"timestamp,flow\n2026-03-14 13:00,1\n2026-03-14 13:01,{sentinel}\n2026-03-14 13:02,3\n"
    np.testing.assert_array_equal(read(text).sensors["flow"].values, [1, np.nan, 3])


def test_a_wild_timestamp_and_a_half_written_row_cost_only_themselves():
    rows = [f"2026-03-14 13:{minute:02},1,2\n" for minute in range(30)]
    readings = read(HEADER + "".join(rows) + "2099-01-01 00:00,1,2\n2026-03-14 13:30,1")
    assert len(readings.times) == 30
    assert sorted((issue.line, issue.count) for issue in readings.errors) == [(32, 1), (33, 1)]


@pytest.mark.parametrize(
    ("header", "flag", "layout"),
    [
        ("flow,flow_quality", "Bad_NotConnected", "wide"),
        ("flow,Quality", "bad", "wide"),
        ("Value,Status", "{fault}", "wide"),
        ("name,value,quality", "BAD", "long"),
    ],
)
def test_a_reading_that_its_quality_column_condemns_is_missing(header, flag, layout):
    name = "flow," * (layout == "long")
    readings = read(
        f"timestamp,{header}\n2026-03-14 13:00,{name}1,Good\n2026-03-14 13:01,{name}2,{flag}\n",
        "flow.csv",
        layout=layout,
    )
    np.testing.assert_array_equal(readings.sensors["flow"].values, [1, np.nan])


def test_names_in_records_may_change_case_unless_both_report_together():
    records = ["00,flow,1", "00,T,2", "00,t,3", "01,Flow,4"]
    text = "timestamp,name,value\n" + "".join(f"2026-03-14 13:{record}\n" for record in records)
    assert values(read(text, layout="long")) == {"flow": [1, 4], "T": [2], "t": [3]}


@pytest.mark.parametrize(
    ("file", "sensor"),
    [
        ("logs/PT1001_2026-03-14.csv", "PT1001"),
        ("TT_100234.csv", "TT_100234"),
        ("Line1.Temp_14-03-2026.CSV", "Line1.Temp"),
        ("20260314_p.csv", "p"),
    ],
)
def test_a_file_of_one_sensor_is_named_after_it(file, sensor):
    text = "timestamp,Value (mbar)\n2026-03-14 13:00,7070.0 mbar\n"
    assert values(read(text, file)) == {sensor: [7070]}
    assert set(values(read(zipped(a=text, b=text), "both.zip"))) == {"a", "b"}


def test_a_version_number_does_not_turn_decimals_into_thousands():
    assert values(read("timestamp,firmware,p\n2026-03-14 13:00,1.2.3,7.250\n"))["p"] == [7.25]


def test_a_mode_that_records_one_state_is_a_sensor_only_if_the_config_names_it():
    text = "timestamp,name,value\n2026-03-14 13:00,execution,STOPPED\n2026-03-14 13:00,flow,Stopped\n"
    readings = read(text, layout="long")
    assert (values(readings), readings.text_columns) == ({"flow": [0]}, ["execution"])


def test_real_exports_are_read(real_data):
    path = real_data / "exports/solar/20170326.csv"
    solar = read(path.read_bytes(), time="Datum & Uhrzeit", timezone="+01:00")
    assert len(solar.times) == 1440
    assert solar.sensors["Temperatur Sensor 1 [ °C]"].values.mean() == pytest.approx(47.365, abs=5e-4)
    trend = read((real_data / "exports/trends/OutletPressure.csv").read_bytes(), "OutletPressure.csv")
    assert pd.Timestamp(trend.times[0]) == pd.Timestamp("2015-08-26 11:42")
    assert trend.sensors["OutletPressure"].values[0] == 7070
