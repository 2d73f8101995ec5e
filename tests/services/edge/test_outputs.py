"""What a device gives people: webhooks, recordings, and the check."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pandas as pd

from devices import last_days
from forewarn_edge.agent import notifier
from forewarn_edge.agent.notifier import Notifier
from forewarn_edge.agent.problems import Problems
from forewarn_edge.agent.recorder import store
from plants import exported, intake, make_plant, wait_for

DAY = last_days()


def test_warnings_wait_for_a_webhook_across_a_restart(plant, broker, agent, receiver):
    receiver.start()
    receiver.status, url = 503, {"FOREWARN_WEBHOOK_HOOK": f"http://{receiver.address}/s3cret"}
    agent.enrol(plant, "c1", broker.start(), webhooks=["hook"]).start(**url)
    broker.send("c1", DAY)
    wait_for(lambda: "HTTP status 503" in agent.status()["problems"].get("webhook hook", ""))
    agent.wait_for_readings(len(DAY))
    agent.stop()
    receiver.status, warnings = 200, agent.events("warning")
    agent.start(**url)
    wait_for(lambda: len(receiver.posts) == 2 * len(warnings))
    posts = [body for _, body in receiver.posts]
    assert [body["state"] for body in posts] == ["warning", "clear"] * len(warnings)
    assert [body["time"] for body in posts[::2]] == [event["time"] for event in warnings]
    assert posts[0]["title"] == "Warning from c1.leak" and f"look at {warnings[0]['sensors'][0]}" in posts[0]["message"]
    assert "s3cret" not in agent.log


def test_a_chat_gets_few_messages_and_misses_no_last_word(tmp_path, receiver, monkeypatch):
    receiver.start()
    monkeypatch.setattr("apprise.plugins.slack.NotifySlack.webhook_url", f"http://{receiver.address}/services")
    monkeypatch.setenv("FOREWARN_WEBHOOK_CHAT", "slack://T1JJ3T3L2/A1BRTD4JD/token")
    monkeypatch.setattr(notifier, "CHAT_LIMIT", (2, 600))
    chat = Notifier(tmp_path, ["chat"], Problems(), [])
    for minute in range(16):
        event = {"event": "c1.leak", "time": f"2026-04-06T08:{minute:02}:00+00:00", "sensors": ["<!channel>"]}
        chat.add(event | {"type": "clear" if minute % 2 else "warning"})
        chat.work()
    assert len(receiver.posts) == 2 and "<!" not in json.dumps(receiver.posts)
    monkeypatch.setattr(notifier, "CHAT_LIMIT", (2, 0.01))
    chat.work()
    *_, (_, last) = receiver.posts
    assert len(receiver.posts) == 3
    assert "4 earlier events" in json.dumps(
        last
    ) and "c1.leak is clear again at 2026-04-06 08:15:00 UTC." in json.dumps(last)


def test_a_plant_without_any_data_starts_from_what_a_device_records(broker, agent, tmp_path):
    source = {"url": "recorded/pump/*.jsonl.gz", "layout": "long"}
    machine = {"source": source, "live": {"topic": "hall/{sensor}", "value": "v", "time": "t"}}
    plant = make_plant(tmp_path, {"pump": machine}, broker=broker.start().url)
    agent.enrol_by_command(plant, "pump", "--record", tmp_path / "recorded")
    table = pd.DataFrame(DAY).set_index("timestamp")[["IGV", "motor_current"]]
    for part in (table[:700], table[700:]):
        agent.start()
        broker.burst([(f"hall/{name}", json.dumps({"v": v, "t": t})) for (t, name), v in part.stack().items()])
        agent.wait_for_readings(part.size)
        agent.stop()
    night = intake(plant)
    assert (night.failures, night.problems) == ([], [])
    assert exported(plant, "pump")[table.columns].round(3).to_numpy().tolist() == table.to_numpy().tolist()


def test_recordings_may_go_to_a_bucket(bucket):
    store("s3://plant/recorded/pump/a.jsonl.gz", b"content")
    assert bucket.cat("plant/recorded/pump/a.jsonl.gz") == b"content"


def test_the_check_shows_a_wrong_unit_a_wrong_name_and_a_wrong_clock(plant, broker, agent):
    agent.enrol(plant, "c1", broker.start())
    row = DAY[0] | {"system_pressure": 101.4, "vanes": DAY[0]["IGV"]}
    del row["IGV"]
    client = broker.client()
    with ThreadPoolExecutor() as pool:
        check = pool.submit(agent.command, "check", "--seconds", 2, status=1)
        while not check.done():
            client.publish("forewarn/c1/readings", json.dumps(row | {"timestamp": time.time() - 3 * 3600}))
            time.sleep(0.1)
    lines = {line.split()[0]: line for line in check.result().splitlines() if line}
    assert "101.4" in lines["system_pressure"] and "outside that range" in lines["system_pressure"]
    assert "not heard" in lines["IGV"] and "vanes" in lines["Also"] and "outside" not in lines["air_demand"]
    assert "3.0 h behind this device's clock" in check.result()
