"""A known table, written in a random mixture of shapes, is read as that table or refused. It is never another."""

import csv
import io
import json
from dataclasses import dataclass
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from hypothesis import event, given, settings
from hypothesis import strategies as st

from forewarn.config import Machine
from forewarn.data.file_summary import FileSummary
from forewarn.data.ingest.reader import read_file
from forewarn.errors import BadFile

BERLIN = ZoneInfo("Europe/Berlin")
STARTS = ["2026-03-16 08:00", "2026-03-04 10:50", "2026-10-24 23:00", "2026-03-29 00:30", "2026-06-14 21:30"]
"""In UTC: an ordinary morning, a date that could be read both ways, both clock changes, and a midnight."""
CLOCKS = {
    "iso": lambda time: f"{time:%Y-%m-%d %H:%M:%S}",
    "offset": lambda time: time.isoformat(),
    "dots": lambda time: f"{time:%d.%m.%Y %H:%M:%S}",
    "day first": lambda time: f"{time:%d/%m/%Y %H:%M}",
    "month first": lambda time: f"{time:%m/%d/%Y %I:%M:%S %p}",
    "year first": lambda time: f"{time:%y/%m/%d %H:%M:%S}",
    "year last": lambda time: f"{time:%d/%m/%y %H:%M:%S}",
    "colon before milliseconds": lambda time: f"{time:%Y-%m-%d %H:%M:%S}:000",
    "korean": lambda time: f"{time:%Y-%m-%d} {'오전' if time.hour < 12 else '오후'} {time:%I:%M:%S}",
    "german month": lambda time: f"{time:%d-%b-%Y %H:%M:%S}".replace("Mar", "Mrz").replace("Oct", "Okt"),
    "24:00": lambda time: f"{time:%F %T}" if time.hour or time.minute else f"{time - pd.Timedelta('1h'):%F} 24:00:00",
    "epoch": lambda time: str(time.value // 10**6),
    "filetime": lambda time: str(time.value // 100 + 116_444_736 * 10**9),
    "since 1904": lambda time: str(time.value // 10**9 + 2_082_844_800),
    "elapsed": lambda time: str(time.value // 10**9 % 30_000),
}
FLAGS = {
    "opc": ("Quality", "192", "0"),
    "words": ("Quality", "Good", "Bad"),
    "validity": ("Validity", "1", "0"),
    "true or false": ("Quality", "true", "false"),
    "zero is good": ("Quality", "0", "1"),
}


@dataclass
class Shape:
    layout: str
    is_declared: bool
    """Whether the source names the layout's columns."""
    container: str
    decimal: str
    clock: str
    lost: str
    """A word for a lost reading, or one of FLAGS."""
    other_machine: str | None
    extras: set[str]


SHAPES = st.builds(
    Shape,
    layout=st.sampled_from(["wide", "long", "long, by tag", "time per tag"]),
    is_declared=st.booleans(),
    container=st.sampled_from([",", ";", "\t", "jsonl", "nested"]),
    decimal=st.sampled_from(".,"),
    clock=st.sampled_from(list(CLOCKS)),
    lost=st.sampled_from(["", "I/O Timeout", "Comm Fail", "-9999", *FLAGS]),
    other_machine=st.sampled_from([None, None, None, "machine", "unit", "site"]),
    extras=st.sets(st.sampled_from(["title", "new header", "newest first", "units", "utf-16", "state words"])),
)


@st.composite
def tables(draw):
    rows, random = draw(st.integers(12, 40)), np.random.default_rng(draw(st.integers(0, 99)))
    times = pd.date_range(draw(st.sampled_from(STARTS)), periods=rows, freq="10min", tz="UTC", unit="ns")
    sensors = {"air": random.integers(550, 750, rows) / 100, "oil": random.integers(-50, 900, rows) / 10}
    table = pd.DataFrame(sensors | {"fan": random.permutation(np.arange(rows) % 2).astype(float)}, times)
    table.iloc[sorted(draw(st.sets(st.integers(0, rows - 1), max_size=3))), 0] = np.nan
    return table


def cells(sensor, value, shape, is_long):
    """A reading's cell, and its quality flag if the shape has one."""
    is_lost = np.isnan(value)
    text = f"{0 if is_lost else value:g}".replace(".", shape.decimal)
    if sensor == "fan" and "state words" in shape.extras:
        text = "Running" if value else "Stopped"
    elif sensor == "air" and "units" in shape.extras:
        text += " bar"
    column = "value" if is_long else sensor
    if shape.lost not in FLAGS:
        return {column: shape.lost if is_lost else text}
    flag, good, bad = FLAGS[shape.lost]
    return {column: text, flag if is_long else f"{sensor} {flag}": bad if is_lost else good}


def records(table, shape):
    machines = {"a": table, "b": table + 1} if shape.other_machine else {"a": table}
    rows = []
    times = table.index[:: -1 if "newest first" in shape.extras else 1]
    stamps = {time: CLOCKS[shape.clock](time.tz_convert(BERLIN)) for time in times}
    later = dict(zip(times, [*times[1:], times[0]], strict=True))
    for time, stamp in stamps.items():
        for machine, readings in machines.items():
            row = {"timestamp": stamp} | ({shape.other_machine: machine} if shape.other_machine else {})
            if shape.layout.startswith("long"):
                rows += [row | {"tag": name} | cells(name, readings.at[time, name], shape, True) for name in table]
                continue
            for name in table:
                own_time = time
                if shape.layout == "time per tag" and name != "air":
                    own_time = later[time] if name == "oil" else time
                    row[f"{name} time"] = stamps[own_time]
                row |= cells(name, readings.at[own_time, name], shape, False)
            rows.append(row)
    return sorted(rows, key=lambda row: row["tag"]) if shape.layout == "long, by tag" else rows


def written(rows, shape):
    """A file's name and content."""
    if shape.container == "nested":
        rows = [{"timestamp": row.pop("timestamp"), "values": row} for row in rows]
    if shape.container in ("jsonl", "nested"):
        return "day.jsonl", "".join(f"{json.dumps(row)}\n" for row in rows).encode()
    text = io.StringIO()
    text.write("Compressor house, export 4\n\n" if "title" in shape.extras else "")
    names, half = list(rows[0]), len(rows) // 2
    sections = [(names, rows)]
    if "new header" in shape.extras:
        sections = [(names, rows[:half]), ([*names[::-1], "remark"], rows[half:])]
    for header, section in sections:
        writer = csv.DictWriter(text, header, delimiter=shape.container)
        writer.writeheader()
        writer.writerows(section)
    return "day.csv", text.getvalue().encode("utf-16" if "utf-16" in shape.extras else "utf-8")


def read(name, content, source):
    machine = Machine(source={"url": name, **source})
    summary = FileSummary(machine.source[0], machine)
    (readings,) = read_file(name, io.BytesIO(content), machine.source[0], machine, BERLIN)
    summary.add(readings)
    if summary.fatal_error:
        raise BadFile(str(summary.fatal_error))
    times = pd.to_datetime(readings.times, utc=True)
    sensors = {name: pd.Series(each.values, times[each.records]).dropna() for name, each in readings.sensors.items()}
    return {name: series for name, series in sensors.items() if len(series)}


@settings(max_examples=400)
@given(tables(), SHAPES)
def test_a_mixture_of_shapes_gives_the_table_or_a_refusal(table, shape):
    name, content = written(records(table, shape), shape)
    source = {"layout": "long", "name": "tag"} if shape.is_declared and shape.layout.startswith("long") else {}
    for _ in range(6):
        try:
            found = read(name, content, source)
            break
        except BadFile as refusal:
            if not refusal.fix:
                event("refused")
                return
            source |= refusal.fix
            if "where" in source:  # only the user knows which machine is meant
                source["where"] = dict.fromkeys(source["where"], "a")
    else:
        raise AssertionError(f"The advice leads nowhere: {source}")
    event("read")
    assert sorted(found) == sorted(table), list(found)
    for sensor, series in found.items():
        pd.testing.assert_series_equal(series, table[sensor].dropna(), check_names=False, check_freq=False)
