import json
from datetime import timedelta
from pathlib import Path

import pytest

from forewarn.config import Config, load_config
from forewarn.errors import UsageError
from forewarn.hashing import short_hash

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
        ("s3://plant/compressor-1/*.csv", "https://host/a.csv?sv=1&sig=secret", r"line 10: .*holds a password"),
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


SHARED = """\
defaults:
  source: {url: "exports/{machine}/*.csv", time: Zeit}
  running_when: {sensor: motor_current, above: 60}
  detectors:
    leak: {kind: blow_off, horizon: 5min, candidates: [aldnet, trees]}
machines:
  c1:
  c2:
    source: {url: all.csv, where: {unit: "{machine}"}}
    running_when: null
    detectors: {leak: {candidates: trees}}
  dryer: {detectors: {leak: null}}
"""


def test_machines_share_defaults_and_override_them_key_by_key(load):
    config = load(SHARED)
    first, second, _ = config.machines.values()
    assert list(config.models) == ["c1.leak", "c2.leak"]
    assert (first.source[0].url, first.running_when.above) == ("exports/c1/*.csv", 60)
    assert (second.source[0].time, second.source[0].where, second.running_when) == (["Zeit"], {"unit": "c2"}, None)
    assert (config.model("c2.leak").horizon, second.detectors["leak"].candidates) == (5, ["trees"])


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("horizon:", "horizn:", r"line 5: defaults.detectors.leak.horizn: unknown key"),
        ("above: 60", "above: high", r"line 3: defaults.running_when.above: must be a valid number"),
        ("  running_when: {", "  runing_when: {", r"line 3: defaults.runing_when: unknown key"),
        (
            "running_when: null",
            "running_when: {sensor: standby, below: 1}",
            r"line 10: machines.c2.running_when: is never",
        ),
        ("{candidates: trees}", "{horizon: soon}", r"line 11: machines.c2.detectors.leak.horizon: `soon` is not"),
    ],
)
def test_a_mistake_in_the_defaults_is_named_once_where_it_is(load, old, new, expected):
    with pytest.raises(UsageError, match=expected) as error:
        load(SHARED.replace(old, new))
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    "text", [FULL, SHARED, (Path(__file__).parents[2] / "src/forewarn/simulate/demo.yaml").read_text()]
)
def test_a_trainer_is_told_the_very_settings_of_its_model_and_no_address(load, text):
    config = load(text)
    for name, model in config.models.items():
        excerpt = json.dumps(config.excerpt(model.machine_name))
        there = Config.model_validate_json(excerpt)
        assert (short_hash(there.model(name).settings), there.zone) == (short_hash(model.settings), config.zone)
        assert list(there.machines) == [model.machine_name] and "@" not in excerpt
