"""Readings as a plant's network has them."""

import hashlib
import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from devices import last_days, reconfigured
from forewarn.commands.score import score
from forewarn_edge.agent.opcua import PASSWORD
from plants import wait_for

DAY = last_days()
SENSORS = [name for name in DAY[0] if name != "timestamp"]
WARM_UP = 100
"""The rows for which the plant has a past that the device has not."""


def assert_warns_as_the_plant_does(plant, agent):
    agent.stop()
    at_machine = pd.DataFrame(agent.events("score"))
    at_machine.index = pd.to_datetime(at_machine["time"])
    start = pd.Timestamp(DAY[WARM_UP]["timestamp"], tz="UTC")
    at_plant = score(plant, "c1.leak").to_pandas().set_index("timestamp")[start:]
    assert at_machine[start:].index.tolist() == at_plant.index.tolist()
    np.testing.assert_allclose(at_machine["probability"][start:], at_plant["probability"], atol=1e-6)
    starts = at_plant.index[at_plant["warning"].diff() > 0].tolist()
    assert [at for event in agent.events("warning") if (at := pd.Timestamp(event["time"])) > start] == starts
    assert starts
    assert json.loads((agent.home / "state.json").read_text())["lost"] == {}


def test_a_day_on_a_topic_for_each_sensor(plant, broker, agent):
    plant = reconfigured(plant, {"topic": "hall/7/{sensor}", "value": "v", "time": "t"})
    agent.enrol(plant, "c1", broker.start(), allowance=30).start()
    messages = [(f"hall/7/{n}", json.dumps({"v": row[n], "t": row["timestamp"]})) for row in DAY for n in SENSORS]
    broker.burst(messages)
    agent.wait_for_readings(len(messages))
    assert_warns_as_the_plant_does(plant, agent)


def test_a_day_in_nested_json_on_a_topic_that_machines_share(plant, broker, agent):
    plant = reconfigured(
        plant, {"topic": "hall/7", "value": "plc.analog", "time": "meta.at", "where": {"meta.unit": 1}}
    )
    agent.enrol(plant, "c1", broker.start(), allowance=30).start()

    def message(row, unit, scale):
        at = pd.Timestamp(row["timestamp"]).value // 10**6
        analog = {name: row[name] * scale for name in SENSORS}
        return "hall/7", json.dumps({"meta": {"at": at, "unit": unit}, "plc": {"analog": analog}})

    broker.burst([each for row in DAY for each in (message(row, 1, 1), message(row, 2, 0.5))])
    agent.wait_for_readings(len(DAY))
    assert_warns_as_the_plant_does(plant, agent)


def test_a_day_through_an_opc_ua_server(plant, controller, agent):
    controller.start(dict.fromkeys(SENSORS, -1))
    plant = reconfigured(plant, {"opcua": controller.url, "nodes": controller.nodes})
    agent.enrol(plant, "c1", None, allowance=30).start().wait_for_readings(len(SENSORS))
    controller.write(DAY[:700])
    controller.stall(2.5)
    controller.write(DAY[700:])
    changes = (pd.DataFrame(DAY)[SENSORS].diff() != 0).sum().sum()
    agent.wait_for_readings(len(SENSORS) + changes)
    assert_warns_as_the_plant_does(plant, agent)


def test_a_bad_status_is_no_reading_and_a_server_may_restart(plant, controller, agent):
    def rows(start, count, **changes):
        times = (datetime.now(UTC) + timedelta(minutes=start + place) for place in range(count))
        return [row | changes | {"timestamp": at.isoformat()} for row, at in zip(DAY, times, strict=False)]

    values = {name: DAY[0][name] for name in SENSORS}
    nodes = {name: f"nsu=urn:plc;s={name}" for name in [*SENSORS, "absent"]}
    plant = reconfigured(plant, {"opcua": controller.url, "nodes": nodes})
    agent.enrol(plant, "c1", None).start(until="problems")
    assert f"{controller.url} cannot be read" in agent.log
    controller.start(values)
    agent.wait_for_readings(len(SENSORS))
    assert "refuses the nodes of `absent` (BadNodeIdUnknown)" in agent.log
    controller.write(rows(0, 20, IGV=None))
    wait_for(lambda: ["IGV"] in [event.get("missing") for event in agent.events("cannot_judge")])
    controller.stop()
    wait_for(lambda: not agent.status()["connected"])
    received = agent.status()["counts"]["received"]
    controller.start(values)
    agent.wait_for_readings(received + len(SENSORS))
    assert agent.status()["lost"]["interruptions"] == 1
    controller.write(rows(20, 5))
    wait_for(lambda: agent.status()["states"]["c1.leak"] != "cannot_judge")


@pytest.fixture
def secured(controller, tmp_path):
    """A server that wants encryption and a login, and its certificate's fingerprint."""
    from asyncua import ua
    from asyncua.crypto.cert_gen import setup_self_signed_certificate
    from asyncua.crypto.permission_rules import User, UserRole
    from cryptography.x509.oid import ExtendedKeyUsageOID

    class Users:
        def get_user(self, iserver, username=None, password=None, certificate=None):
            return User(role=UserRole.User) if (username, password) == ("reader", "secret") else None

    async def prepare(server):
        key, certificate, usage = tmp_path / "key.pem", tmp_path / "server.der", [ExtendedKeyUsageOID.SERVER_AUTH]
        await setup_self_signed_certificate(key, certificate, server.get_application_uri(), "localhost", usage, {})
        await server.load_certificate(certificate)
        await server.load_private_key(key)
        server.set_security_policy([ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt])
        server.iserver.set_user_manager(Users())

    controller.start({name: DAY[0][name] for name in SENSORS}, prepare)
    return hashlib.sha256((tmp_path / "server.der").read_bytes()).hexdigest()


def test_a_password_goes_only_to_the_server_whose_certificate_the_config_has(plant, controller, secured, agent):
    live = {"opcua": controller.url.replace("//", "//reader@"), "nodes": controller.nodes, "security": "Basic256Sha256"}
    agent.enrol(reconfigured(plant, live), "c1", None)
    assert f"its certificate is {secured}" in agent.command("check", status=1, **{PASSWORD: "secret"})
    reconfigured(plant, live | {"server_certificate": secured})
    assert f"Check {PASSWORD}" in agent.command("check", status=1, **{PASSWORD: "wrong"})
    assert "All is well." in agent.command("check", **{PASSWORD: "secret"})
