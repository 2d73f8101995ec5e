"""Other spellings of the kinds in `shapes`. Each is read rightly, or is refused with its cause."""

import io
import json
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from forewarn.config import Machine
from forewarn.config.machines import feedback_log
from forewarn.data.ingest.file_context import FileContext
from forewarn.data.ingest.reader import read_file
from forewarn.data.readings import verdict_column
from forewarn.errors import BadFile

TIMES = pd.date_range("2026-03-16 13:00", periods=16, freq="min")
AIR, OIL = (pd.Series(base + np.arange(16) % 5 / 4, TIMES) for base in (6, 40))
BROKEN = TIMES[2]


def table(header, row, times=TIMES):
    return f"{header}\n" + "".join(f"{row(time)}\n" for time in times)


def read(text, path="in/day.csv", zone="UTC", role="source", machine=None, **keys):
    config = Machine.model_validate({"source": {"url": "in"}, **(machine or {}), role: {"url": "in", **keys}})
    source, arrival = config.events or config.source[0], FileContext(pd.Timestamp("2026-12-31").value)
    (readings,) = read_file(path, io.BytesIO(text.encode()), source, config, ZoneInfo(zone), arrival)
    if readings.errors:
        raise BadFile(readings.errors[0].cause)
    return readings


def following_the_advice(text, **keys):
    with pytest.raises(BadFile) as refusal:
        read(text, **keys)
    assert refusal.value.fix
    return read(text, **keys | refusal.value.fix)


def assert_gives(readings, **expected):
    times = pd.to_datetime(readings.times)
    found = {name: pd.Series(each.values, times[each.records]).dropna() for name, each in readings.sensors.items()}
    assert {name: each.to_dict() for name, each in found.items() if len(each)} == {
        name: each.to_dict() for name, each in expected.items()
    }


@pytest.mark.parametrize(
    ("header", "spelling"),
    [
        ("TimestampUTC", "%F %T"),
        ("Time [+00:00]", "%F %T"),
        ("Time", "%d/%m/%Y %I:%M P.M. +00:00"),
        ("Time (UTC)", "%d/%m/%Y %I:%M p.\xa0m."),
        ("Time (UTC)", "%d.%m.%y %R Uhr"),
    ],
)
def test_a_time_is_read_with_its_zone_and_half_of_the_day(header, spelling):
    text = table(f"{header},air", lambda time: f"{time:{spelling}},{AIR[time]}")
    assert_gives(read(text, zone="America/Chicago", time=header), air=AIR)


@pytest.mark.parametrize(
    ("header", "spelling", "cause"),
    [
        ("Time", "%d.%m.%Y %I:%M nachm.", "not English"),
        ("Time", "%m/%d/%Y %I:%Mp", "is no time"),
        ("Time", "%m/%d/%Y %T:5", "is no time"),
        ("Time", "450%M", "elapsed"),
        ("Elapsed time", "00:%M:00", "elapsed"),
        ("Time (EST)", "%F %T", "names the zone `EST`"),
        ("Time,timezone", "%F %T,+01:00", "names the zone"),
        ("Time,AM/PM", "%F %I:%M,PM", "a part of a time"),
        ("Time,Millisec", "%F 13:00:00,%M", "a part of its time"),
    ],
)
def test_a_time_that_would_be_wrong_is_refused(header, spelling, cause):
    text = table(f"{header},air", lambda time: f"{time:{spelling}},{AIR[time]}")
    with pytest.raises(BadFile, match=cause):
        read(text, "in/2026-03-16.csv", time=header.partition(",")[0])


@pytest.mark.parametrize("spelling", ["%y.%m.%d %R", "%y-%b-%d %R"])
def test_a_short_year_that_would_be_a_decade_ago_if_last_is_asked_about(spelling):
    assert_gives(following_the_advice(table("timestamp,air", lambda time: f"{time:{spelling}},{AIR[time]}")), air=AIR)


def test_the_plants_own_zone_may_be_named():
    text = table("Time (CET),tz,air", lambda time: f"{time + pd.Timedelta('1h')},Europe/Berlin,{AIR[time]}")
    assert_gives(read(text, zone="Europe/Berlin", time="Time (CET)"), air=AIR)


