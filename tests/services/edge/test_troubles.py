"""A device with a full disk, a wrong clock, damaged files or a broker that it cannot use."""

import json
import resource
import subprocess

import pytest

from devices import last_days, reconfigured
from forewarn.reporting.devices import fleet_of, retire
from forewarn_edge.broker import PASSWORD, STATUS, connect
from plants import certificate_in, wait_for

DAY = last_days()
YEARS_BEHIND = """
import time
real = time.time_ns
time.time_ns = lambda: real() - 7 * 365 * 86_400 * 10**9
time.time = lambda: time.time_ns() / 1e9
"""


def problems(plant):
    return {problem.kind: str(problem) for problem in fleet_of(plant)[1]}


def test_on_a_full_disk_warnings_go_on_and_the_plant_is_told(plant, broker, agent):
    plant = reconfigured(plant, broker=broker.url)
    agent.enrol(plant, "c1", broker.start()).start()
    heard = broker.listen("c1")
    resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    reconfigured(plant, {"topic": "forewarn/c1/readings"})
    broker.send("c1", DAY[:720])
    wait_for(lambda: "warning" in [event["type"] for event in heard])
    wait_for(lambda: "cannot be written" in problems(plant).get("device_fault", ""))
    assert (agent.status()["release"], "release_refused" in problems(plant)) == (1, True)
    resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    broker.send("c1", DAY[720:])
    wait_for(lambda: agent.status()["release"] == 2 and not problems(plant))


def test_a_device_whose_clock_is_years_behind_warns_and_is_reported(plant, broker, agent, tmp_path, monkeypatch):
    plant = reconfigured(plant, broker=broker.url)
    (tmp_path / "sitecustomize.py").write_text(YEARS_BEHIND)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    agent.enrol(plant, "c1", broker.start()).start()
    broker.send("c1", DAY)
    wait_for(lambda: list(problems(plant)) == ["device_clock"])
    assert "has a clock that is 7.0 years behind" in problems(plant)["device_clock"]
    agent.wait_for_readings(len(DAY))
    assert agent.status()["counts"]["accepted"] == len(DAY) and agent.events("warning")


def test_after_a_power_cut_that_damages_its_files_it_starts_again(plant, broker, agent):
    agent.enrol(plant, "c1", broker.start()).start()
    broker.send("c1", DAY[:700])
    agent.wait_for_readings(700)
    agent.stop()
    files = [path for path in agent.home.rglob("*") if path.is_file() and path.name != "device.json"]
    assert {path.suffix for path in files} == {".json", ".jsonl", ".db", ".npz", ".onnx"}
    for path in files:
        path.write_bytes(path.read_bytes()[:50] + bytes(4096))
    (draft := agent.home / "bundles/.half.onnx.unfinished").write_bytes(b"half")
    heard = broker.listen("c1")
    agent.start()
    broker.send("c1", DAY[700:])
    wait_for(lambda: "warning" in [event["type"] for event in heard])
    assert (agent.status()["problems"], agent.status()["refusal"], draft.exists()) == ({}, None, False)


def test_each_mistake_with_tls_or_a_login_is_named(broker, tmp_path, monkeypatch):
    certificate, key = certificate_in(tmp_path)
    subprocess.run(["mosquitto_passwd", "-c", "-b", tmp_path / "users", "line", "secret"], check=True)
    broker.start(f"certfile {certificate}", f"keyfile {key}", f"password_file {tmp_path / 'users'}")
    url = f"mqtts://line@127.0.0.1:{broker.port}"
    with pytest.raises(ConnectionError, match="SSL_CERT_FILE"):
        connect(url)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    for wrong, cause in [(url.replace("mqtts", "mqtt"), "may want TLS"), (url, f"Not authorized. Check {PASSWORD}")]:
        with pytest.raises(ConnectionError, match=cause):
            connect(wrong)
    with pytest.raises(ConnectionError, match="mismatch"):
        connect(url.replace("127.0.0.1", "localhost"))


def test_a_broker_may_want_a_client_certificate(plant, broker, agent, tmp_path):
    certificate, key = map(str, certificate_in(tmp_path))
    tls = f"certfile {certificate}", f"keyfile {key}", f"cafile {certificate}", "require_certificate true"
    broker.start(*tls, "use_identity_as_username true").url = f"mqtts://127.0.0.1:{broker.port}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", certificate)
        with pytest.raises(ConnectionError, match="certificate"):
            connect(broker.url)
        patch.setenv("FOREWARN_MQTT_CERTIFICATE", certificate)
        patch.setenv("FOREWARN_MQTT_KEY", key)
        agent.enrol(plant, "c1", broker).start()
        broker.send("c1", DAY, each=1000)
        agent.wait_for_readings(len(DAY))


def test_a_retired_device_is_reported_no_more_until_it_comes_back(plant, broker, agent):
    plant = reconfigured(plant, broker=broker.url)
    agent.enrol(plant, "c1", broker.start()).start()
    status = agent.status()
    agent.stop()
    gone = json.dumps(status | {"time": status["time"] - 7200})
    broker.client().publish(STATUS.format("line-1"), gone, qos=1, retain=True).wait_for_publish()
    assert "forewarn retire line-1" in problems(plant)["device_silent"]
    retire(plant, "line-1")
    assert (problems(plant), fleet_of(plant)[0].devices) == ({}, {})
    agent.start()
    wait_for(lambda: list(fleet_of(plant)[0].devices) == ["line-1"])
