from datetime import timedelta

import pytest

from forewarn.config import load_config
from forewarn.errors import UsageError

FULL = """\
plant: Riverside works
timezone: Europe/Berlin
schedule: "0 2 * * *"
email:
  to: [reliability@example.com]
  from: forewarn@example.com
  smtp: smtp://mail.example.com:587
machines:
  compressor-1:
    source: {url: "s3://plant/compressor-1/*.csv", time: timestamp}
    every: 1min
    running_when: {sensor: motor_current, above: 60}
    sensors: {BOV: {min: 0, max: 100}}
    ignore: [run_hours]
    detectors:
      leak: {kind: blow_off, bov: BOV, igv: IGV, horizon: 5min}
  embosser:
    source: {url: "exports/embosser/*.csv.gz", layout: long, time: timestamp, name: name, value: value}
    every: 1s
    detectors:
      jam: {kind: fault_codes, column: alarm, codes: [2509, {tension: [2557, E12]}], candidates: [lstm, trees]}
  press:
    source: {url: "exports/press/*.parquet", time: timestamp}
    every: 10ms
    detectors:
      seals: {kind: cycle_leak, flow: flow, pressure: pressure, label: leak, period: 4s}
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "forewarn.yaml").write_text(text)
        return load_config(tmp_path / "forewarn.yaml")

    return load


def test_each_code_or_pool_is_a_model(load):
    models = load(FULL).models
    assert list(models) == ["compressor-1.leak", "embosser.jam.2509", "embosser.jam.tension", "press.seals"]
    assert models["embosser.jam.tension"].codes == ("2557", "E12")


def test_spans_default_from_the_grid(load):
    config = load(FULL)
    leak, jam = config.model("compressor-1.leak"), config.model("embosser.jam.2509")
    assert (leak.horizon, leak.merge_within, leak.machine.stale_steps) == (5, 5, 10)
    assert (jam.horizon, jam.merge_within, jam.machine.stale_steps) == (10, 120, 600)
    assert config.machines["press"].every == timedelta(milliseconds=10)


def test_adding_a_code_leaves_the_other_models_settings_alone(load):
    before, after = (load(text).model("embosser.jam.2509") for text in (FULL, FULL.replace("[2509,", "[2509, 7,")))
    assert before.settings == after.settings


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("horizon: 5min", "horizn: 5", r"line 16: .*unknown key `horizn`. Did you mean `horizon`\?"),
        ("ignore:", "ignored:", r"line 14: .*Did you mean `ignore`"),
        ("kind: blow_off", "kind: blowoff", r"line 16: .*Did you mean `blow_off`"),
        ("every: 1min", "every: 60", r"line 11: .*not a duration"),
        ("Europe/Berlin", "Berlin", r"line 2: .*not a time zone"),
        ('"0 2 * * *"', "nightly", r"line 3: .*not a cron expression"),
        ("smtp://mail", "smtp://me:secret@mail", r"line 7: email.smtp: holds a password"),
        ("  press:", "  embosser:", r"line 22: .*duplicate key"),
        ("  press:", "  ../press:", r"line 22: .*cannot be a name"),
        ("[2509,", "[2509, '2509',", r"line 21: .*twice"),
        ("[run_hours]", "[bov]", r"`BOV` is needed as a sensor"),
        ("min: 0, max: 100", "min: 100, max: 0", r"line 13: .*above `max`"),
        (", period: 4s", "", r"line 26: .*`cycle` column, or a rough `period`"),
    ],
)
def test_a_mistake_is_named_with_its_line(load, old, new, expected):
    with pytest.raises(UsageError, match=expected) as error:
        load(FULL.replace(old, new))
    assert "secret" not in str(error.value)


@pytest.mark.parametrize("text", ["", "- a list", "machines: {}"])
def test_a_config_without_machines_is_refused(load, text):
    with pytest.raises(UsageError, match="line 1"):
        load(text)
