"""A device that the first release enrolled, upgraded or not."""

import json

import pytest

from devices import last_days, reconfigured
from forewarn.reporting.devices import fleet_of
from plants import make_plant, night, wait_for

DAY = last_days()


@pytest.fixture
def plant(plant, broker, agent, old_code):
    """With a device that the first agent has enrolled."""
    plant = reconfigured(plant, broker=broker.start().url)
    agent.enrol_by_command(plant, "c1", "--name", "old", **old_code)
    return plant


def refusal_of(plant):
    return next((problem for problem in fleet_of(plant)[1] if problem.kind == "release_refused"), None)


def test_upgraded_it_goes_on_with_its_session_its_rows_and_its_spool(plant, broker, agent, old_code):
    heard = broker.listen("c1")
    agent.configure(allowance=86_400).start(**old_code)  # so nothing is scored until it stops
    broker.send("c1", DAY[:700])
    agent.wait_for_readings(700)
    assert "agent" not in agent.status()
    broker.stop()
    agent.stop()
    assert heard == [] != agent.events("warning")
    broker.start().send("c1", DAY[700:])
    agent.start().wait_for_readings(740)
    assert (agent.status()["device"], agent.status()["lost"], agent.status()["problems"]) == ("old", {}, {})
    agent.stop()
    assert [event["time"][:19] for event in agent.events("score")] == [row["timestamp"][:19] for row in DAY]
    wait_for(lambda: {event["time"] for event in agent.events("warning")} <= {event["time"] for event in heard})
    fleet, problems = fleet_of(plant)
    assert (list(fleet.devices), problems) == (["old"], [])


def test_not_upgraded_it_keeps_its_release_and_the_plant_asks_for_the_upgrade(plant, broker, agent, old_code):
    agent.start(**old_code)
    plant = reconfigured(plant, {"topic": "hall/{sensor}"})
    problem = wait_for(lambda: refusal_of(plant))
    assert "still runs release 1: its agent is too old" in problem.message and "Upgrade" in problem.advice
    assert "Release refused: the manifest is of a newer format" in agent.log
    broker.send("c1", DAY)
    wait_for(lambda: agent.events("warning"))
    agent.stop()
    agent.start()
    wait_for(lambda: agent.status()["release"] == 2 and not agent.status()["refusal"])
    broker.burst([("hall/IGV", "41.5")])
    agent.wait_for_readings(1)


def test_a_new_kind_needs_the_upgrade_and_then_explains_its_warnings(plant, broker, agent, old_code, receiver):
    receiver.start()
    agent.start(**old_code)
    config = json.loads((plant.root / "forewarn.yaml").read_text())
    config["machines"]["c1"]["detectors"]["health"] = {"kind": "anomaly"}
    plant = make_plant(plant.root, **config)
    assert night(plant)["models"]["c1.health"]["decision"] == "promoted"
    problem = wait_for(lambda: refusal_of(plant))
    assert "still runs release 1: its agent is too old" in problem.message
    assert "c1.health cannot be used here" in agent.log and agent.status()["versions"] == {"c1.leak": 1}
    agent.stop()
    agent.configure(webhooks=["hook"]).start(FOREWARN_WEBHOOK_HOOK=f"http://{receiver.address}/")
    wait_for(lambda: agent.status()["release"] == 2)
    heard = broker.listen("c1")
    broker.send("c1", DAY[:600] + [row | {"oil_temperature": row["oil_temperature"] + 15} for row in DAY[600:900]])
    (event, *_) = wait_for(
        lambda: [each for each in heard if (each["event"], each["type"]) == ("c1.health", "warning")]
    )
    (post, *_) = wait_for(lambda: [body for _, body in receiver.posts if body["title"] == "Warning from c1.health"])
    assert event["sensors"][0] == "oil_temperature" and event["explanation"].rstrip(".") in post["message"]
