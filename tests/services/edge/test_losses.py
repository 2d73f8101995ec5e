"""Mosquitto at its default limits. Nothing is lost, or else the metrics, the status and the email say so."""

import json
import time

import pandas as pd
import pytest

from devices import Agent, last_days, reconfigured
from forewarn.commands import promotion
from forewarn.reporting.devices import fleet_of
from plants import night, outbox, text_of, wait_for

DAY = last_days()
TOPIC = "forewarn/c1/readings"
START = pd.Timestamp(DAY[0]["timestamp"]).value // 10**9


def minutes(start, stop, rows=DAY):
    """A message a minute, from the rows over and over."""
    ends = [json.dumps({name: value for name, value in row.items() if name != "timestamp"})[1:] for row in rows]
    return [(TOPIC, f'{{"timestamp": {START + 60 * at}, {ends[at % len(ends)]}') for at in range(start, stop)]


@pytest.mark.parametrize("qos", [0, 1])
def test_a_burst_of_100_000_messages_is_scored_whole(plant, broker, agent, qos):
    """If the host pauses the agent for 50 ms, the broker drops some. That must be counted; it gets two more tries."""
    agent.enrol(plant, "c1", broker.start()).start()
    sent, lost = 0, [0]

    def is_accounted_for():
        counts = agent.status()["counts"]
        return counts["received"] + counts.get("missing", 0) == sent

    while len(lost) < 4 and len(set(lost)) == len(lost):
        broker.burst(minutes(sent, sent + 100_000, DAY[:1]), qos)
        time.sleep(2)
        broker.burst(minutes(sent + 100_000, sent := sent + 100_001, DAY[:1]))  # it shows a loss at the burst's end
        wait_for(is_accounted_for, seconds=180, pause=0.5)
        lost.append(agent.status()["lost"].get("missing", 0))
    assert lost[-1] == lost[-2]
    agent.stop()
    assert agent.events("score")[-1]["time"] == pd.Timestamp(START + 60 * (sent - 1), unit="s", tz="UTC").isoformat()
    assert lost[-1] or len(agent.events("score")) == sent


def test_what_the_broker_drops_while_the_agent_is_away_is_reported(plant, broker, agent):
    plant = reconfigured(plant, broker=broker.url)
    agent.enrol(plant, "c1", broker.start()).start()
    broker.burst(minutes(0, 100))
    agent.wait_for_readings(100)
    agent.stop()
    broker.burst(minutes(100, 5100))
    agent.start().wait_for_readings(990)
    wait_for(lambda: agent.status()["lost"].get("overflows"))
    kept = agent.status()["counts"]["received"]
    broker.burst(minutes(5100, 5110))
    wait_for(lambda: agent.status()["lost"] == {"overflows": 1, "missing": 5000 - kept})
    assert f'forewarn_lost_total{{cause="missing"}} {5000 - kept}.0' in agent.get("/metrics")
    agent.stop()
    assert [(item["machine"], item["kind"]) for item in night(plant)["open"]] == [("c1", "readings_lost")]
    assert f"{5000 - kept:,} rows never arrived" in text_of(outbox(plant)[-1])
    agent.start().stop()
    assert "readings_lost" not in [item["kind"] for item in night(plant)["open"]]


@pytest.mark.parametrize("ids", [("01", "02"), ("", "")], ids=["enrolled apart", "copied or of the first release"])
def test_two_devices_of_one_name_each_get_all_readings(plant, broker, agent, tmp_path, ids):
    plant, twin = reconfigured(plant, broker=broker.url), Agent(tmp_path / "twin")
    agent.enrol(plant, "c1", broker.start(), id=ids[0]).start()
    try:
        twin.enrol(plant, "c1", broker, id=ids[1]).start()
        wait_for(lambda: len({each.status()["device"] for each in (agent, twin) if each.status()["connected"]}) == 2)
        broker.burst(minutes(0, 1440))
        for each in (agent, twin):
            each.wait_for_readings(1440)
        assert sorted(fleet_of(plant)[0].devices) == sorted(each.status()["device"] for each in (agent, twin))
    finally:
        twin.stop()


def test_a_broker_that_is_away_or_refuses_a_warning_is_reported_and_the_warning_waits(plant, broker, agent, tmp_path):
    plant, rules = reconfigured(plant, broker=broker.url), tmp_path / "rules"
    agent.enrol(plant, "c1", broker).start(until="problems")
    assert f"{broker.url} cannot be reached" in agent.log
    rules.write_text(f"topic forewarn/devices/#\ntopic {TOPIC}\ntopic read forewarn/c1/warnings\n")
    heard = broker.start("allow_anonymous true", f"acl_file {rules}").listen("c1")
    wait_for(lambda: agent.status()["connected"])
    broker.burst(minutes(0, 1440))
    wait_for(lambda: any("refuses messages to forewarn/c1/warnings" in each.message for each in fleet_of(plant)[1]))
    assert not agent.status()["connected"] and heard == []
    agent.stop()
    rules.write_text("topic forewarn/#\n")
    broker.reload()
    agent.start()
    wait_for(lambda: [event for event in heard if event["type"] == "warning"] == agent.events("warning") != [])


def test_a_model_that_leaves_ends_its_warning(plant, broker, agent):
    agent.enrol(plant, "c1", broker.start()).start()
    heard = broker.listen("c1")
    promotion.withdraw(plant, "c1.leak", "ada", "")
    (last,) = wait_for(lambda: heard)
    assert (last["type"], last["event"], last["reason"]) == ("cannot_judge", "c1.leak", "it has left the release")
