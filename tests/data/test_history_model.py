"""A plant under random files, mistakes and kills, against a reference model: a dict of the last value of each hour."""

import os
import shutil
from itertools import count
from pathlib import Path
from tempfile import mkdtemp
from unittest.mock import patch

import pandas as pd
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from forewarn.commands.files import forget
from forewarn.pipeline.graph import INTAKE
from forewarn.pipeline.runner import run_night
from forewarn.stores import clean_folder
from plants import exported, intake, make_plant

START, HOUR = pd.Timestamp("2026-03-30"), pd.Timedelta("1h")
SOURCE = {"url": "in/*.csv", "where": {"unit": "a"}}
MACHINE = {"source": SOURCE, "every": "1h"}
MISTAKES = {
    "where": {"source": SOURCE | {"where": {"unit": "b"}}},
    "url": {"source": SOURCE | {"url": "in/*.cvs"}},
    "time": {"source": SOURCE | {"time": "tiem"}},
    "timezone": {"source": SOURCE | {"timezone": "+05:00"}},
    "time_format": {"source": SOURCE | {"time_format": "%Y-%d-%m %H:%M:%S"}},
    "layout": {"source": SOURCE | {"layout": "long", "name": "unit", "value": "p"}},
    "every": {"every": "6h"},
    "range": {"sensors": {"p": {"max": 20}}},
    "ignore": {"ignore": ["p"]},
}
NAMES = st.sampled_from(["latest.csv", "month.csv"])


class Killed(BaseException):
    pass


class PlantUnderStress(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(mkdtemp())
        (self.root / "in").mkdir()
        self.plant = make_plant(self.root, {"m": MACHINE})
        self.mistake = None
        self.values = count(10)
        self.now, self.historian = 24, {}
        self.windows = {}
        self.waiting = {}
        """By file, the good rows that no night has seen yet."""
        self.expected = {}
        self.unfinished = set()
        """The hours whose latest row was a last line without an end."""
        self.seen = {}
        self.clock = count(1_700_000_000)

    @initialize()
    def first_night(self):
        self.export("latest.csv", "rolled", 0, 24, None, None)
        self.run_a_night()

    @rule(
        name=NAMES,
        change=st.sampled_from(["grown", "rolled", "next period"]),
        hours=st.integers(0, 30),
        length=st.integers(6, 60),
        cut=st.none() | st.floats(0, 1),
        jump=st.none() | st.tuples(st.sampled_from(["2000-01-01", "1970-01-01", "2099-01-01"]), st.integers(0, 50)),
    )
    def export(self, name, change, hours, length, cut, jump):
        before, self.now = self.now, self.now + hours
        first = {"grown": self.windows.get(name, before - 6), "rolled": self.now - length, "next period": before - 1}
        self.windows[name] = first[change]
        rows = {hour: self.historian.setdefault(hour, next(self.values)) for hour in range(first[change], self.now)}
        wrong = list(rows)[jump[1] % len(rows) :][:3] if jump and len(rows) > 6 else []
        text, good = "timestamp,unit,p\n", {}
        times = {hour: START + hour * HOUR for hour in rows}
        times |= {hour: pd.Timestamp(jump[0]) + place * HOUR for place, hour in enumerate(wrong)}
        lines = {hour: f"{times[hour]},a,{value}\n" for hour, value in rows.items()}
        whole = text + "".join(lines.values())
        size = len(whole) if cut is None else int(cut * len(whole))
        for hour, line in lines.items():
            text += line
            if hour in wrong:
                continue
            if len(text) <= size:
                good[hour] = rows[hour]
            elif len(text) - len(line) < size and whole[:size].rpartition("\n")[2].count(",") == 2:
                good[hour] = None
        self.write(name, whole[:size])
        self.waiting.pop(name, None)
        self.waiting[name] = good

    @rule(back=st.integers(1, 40))
    def correct_the_historian(self, back):
        self.historian[self.now - back] = next(self.values)

    @rule(name=NAMES)
    def delete(self, name):
        (self.root / "in" / name).unlink(missing_ok=True)
        self.waiting.pop(name, None)

    @rule(mistake=st.sampled_from([None, None, *MISTAKES]))
    def edit_the_config(self, mistake):
        self.mistake = mistake
        self.plant = make_plant(self.root, {"m": MACHINE | MISTAKES.get(mistake, {})})
        self.run_a_night()

    @precondition(lambda self: self.mistake != "url")
    @rule()
    def drop_in_a_foreign_file_and_forget_it(self):
        self.write("foreign.csv", f"timestamp,unit,p\n{START + (self.now - 3) * HOUR},a,-{next(self.values)}\n")
        run_night(self.plant, steps=INTAKE[:2])
        forget(self.plant, "m", "foreign.csv")
        self.run_a_night()

    @rule(write=st.integers(0, 12), lose_cache=st.booleans())
    def kill_a_night(self, write, lose_cache):
        writes, replace = count(), os.replace

        def dying(*paths):
            if next(writes) == write:
                raise Killed
            replace(*paths)

        with patch("os.replace", dying):
            try:
                run_night(self.plant, steps=INTAKE[:2])
            except Killed:
                if lose_cache:
                    shutil.rmtree(self.plant.store / "cache", ignore_errors=True)
        self.see_files(run_night(self.plant, steps=INTAKE[:1]))

    @rule()
    def run_a_night(self):
        night = run_night(self.plant, steps=INTAKE[:2])
        self.see_files(night)
        if self.mistake is None:
            assert not night.failures
            files = sorted(clean_folder(self.plant, "m").glob("*[0-9].parquet"))
            self.check(pd.concat(map(pd.read_parquet, files)).set_index("timestamp"))

    def teardown(self):
        try:
            self.mistake, self.plant = None, make_plant(self.root, {"m": MACHINE})
            self.see_files(intake(self.plant))
            if self.expected:
                self.check(exported(self.plant))
        finally:
            shutil.rmtree(self.root)

    def write(self, name, text):
        path = self.root / "in" / name
        path.write_text(text)
        os.utime(path, (tick := next(self.clock), tick))

    def see_files(self, night):
        assert not night.has_failed("ingest")
        if self.mistake == "url":
            return
        for name, rows in self.waiting.items():
            text = (self.root / "in" / name).read_text()
            if self.seen.get(name) == text:
                continue  # it was only touched
            self.seen[name] = text
            for hour, value in rows.items():
                if value is None:
                    self.unfinished.add(hour)
                else:
                    self.expected[hour] = value
                    self.unfinished.discard(hour)
        self.waiting.clear()

    def check(self, table):
        found = {(time.tz_localize(None) - START) // HOUR: value for time, value in table["p"].items()}
        # The last line of a half-written file may be cut in mid-number, and nothing shows that until it is whole.
        assert self.expected.keys() <= found.keys() <= self.expected.keys() | self.unfinished
        for hour in self.expected.keys() - self.unfinished:
            assert found[hour] == self.expected[hour], hour


TestPlantUnderStress = PlantUnderStress.TestCase
TestPlantUnderStress.settings = settings(
    max_examples=int(os.environ.get("FOREWARN_EXAMPLES", 12)),
    stateful_step_count=20,
    suppress_health_check=list(HealthCheck),
)