@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [
        ("StatusCode", "0", "2147483648"),
        ("status", "0x00000000", "0x80050000"),
        ("Quality", "Good", "Not Connected"),
        ("Qualität", "Gut", "Schlecht"),
        ("DataQuality", "True", "False"),
        ("Questionable", "False", "True"),
        ("flag", "", "E"),
    ],
)
def test_an_unknown_flag_on_records_is_asked_about(column, good, bad):
    def row(time):
        return f"{time},air,0,{bad}" if time == BROKEN else f"{time},air,{AIR[time]},{good}"

    readings = following_the_advice(table(f"timestamp,name,value,{column}", row), layout="long")
    assert_gives(readings, air=AIR.drop(BROKEN))


@pytest.mark.parametrize(
    "header", ["air,air_q,oil,oil_q", "air.Value,air.Quality,oil.Value,oil.Quality", "air,Quality air,oil,Quality oil"]
)
def test_a_flag_beside_each_sensor_is_asked_about(header):
    text = table(f"timestamp,{header}", lambda time: f"{time},{AIR[time]},{192 * (time != BROKEN)},{OIL[time]},192")
    air, oil = header.split(",")[::2]
    assert_gives(following_the_advice(text), **{air: AIR.drop(BROKEN), oil: OIL})


def test_the_status_of_a_machine_is_no_flag():
    def row(time):
        return f"{time},air,{AIR[time]},{'idle' if time == BROKEN else 'working'}"

    assert_gives(read(table("timestamp,name,value,status", row), layout="long"), air=AIR)


def test_a_column_of_units_that_changes_is_asked_about():
    def row(time):
        return f"{time},air,{AIR[time] * 1000},mbar" if time == BROKEN else f"{time},air,{AIR[time]},bar"

    assert_gives(following_the_advice(table("timestamp,name,value,unit", row), layout="long"), air=AIR)


def taking_turns(header, first, second):
    later = pd.Timedelta("7s")
    return table(header, lambda time: f"{time},{first},{AIR[time]}\n{time + later},{second},{OIL[time]}")


def test_machines_that_take_turns_are_told_apart_though_they_share_no_time():
    assert_gives(following_the_advice(taking_turns("timestamp,site,air", "a", "b")), air=AIR)
    records = taking_turns("timestamp,line,name,value", "a,air", "b,air")
    assert_gives(following_the_advice(records, layout="long"), air=AIR)


def test_sensors_that_take_turns_are_records_unless_the_column_is_ignored():
    readings = following_the_advice(taking_turns("timestamp,TagIndex,Val", 1, 2))
    assert_gives(readings, **{"1": AIR, "2": OIL.shift(freq="7s")})
    phases = read(taking_turns("timestamp,phase,air", "fill", "press"), machine={"ignore": "phase"})
    assert len(phases.sensors["air"].values) == 32


def test_a_second_table_for_the_same_times_is_refused_but_a_copy_is_not():
    first, second = (table("timestamp,air", lambda time, each=each: f"{time},{each[time]}") for each in (AIR, OIL))
    with pytest.raises(BadFile, match="times twice"):
        read(first + second)
    assert_gives(read(first + second, query="select * from file where line <= 17"), air=AIR)
    assert_gives(read(first + first), air=AIR)


def with_new_header(header):
    top = table("timestamp,air,oil\n,bar,°C", lambda time: f"{time},{AIR[time]},{OIL[time]}", TIMES[:8])
    return top + table(header, lambda time: f"{time},{OIL[time]},{AIR[time]}", TIMES[8:])


@pytest.mark.parametrize("header", ["Zeit,oil,air", "#timestamp,oil,air", "timestamp,air,oil\n,psi,°C"])
def test_a_heading_that_changes_out_of_sight_is_refused(header):
    with pytest.raises(BadFile, match="the heading of `air` changes"):
        read(with_new_header(header))


def test_a_new_header_is_followed_after_a_byte_order_mark_and_under_a_query():
    assert_gives(read(with_new_header("\ufefftimestamp,oil,air")), air=AIR, oil=OIL)
    query = "select timestamp as at, air, oil from file"
    assert_gives(read(with_new_header("timestamp,oil,air"), query=query, time="at"), air=AIR, oil=OIL)


