"""From MQTT messages to readings, as a `live` block says."""

import json
import re
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from forewarn.config import load_config
from forewarn.config.live import LiveSource
from forewarn.errors import UsageError
from forewarn_edge.metadata import InputSchema
from forewarn_edge.stream.messages import MessageDecoder
from forewarn_edge.stream.parser import MALFORMED, RecordParser

SCHEMA = InputSchema(every=10**9, stale_after=10)
OWN, ARRIVED = 1775463300 * 10**9, 1800000000 * 10**9
PAGE = (Path(__file__).parents[2] / "docs/live.md").read_text()
EXAMPLES = re.findall(r"^\| `(.+)` on `(.+)` \| `(.+)` \|$", PAGE, re.MULTILINE)


def readings(live, topic, payload):
    """The time, sensor and cleaned value of each reading in a message."""
    decoder, parser = MessageDecoder(LiveSource(**YAML(typ="safe").load(live)), SCHEMA, "default"), RecordParser(SCHEMA)
    (sensor,) = [sensor for matches, sensor in (each.match(topic) for each in decoder.topics) if matches]
    found = [parser.read(record) for record in decoder.records(sensor, payload.encode(), ARRIVED) if record]
    return [(at, key, str(parser.cleaner(key).clean(value))) for at, values in found for key, value in values.items()]


def test_the_manuals_examples_give_their_reading():
    assert len(EXAMPLES) > 5
    for payload, topic, live in EXAMPLES:
        assert readings(live, topic, payload) == [(OWN if "time:" in live else ARRIVED, "igv", "41.5")], live


@pytest.mark.parametrize(
    ("payload", "value"),
    [("ON", 1), ("false", 0), ('"41.5"', 41.5), ("41,5", 41.5), ("7.1 bar", 7.1), ('{"value": 3}', 3), ("n/a", "nan")],
)
def test_a_bare_value_may_be_a_word_or_have_a_unit(payload, value):
    assert readings("{topic: 'a/{sensor}/#'}", "a/p/x/y", payload) == [(ARRIVED, "p", str(float(value)))]


@pytest.mark.parametrize("time", [1775463300, 1775463300_000, OWN, "1775463300", "2026-04-06T10:15:00+02:00"])
def test_a_time_may_be_in_any_unit(time):
    assert readings("{topic: '{sensor}', value: v, time: t}", "p", json.dumps({"v": 1, "t": time})) == [
        (OWN, "p", "1.0")
    ]


def test_a_time_may_have_its_own_format():
    live = "{topic: '{sensor}', value: v, time: t, time_format: '%d.%m.%Y %H:%M'}"
    assert readings(live, "p", '{"v": 1, "t": "06.04.2026 08:15"}') == [(OWN, "p", "1.0")]


def test_a_flagged_reading_is_missing_and_another_machines_is_left_out():
    live = "{topic: a, name: tags.id, value: tags.v, quality: {tags.q: 192}, where: {tags.unit: 1}}"
    tags = [{"id": name, "v": 5, "q": q, "unit": unit} for name, q, unit in [("p", 192, 1), ("r", 0, 1), ("s", 192, 2)]]
    assert readings(live, "a", json.dumps({"tags": tags})) == [(ARRIVED, "p", "5.0"), (ARRIVED, "r", "nan")]


@pytest.mark.parametrize(
    ("live", "payload", "cause"),
    [
        ("{topic: '{sensor}', value: v, time: t}", '{"v": 1}', "no `t`"),
        ("{topic: '{sensor}', value: v, time: t}", '{"v": 1, "t": 0}', "`0` is no time"),
        ("{topic: '{sensor}', value: v, time: t}", '{"v": 1, "t": null}', "`None` is no time"),
        ("{topic: '{sensor}', value: v, time: t}", '{"v": 1, "t": "6.4.2026"}', "`6.4.2026` is no time"),
        ("{topic: '{sensor}', value: data.v}", "41.5", "no `data.v`"),
        ("{topic: '{sensor}'}", '{"v": 1}', "no `value`"),
        ("{topic: p}", "41.5", "which sensor"),
        ("{topic: p}", "\x08\x01", "not JSON"),
    ],
)
def test_a_message_that_cannot_be_read_says_why(live, payload, cause):
    with pytest.raises(MALFORMED, match=cause):
        readings(live, "p", payload)


@pytest.mark.parametrize(
    ("live", "cause"),
    [
        ({"topik": "a"}, "topic"),
        ({"topic": "a/{name}"}, "no topic"),
        ({"topic": "a/#/b"}, "the last"),
        ({"topic": "a", "value": "x..y"}, "no path"),
        ({"nodes": {"p": "i=1"}}, "needs `opcua`"),
        ({"opcua": "opc.tcp://plc"}, "needs `nodes`"),
        ({"opcua": "opc.tcp://plc", "nodes": {"p": "Line1.P"}}, "no node id"),
        ({"opcua": "opc.tcp://me@plc", "nodes": {"p": "i=1"}}, "needs `security`"),
        ({"opcua": "opc.tcp://me:s3cret@plc", "nodes": {"p": "i=1"}, "security": "Basic256Sha256"}, "password"),
    ],
)
def test_a_wrong_block_is_refused_with_its_cause(tmp_path, live, cause):
    (path := tmp_path / "forewarn.yaml").write_text(
        json.dumps({"machines": {"m": {"source": {"url": "a"}, "live": live}}})
    )
    with pytest.raises(UsageError, match=cause) as refusal:
        load_config(path)
    assert "s3cret" not in str(refusal.value)