@pytest.mark.parametrize("header", ["t1,air,t2,oil", "t1,air,,oil"])
def test_a_further_time_column_needs_no_usual_name(header):
    text = table(header, lambda time: f"{time},{AIR[time]},{time + pd.Timedelta('4min')},{OIL[time]}")
    assert_gives(read(text, time="t1"), air=AIR, oil=OIL.shift(freq="4min"))


def test_a_nested_reading_keeps_its_own_time():
    def record(time):
        return json.dumps({"timestamp": f"{time + pd.Timedelta('1h')}", "air": {"v": AIR[time], "ts": f"{time}"}})

    assert_gives(read(table("", record).lstrip(), "in/day.jsonl"), **{"air.v": AIR})


@pytest.mark.parametrize("path", ["air/2026/03/16.csv", "air/2026-03-16/data.csv", "air/export.csv", "2026/03/air.csv"])
def test_a_lone_value_is_named_after_the_nearest_name_in_its_path(path):
    assert_gives(read(table("timestamp,value", lambda time: f"{time},{AIR[time]}"), f"in/{path}"), air=AIR)


@pytest.mark.parametrize(
    ("column", "came", "went"), [("Type", "Raised", "Cleared"), ("K/G", "K", "G"), ("Value", 1, 0), ("Edge", "+", "-")]
)
@pytest.mark.parametrize("first", [0, 1])
def test_an_alarms_coming_and_going_is_seen_under_any_name(column, came, went, first):
    text = table(f"timestamp,code,{column}", lambda time: f"{time},7,{(came, went)[time.minute % 2]}", TIMES[first:])
    alarms = following_the_advice(text, role="events").label_records.to_pandas()
    assert pd.to_datetime(alarms["time"]).tolist() == TIMES[2 * first :: 2].tolist()
    assert pd.to_datetime(alarms["end"]).tolist() == TIMES[2 * first + 1 :: 2].tolist()


def test_a_log_with_none_of_the_configured_states_is_refused():
    text = table("timestamp,code,state", lambda time: f"{time},7,{('in', 'out')[time.minute % 2]}")
    with pytest.raises(BadFile, match="none of the words"):
        read(text, role="events", state={"column": "state", "came": "came", "went": "went"})


@pytest.mark.parametrize(("column", "form"), [("alarms", "d"), ("alarm_word", "#06x")])
def test_a_word_of_bits_is_seen_by_its_values(column, form):
    words = [0, 1, 5, 4, 6, 2, 0, 4, 12, 8, 0, 0, 0, 0, 0, 0]
    text = table(f"timestamp,air,{column}", lambda time: f"{time},{AIR[time]},{words[time.minute]:{form}}")
    detectors = {"trip": {"kind": "fault_codes", "column": column, "codes": [4]}}
    codes = following_the_advice(text, machine={"detectors": detectors}).label_records["value"].to_pylist()
    assert codes == [str(word & 4) for word in words]


def test_records_without_any_name_are_refused():
    with pytest.raises(BadFile, match="names no sensor"):
        read(table("timestamp,name,value", lambda time: f"{time},,{AIR[time]}"), layout="long")


def test_an_end_that_is_no_time_is_reported():
    text = "timestamp,code,end\n2026-03-16 13:00,7,\n2026-03-16 14:00,7,2026-03-16 03:00 nachm.\n"
    (warning,) = read(text, role="events", end="end").warnings
    assert (warning.line, warning.count) == (3, 1)


def test_a_verdict_keeps_its_model_when_the_header_is_in_capitals():
    text = b"START,END,KIND,MODEL\n2026-03-16 13:00,2026-03-16 13:05,false,m.leak\n"
    (readings,) = read_file(
        "m.csv", io.BytesIO(text), feedback_log("m"), Machine(source={"url": "in"}), ZoneInfo("UTC")
    )
    assert [(each["column"], each["value"]) for each in readings.label_records.to_pylist()] == [
        (verdict_column("m.leak"), "false")
    ]
